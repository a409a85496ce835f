import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from filit_jax.errors import FilitError
from filit_jax.readers.reading import (
    parts_of,
    read_dataset,
    read_label_maps,
    read_photos,
    read_shots,
)
from tests.readers.made_up import CLASSES, named, photo_of, scene, write, write_folder, zipped


def flat(value):
    return np.full((24, 32), value, np.uint8)


def names(dataset):
    return [pair.name for pair in dataset.pairs]


@pytest.fixture
def split(tmp_path):
    root = tmp_path / "data"
    write_folder(root / "train", {"a.png": scene(), "sub/a.png": flat(1)}, None)
    write_folder(root / "test", {"a.png": flat(2)}, None)
    write(root / "classes.txt", CLASSES)
    return root


def test_pairs_are_matched_by_name_and_orphans_are_named(tmp_path, caplog):
    for name in ("1", "2", "10", "a.b"):
        write(tmp_path / f"images/{name}.jpg", photo_of(flat(len(name))))
    for name in ("1", "10", "11", "a.b"):
        write(tmp_path / f"labels/{name}.png", flat(len(name)))
    for stray in ("._1.png", ".DS_Store", "Thumbs.db", ".ipynb_checkpoints/1.png", "@eaDir/1.png"):
        write(tmp_path / "labels" / stray, b"junk")
        write(tmp_path / "images" / stray, b"junk")
    write(tmp_path / "classes.txt", CLASSES)
    dataset = read_dataset(tmp_path)
    assert names(dataset) == ["1", "10", "a.b"]
    for pair in dataset.pairs:
        np.testing.assert_allclose(pair.photo(), photo_of(pair.labels()), atol=3)
    assert f"1 label map with no photo: {tmp_path}/labels/11.png." in caplog.text
    assert f"1 photo with no label map: {tmp_path}/images/2.jpg." in caplog.text


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("images/1.png", r"both .*1\.jpg and .*1\.png could be"),
        ("labels/1_mask.png", "labelled by both"),
    ],
)
def test_duplicates_are_refused(tmp_path, extra, cause):
    write_folder(tmp_path, {"1.png": scene()})
    write(tmp_path / extra, scene())
    with pytest.raises(FilitError, match=cause):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("images/a.JPG", "labels/a.PNG"),
        ("Images/IMG_1.jpeg", "Masks/img_1.png"),
        ("images/a.jpg", "labels/a.jpg.png"),
        ("images/a.png", "masks/a_mask.png"),
        ("images/face_mask.jpg", "labels/face_mask.png"),
        ("images/caf\u00e9.jpg", "labels/cafe\u0301.png"),
        ("train_img/a.jpg", "train_label/a.png"),
        ("a.png", "a_mask.png"),
        ("a.jpg", "a.png"),
        ("a.jpg", "labels/a.png"),
    ],
)
def test_usual_ways_to_name_a_pair(tmp_path, photo, mask):
    write(tmp_path / photo, photo_of(scene()))
    write(tmp_path / mask, scene())
    write(tmp_path / "classes.txt", CLASSES)
    (pair,) = read_dataset(tmp_path).pairs
    np.testing.assert_array_equal(pair.labels(), scene())
    assert [each.source for each in read_label_maps(tmp_path).maps] == [tmp_path / mask]


def test_maps_keep_their_size_and_may_be_smaller_than_their_photos(tmp_path):
    sizes = {"a": (53, 37), "b": (460, 620), "c": (1, 1)}
    write_folder(tmp_path, {f"{name}.png": np.ones(size, np.uint8) for name, size in sizes.items()})
    write(tmp_path / "images/a.jpg", photo_of(scene(107, 75)))
    assert {pair.name: pair.labels().shape for pair in read_dataset(tmp_path).pairs} == sizes
    write(tmp_path / "images/b.jpg", photo_of(scene(512, 512)))
    with pytest.raises(FilitError, match=r"b\.png: .* 620 x 460, but .* different aspect ratio"):
        read_dataset(tmp_path)


def test_parts_are_chosen_or_named_directly(split):
    assert (parts_of(split), parts_of(split / "test")) == (("train", "test"), ())
    assert names(read_dataset(split)) == ["a", "sub/a"]
    for path, part in ((split, "test"), (split / "test", "train"), (split / "test", "test")):
        assert (named(read_dataset(path, part=part)) == "road").all()
    (split / "test").rename(split / "valid")
    assert (named(read_dataset(split, part="test")) == "road").all()


def test_training_data_is_never_handed_out_as_a_test_part(split):
    shutil.rmtree(split / "test")
    for path in (split, split / "train"):
        with pytest.raises(FilitError, match="has no test part"):
            read_dataset(path, part="test")


@pytest.mark.parametrize("wrapper", ["", "my data/"])
def test_a_zip_reads_as_its_folder_does_also_in_a_worker(split, tmp_path, wrapper):
    write(split / "__MACOSX/train/labels/._a.png", b"junk")
    archive = zipped(split, tmp_path / "data.zip", wrapper)
    expected, dataset = read_dataset(split), pickle.loads(pickle.dumps(read_dataset(archive)))
    assert (names(dataset), dataset.classes) == (names(expected), expected.classes)
    for pair, other in zip(dataset.pairs, expected.pairs, strict=True):
        np.testing.assert_array_equal(pair.labels(), other.labels())
        np.testing.assert_array_equal(pair.photo(), other.photo())


def test_only_unlabelled_is_special_and_takes_no_prefix(tmp_path):
    write_folder(
        tmp_path, {"a.png": scene()}, "0 background\n1 left eye\n2 right eye\n3 unlabelled"
    )
    dataset = read_dataset(tmp_path, prefix="face")
    assert dataset.classes == ("unlabelled", "face/background", "face/left eye", "face/right eye")
    assert dataset.mirrors == (("face/left eye", "face/right eye"),)
    assert read_label_maps(tmp_path, prefix="face").classes == dataset.classes


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("", ["test/labels/a", "train/labels/a", "train/labels/sub/a"]),
        ("train", ["labels/a", "labels/sub/a"]),
        ("train/labels", ["a", "sub/a"]),
        ("train/labels/sub/a.png", ["a"]),
    ],
)
def test_label_maps_find_the_class_list_of_their_data_set(split, inside, expected):
    found = read_label_maps(split / inside)
    assert [each.name for each in found.maps] == expected
    assert found.classes[found.maps[-1].labels()[0, 0]] == "sky"


def test_label_maps_need_a_class_list_and_take_none_from_afar(tmp_path):
    write(tmp_path / "other/sketches/a.png", scene())
    listed = write(tmp_path / "classes.txt", CLASSES)
    with pytest.raises(FilitError, match=r"no class list .* --classes"):
        read_label_maps(tmp_path / "other/sketches")
    (found,) = read_label_maps(tmp_path / "other/sketches", classes=listed).maps
    np.testing.assert_array_equal(found.labels(), scene())


def test_every_label_map_is_listed_under_its_own_name_and_fails_alone(tmp_path):
    write(tmp_path / "classes.txt", CLASSES)
    for name in ("a.npy", "a.png", "b_mask.png", "lossy.jpg"):
        write(tmp_path / name, scene())
    write(tmp_path / "broken.png", b"junk")
    maps = {each.name: each for each in read_label_maps(tmp_path).maps}
    assert list(maps) == ["a", "a~2", "b_mask", "broken", "lossy"]
    for name in ("broken", "lossy"):
        with pytest.raises(FilitError, match=name):
            maps.pop(name).labels()
    for each in maps.values():
        np.testing.assert_array_equal(each.labels(), scene())


def test_one_pair_in_a_folder_of_maps_hides_no_other_map(tmp_path):
    write(tmp_path / "classes.txt", CLASSES)
    for name in ("a.jpg", "a_mask.png", "b.png"):
        write(tmp_path / name, scene())
    assert [each.name for each in read_label_maps(tmp_path).maps] == ["a_mask", "b"]


@pytest.mark.parametrize(
    ("remove", "cause"),
    [("labels", "holds no label maps"), ("images", "no photo belongs to"), ("", "no such file")],
)
def test_what_is_missing_is_said(tmp_path, remove, cause):
    shutil.rmtree(write_folder(tmp_path / "data", {"a.png": scene()}) / remove)
    with pytest.raises(FilitError, match=cause):
        read_dataset(tmp_path / "data")


def test_reading_loads_no_heavy_library(split):
    script = (
        "import sys; from filit_jax.readers.reading import read_label_maps;"
        "read_label_maps(sys.argv[1]).maps[0].labels();"
        "heavy = 'jax grain tensorflow_datasets pycocotools yaml pillow_heif defusedxml'.split();"
        "print(*sys.modules.keys() & heavy)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, split], text=True).strip() == ""


@pytest.mark.parametrize(
    ("folder", "pairs", "shown"),
    [
        ("facades/train", 10, "window"),
        ("formats/ADEChallengeData2016", 6, "wall"),
        ("formats/cocostuff", 4, "sky-other"),
        ("formats/coco", 3, "horse"),
        ("formats/labelme", 3, "sofa"),
        ("formats/roboflow", 4, "wall"),
        ("potholes", 12, "Pothole"),
    ],
)
def test_real_samples(real_data, caplog, folder, pairs, shown):
    dataset = read_dataset(real_data / folder)
    assert len(dataset) == pairs
    assert dataset.pixels[:, [dataset.classes.index(shown)]].sum() > 0
    assert all(pair.photo().shape[:2] == pair.labels().shape for pair in dataset.pairs)
    assert all("no pixels for" in message for message in caplog.messages)


def test_real_ade20k_maps_keep_their_published_values(real_data):
    root = real_data / "formats/ADEChallengeData2016"
    for pair in read_dataset(root, part="test").pairs:
        published = Image.open(root / f"annotations/validation/{pair.name}.png")
        np.testing.assert_array_equal(pair.labels(), published)


@pytest.fixture
def three_parts(split):
    write_folder(split / "valid", {"v.png": flat(4)}, None)
    return write(split / "classes.txt", CLASSES + "4 pond\n5 unused").parent


def test_all_parts_are_read_together(three_parts, caplog):
    dataset = read_dataset(three_parts, part="all")
    assert names(dataset) == ["a", "a~2", "sub/a", "v"]
    assert (named(dataset, 0) == "road").all() and (named(dataset, 3) == "pond").all()
    assert "Left out" not in caplog.text


def test_learning_is_told_what_the_other_parts_hold(three_parts, caplog):
    dataset, left_out = read_shots(three_parts, prefix="p")
    assert names(dataset) == ["a", "sub/a"]
    assert "2 photos left out (1 in test, 1 in val)" in left_out
    assert left_out.endswith('Only they show 1 class: "p/pond".')
    assert "Left out" not in caplog.text
    assert read_shots(three_parts, part="all").left_out == ""
    assert read_shots(three_parts / "train").left_out == ""


def test_training_is_not_told_of_its_test_part(split, caplog):
    read_dataset(split)
    assert not caplog.messages


def test_plain_photos_are_listed_without_the_label_maps(split, tmp_path):
    for path in (split / "train", zipped(split / "train", tmp_path / "a.zip")):
        photos = read_photos(path)
        assert [photo.name for photo in photos] == ["images/a", "images/sub/a"]
        np.testing.assert_allclose(photos[0].pixels(), read_dataset(split).pairs[0].photo())
    assert [photo.name for photo in read_photos(split / "test/images/a.jpg")] == ["a"]
    with pytest.raises(FilitError, match="holds no photos"):
        read_photos(split / "classes.txt")


def test_home_is_expanded_and_urls_are_refused(split, monkeypatch):
    monkeypatch.setenv("HOME", str(split.parent))
    assert len(read_dataset("~/data")) == 2
    assert len(read_photos("~/data")) == 3
    assert len(read_label_maps("~/data", classes="~/data/classes.txt").maps) == 3
    for read in (read_dataset, read_shots, parts_of, read_label_maps, read_photos):
        with pytest.raises(FilitError, match="is a URL"):
            read("gs://bucket/data")
    with pytest.raises(FilitError, match="is a URL"):
        read_label_maps(split, classes="gs://bucket/classes.txt")


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("Annotations/a.xml", "<annotation><object><bndbox/></object></annotation>", "VOC.*COCO"),
        ("a.xml", "<annotation><object><polygon/></object></annotation>", "LabelMe's XML.*CVAT"),
        ("annotations.xml", "<annotations><track/></annotations>", "CVAT for video.*for images"),
        ("via.csv", "filename,region_shape_attributes", "VIA's CSV.*as JSON"),
        ("default.json", {"categories": {}, "items": []}, "Datumaro.*COCO"),
        ("project.tar", "", "archive.*Unpack"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_the_one_to_bring(tmp_path, name, content, told):
    write(tmp_path / "a.jpg", scene())
    write(tmp_path / name, content)
    for read in (read_dataset, read_label_maps):
        with pytest.raises(FilitError, match=f"{name}: is .*{told}"):
            read(tmp_path)
