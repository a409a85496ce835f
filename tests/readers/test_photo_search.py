import numpy as np
import pytest

from filit_jax.errors import FilitError
from filit_jax.readers.reading import read_dataset
from tests.readers.annotated import PHOTO, corners, labelme, outline, shape, task
from tests.readers.made_up import named, write


def coco_naming(paths, first=0, **more):
    """Each photo has one region, of a class of its own."""
    numbered = list(enumerate(paths, first))
    return {
        "images": [{"id": i, "file_name": p, "width": 80, "height": 60} for i, p in numbered],
        "categories": [{"id": i, "name": f"c{i}"} for i, _ in numbered],
        "annotations": [
            {"image_id": i, "category_id": i, "segmentation": outline(9 * i, 0, 9 * i + 9, 9)}
            for i, _ in numbered
        ],
        **more,
    }


def shown(root):
    dataset = read_dataset(root)
    return {
        pair.name: sorted(set(named(dataset, i).flat) - {"unlabelled"})
        for i, pair in enumerate(dataset.pairs)
    }


@pytest.mark.parametrize(
    ("paths", "photos", "expected"),
    [
        (["b/1.jpg", "a/1.jpg"], ["a/1.jpg"], {"a/1": ["c1"]}),
        (["1.jpg", "a/1.jpg"], ["a/1.jpg"], {"a/1": ["c1"]}),
        (["b/1.jpg", "1.jpg"], ["1.jpg"], {"1": ["c1"]}),
        (["D:\\b\\1.jpg", "D:\\a\\1.jpg"], ["images/a/1.jpg"], {"a/1": ["c1"]}),
        (["c/1.jpg", "a/1.jpg", "b/1.jpg"], ["a/1.jpg", "b/1.jpg"], {"a/1": ["c1"], "b/1": ["c2"]}),
        (["b/1.jpg", "b/2.jpg"], ["a/1.jpg", "b/2.jpg"], {"b/2": ["c1"]}),
        (["b/1.jpg", "a/2.jpg"], ["a/1.jpg", "a/2.jpg"], {"a/2": ["c1"]}),
    ],
)
def test_a_missing_photo_is_not_borrowed(tmp_path, caplog, paths, photos, expected):
    for name in photos:
        write(tmp_path / name, PHOTO)
    write(tmp_path / "labels.json", coco_naming(paths))
    assert shown(tmp_path) == expected
    assert "Left out 1 label map with no photo" in caplog.text


def test_nor_is_it_borrowed_from_another_files_folder(tmp_path):
    write(tmp_path / "coco/a/labels.json", coco_naming(["1.jpg"]))
    write(tmp_path / "coco/b/labels.json", coco_naming(["1.jpg"], first=1))
    write(tmp_path / "coco/b/images/1.jpg", PHOTO)
    assert shown(tmp_path / "coco") == {"b/1": ["c1"]}
    labelme(tmp_path / "labelme/a", "1", [shape("x")]).with_suffix(".jpg").unlink()
    labelme(tmp_path / "labelme/b", "1", [shape("y")])
    assert shown(tmp_path / "labelme") == {"b/1": ["y"]}


def test_two_paths_that_fit_one_photo_equally_are_not_merged(tmp_path):
    write(tmp_path / "1.jpg", PHOTO)
    write(tmp_path / "labels.json", coco_naming(["a/1.jpg", "b/1.jpg"]))
    with pytest.raises(FilitError, match=r'labelled by both .*"a/1\.jpg".*"b/1\.jpg"'):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("uploaded", "original"),
    [
        ("0a1b2c3d-IMG_0101_2.png", "IMG_0101 (2).png"),
        ("0a1b2c3d-Annes_caf%C3%A9_1.png", "Anne's cafe\u0301 #1.png"),
        ("0a1b2c3d-20240101-a.png", "20240101-a.png"),
        ("0a1b2c3d-a.png", "9f8e7d6c__0a1b2c3d-a.png"),
    ],
)
def test_label_studios_uploads_find_their_originals(tmp_path, uploaded, original):
    write(tmp_path / original, PHOTO)
    region = {"points": corners(0, 0, 50, 50), "polygonlabels": ["x"]}
    write(tmp_path / "project.json", [task([region], f"/data/upload/3/{uploaded}")])
    np.testing.assert_array_equal(read_dataset(tmp_path).pairs[0].photo(), PHOTO)


def test_only_label_studios_coco_has_upload_prefixes(tmp_path):
    write(tmp_path / "a b.png", PHOTO)
    paths = ["images/9f8e7d6c__0a1b2c3d-a_b.png"]
    write(tmp_path / "result.json", coco_naming(paths, info={"contributor": "Label Studio"}))
    assert shown(tmp_path) == {"a b": ["c0"]}
    write(tmp_path / "result.json", coco_naming(["20240101-a b.png"]))
    with pytest.raises(FilitError, match="no photo belongs to"):
        read_dataset(tmp_path)
