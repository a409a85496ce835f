"""Formats whose labels are JSON."""

import base64

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from filit_jax.errors import FilitError
from filit_jax.readers.reading import parts_of, read_dataset, read_label_maps
from tests.readers.made_up import named, photo_of, scene, write

PHOTO = photo_of(scene(60, 80))
Y, X = np.mgrid[:60, :80]


def box(left, top, right, bottom):
    return (left <= X) & (right >= X) & (top <= Y) & (bottom >= Y)


def assert_covers(found, expected):
    """Rasterisers differ on the outline, so only pixels clear of it must agree."""
    padded = np.pad(expected, 1, "edge")
    around = np.array([padded[y : y + 60, x : x + 80] for y in range(3) for x in range(3)])
    assert found[around.all(0)].all() and not found[~around.any(0)].any()
    assert around.all(0).any()


def shape(label, points=((10, 10), (30, 20)), kind="rectangle", **more):
    return {"label": label, "points": points, "shape_type": kind, **more}


def labelme(root, name, shapes, **fields):
    write(root / f"{name}.jpg", PHOTO)
    size = {"imageHeight": 60, "imageWidth": 80}
    content = {"shapes": shapes, "imagePath": f"{name}.jpg", "imageData": None, **size, **fields}
    return write(root / f"{name}.json", content)


@pytest.mark.parametrize(
    ("kind", "points", "expected"),
    [
        ("polygon", [(10, 10), (50, 10), (10, 50)], (X >= 10) & (Y >= 10) & (X + Y <= 60)),
        (None, [(10, 10), (50, 10), (10, 50)], (X >= 10) & (Y >= 10) & (X + Y <= 60)),
        ("rectangle", [(50.2, 30.1), (10.4, 5.3)], box(10, 5, 50, 30)),
        (
            "oriented_rectangle",
            [(40, 10), (60, 30), (40, 50), (20, 30)],
            abs(X - 40) + abs(Y - 30) <= 20,
        ),
        ("circle", [(40, 30), (49, 42)], np.hypot(X - 40, Y - 30) <= 15),
        ("line", [(10, 20), (70, 20)], box(10, 16, 70, 25)),
        ("linestrip", [(20, 10), (20, 30), (20, 50)], box(16, 10, 25, 50)),
        ("point", [(40, 30)], np.hypot(X - 40, Y - 30) <= 5.5),
    ],
)
def test_labelme_shapes(tmp_path, kind, points, expected):
    labelme(tmp_path, "a", [shape("thing", points, kind)])
    dataset = read_dataset(tmp_path)
    assert dataset.classes == ("unlabelled", "thing")
    assert_covers(dataset.pairs[0].labels() == 1, expected)


def test_labelme_masks_order_and_ignored_regions(tmp_path):
    patch = write(tmp_path / "patch.png", np.tri(5, 8, dtype=bool)).read_bytes()
    shapes = [
        shape("under", [(0, 0), (39, 59)]),
        shape("over", [(20, 10), (27, 14)], "mask", mask=base64.b64encode(patch).decode()),
        shape("__ignore__", [(0, 50), (79, 59)]),
    ]
    labelme(tmp_path / "data", "a", shapes)
    expected = np.where(box(0, 0, 39, 49), "under", "unlabelled")
    expected[10:15, 20:28][np.tri(5, 8, dtype=bool)] = "over"
    np.testing.assert_array_equal(named(read_dataset(tmp_path / "data")), expected)


def test_labelme_classes_are_numbered_over_the_whole_set(tmp_path):
    places = {"a": [(0, 0), (9, 9)], "b": [(20, 20), (29, 29)]}
    for name, labels in (("1", "ab"), ("2", "b"), ("3", "Ba")):
        labelme(tmp_path, name, [shape(label, places[label.lower()]) for label in labels])
    dataset = read_dataset(tmp_path)
    assert dataset.classes == ("unlabelled", "a", "b")
    assert dataset.pixels.toarray()[:, 1:].tolist() == [[100, 100], [0, 100], [100, 100]]


@pytest.mark.parametrize("how", ["embedded", "backslashes", "renamed", "another machine"])
def test_labelme_finds_its_photo(tmp_path, how):
    root = tmp_path / "data"
    content = write(tmp_path / "photo.png", PHOTO).read_bytes()
    fields, place = {
        "embedded": ({"imageData": base64.b64encode(content).decode()}, None),
        "backslashes": ({"imagePath": "..\\shots\\b.png"}, "shots/b.png"),
        "renamed": ({"imagePath": "old.png"}, "json/a.png"),
        "another machine": ({"imagePath": "C:\\Users\\me\\b.png"}, "shots/b.png"),
    }[how]
    labelme(root / "json", "a", [shape("thing")], **fields).with_suffix(".jpg").unlink()
    if place:
        write(root / place, content)
    np.testing.assert_array_equal(read_dataset(root).pairs[0].photo(), PHOTO)


def test_one_broken_labelme_file_stops_training_but_not_the_other_maps(tmp_path):
    labelme(tmp_path, "a", [shape("thing")])
    write(tmp_path / "b.json", '{"shapes": [')
    with pytest.raises(FilitError, match=r"b\.json: is not valid JSON at line 1"):
        read_dataset(tmp_path)
    good, bad = read_label_maps(tmp_path).maps
    np.testing.assert_array_equal(good.labels(), box(10, 10, 30, 20))
    with pytest.raises(FilitError, match=r"b\.json"):
        bad.labels()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"points": [(1, 1), (2, 2)]}, 'lacks "label"'),
        (shape("a", kind="star"), '"star" of 2 points'),
        (shape("a", [(1, 1), (1e12, 5)], "circle"), "far off the photo"),
        (shape("a", [(1, 1), (None, 5)]), "no number"),
        (shape("a", "points"), "has a value that LabelMe JSON cannot have"),
    ],
)
def test_bad_labelme_shapes_are_named(tmp_path, bad, cause):
    labelme(tmp_path, "a", [bad])
    with pytest.raises(FilitError, match=rf"a\.json: .*{cause}"):
        read_dataset(tmp_path)


def coco(regions, categories=None, file_name="a.jpg"):
    return {
        "images": [{"id": 7, "file_name": file_name, "width": 80, "height": 60}],
        "categories": categories or [{"id": 0, "name": "tie"}, {"id": 90, "name": "person"}],
        "annotations": [
            {"image_id": 7, "category_id": category, "segmentation": segmentation, "iscrowd": 0}
            for category, segmentation in regions
        ],
    }


def plain_rle(mask):
    edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False, append=~mask[-1, -1]))
    return {"size": [60, 80], "counts": np.diff(edges, prepend=0).tolist()}


def packed_rle(mask):
    counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    return {"size": [60, 80], "counts": counts}


@pytest.mark.parametrize("encode", [plain_rle, packed_rle])
def test_coco_run_lengths(tmp_path, encode):
    mask = (np.random.default_rng(0).random((60, 80)) < 0.3) & (X < 30) | (X > 70)
    write(tmp_path / "a.jpg", PHOTO)
    write(tmp_path / "labels.json", coco([(90, encode(mask))]))
    np.testing.assert_array_equal(
        named(read_dataset(tmp_path)), np.where(mask, "person", "unlabelled")
    )


def test_coco_polygons_and_a_small_object_on_a_large_one(tmp_path):
    tie = [[20, 20, 25, 20, 25, 30, 20, 30]]
    person = [[10, 10, 40, 10, 40, 50, 10, 50], [60, 0, 70, 0, 70, 5, 60, 5], [1, 1, 9, 9]]
    write(tmp_path / "images/a.jpg", PHOTO)
    file = write(tmp_path / "annotations/instances_default.json", coco([(0, tie), (90, person)]))
    expected = np.where(box(10, 10, 39, 49) | box(60, 0, 69, 4), "person", "unlabelled")
    expected[box(20, 20, 24, 29)] = "tie"
    for path in (tmp_path, file):
        np.testing.assert_array_equal(named(read_dataset(path)), expected)


def test_coco_things_and_stuff_are_joined_but_two_versions_are_not(tmp_path):
    write(tmp_path / "val2017/a.jpg", PHOTO)
    things = coco([(90, plain_rle(X < 10))])
    stuff = [{"id": 124, "name": "grass"}, {"id": 183, "name": "other"}]
    write(tmp_path / "annotations/instances_val2017.json", things)
    write(
        tmp_path / "annotations/stuff_val2017.json",
        coco([(124, plain_rle(X > 69)), (183, plain_rle(X < 70))], stuff),
    )
    assert named(read_dataset(tmp_path))[0, [0, 40, 79]].tolist() == [
        "person",
        "unlabelled",
        "grass",
    ]
    write(tmp_path / "annotations/old_val2017.json", things)
    with pytest.raises(FilitError, match="Name the one JSON file"):
        read_dataset(tmp_path)


def test_roboflows_coco_export(tmp_path):
    categories = [
        {"id": 0, "name": "pets", "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": "pets"},
    ]
    for part, grey in (("train", 50), ("valid", 200)):
        write(tmp_path / part / "a.jpg", np.full((60, 80), grey, np.uint8))
        write(tmp_path / part / "_annotations.coco.json", coco([(1, plain_rle(X < 9))], categories))
    assert parts_of(tmp_path) == ("train", "test")
    test = read_dataset(tmp_path, part="test")
    assert test.classes == ("unlabelled", "cat")
    assert (test.pairs[0].photo() == 200).all()


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ((90, []), "boxes and no outlines"),
        ((5, [[0, 0, 9, 0, 9, 9]]), 'category_id "5"'),
        ((90, {"size": [60, 80], "counts": [10, 10**9]}), "does not cover 80 x 60"),
        ((90, {"size": [60, 80], "counts": "52"}), "does not cover 80 x 60"),
        ((90, {"size": [80, 60], "counts": [0, 4800]}), "does not cover 80 x 60"),
        ((90, [[0, 0, 1e9, 0, 9, 9]]), "far off the photo"),
    ],
)
def test_bad_coco_annotations_are_named(tmp_path, region, cause):
    write(tmp_path / "a.jpg", PHOTO)
    write(tmp_path / "labels.json", coco([region]))
    with pytest.raises(FilitError, match=rf"labels\.json.*{cause}"):
        read_dataset(tmp_path)


def task(results, image="/data/upload/1/0a1b2c3d-my_photo.png", size=(80, 60), key="annotations"):
    sized = [{"original_width": size[0], "original_height": size[1], "value": v} for v in results]
    return {"id": 3, "data": {"image": image}, key: [{"result": sized}]}


def brush(*fields):
    """Packs (value, bits) fields after a header for 8 x 6 pixels of RGBA."""
    header = ((8 * 6 * 4, 32), (7, 5), (2, 4), (3, 4), (7, 4), (15, 4))
    bits = "".join(f"{value:0{width}b}" for value, width in (*header, *fields))
    return np.packbits([int(bit) for bit in bits]).tolist()


def test_label_studio_brush_regions_of_one_label_are_joined(tmp_path):
    # Made by Label Studio's own encoder: a block, then alphas of 200 and 60 below its corner.
    block = [0, 0, 0, 192, 57, 27, 254, 39, 0, 194, 127, 246, 192, 48, 159, 253, 176, 12, 39]
    block += [255, 108, 2, 60, 136, 207, 49, 120, 0]
    # The editor also writes literal runs: here one opaque and one clear pixel, then 184 zeros.
    literal = [(value, 8) for value in (9, 9, 9, 255, 255, 255, 255, 0)]
    dot = brush((0, 1), (0, 2), (7, 3), *literal, (1, 1), (2, 2), (183, 8), (0, 8))
    write(tmp_path / "my photo.png", photo_of(scene(6, 8)))
    regions = [{"format": "rle", "rle": rle, "brushlabels": ["cat"]} for rle in (block, dot)]
    write(tmp_path / "project.json", [task(regions, size=(8, 6))])
    expected = np.zeros((6, 8), int)
    expected[1:4, 2:7] = expected[4, 2] = expected[0, 0] = 1
    np.testing.assert_array_equal(read_dataset(tmp_path).pairs[0].labels(), expected)
    regions[0]["rle"] = block[:-6]
    write(tmp_path / "project.json", [task(regions, size=(8, 6))])
    with pytest.raises(FilitError, match=r"project\.json \(task 3\): a brush mask is cut short"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("key", ["annotations", "completions"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            {"points": [(25, 50), (75, 50), (75, 75), (25, 75)], "polygonlabels": ["a"]},
            box(20, 30, 60, 45),
        ),
        (
            {"x": 50, "y": 25, "width": 25, "height": 50, "rotation": 90, "rectanglelabels": ["a"]},
            box(10, 15, 40, 35),
        ),
        (
            {"x": 50, "y": 50, "radiusX": 25, "radiusY": 20, "ellipselabels": ["a"]},
            np.hypot((X - 40) / 20, (Y - 30) / 12) <= 1.03,
        ),
    ],
)
def test_label_studio_outlines_are_in_percent(tmp_path, key, value, expected):
    write(tmp_path / "shots/my photo.png", PHOTO)
    image = "/data/local-files/?d=shots/my%20photo.png"
    write(tmp_path / "project.json", [task([value, {"choices": ["sunny"]}], image, key=key)])
    assert_covers(read_dataset(tmp_path).pairs[0].labels() == 1, expected)


def test_label_studio_brush_files_alone_ask_for_the_json(tmp_path):
    for number in range(2):
        write(tmp_path / f"task-3-annotation-1-by-1-tag-cat-{number}.png", scene())
    with pytest.raises(FilitError, match=r"task-3-.*Export the project as JSON"):
        read_dataset(tmp_path)


def test_no_path_in_a_document_leads_outside_the_data(tmp_path):
    secret = write(tmp_path / "secret.jpg", PHOTO)
    outline = {"points": [(0, 0), (50, 0), (50, 50)], "polygonlabels": ["a"]}
    for number, path in enumerate(("../secret.jpg", "..\\secret.jpg", str(secret), "C:secret.jpg")):
        roots = [tmp_path / f"{form}{number}" for form in ("labelme", "coco", "studio")]
        labelme(roots[0], "a", [shape("a")], imagePath=path).with_suffix(".jpg").unlink()
        write(roots[1] / "a.json", coco([(90, plain_rle(X < 9))], file_name=path))
        write(roots[2] / "a.json", [task([outline], path)])
        for root in roots:
            with pytest.raises(FilitError, match="no photo belongs to"):
                read_dataset(root)
            (found,) = read_label_maps(root).maps
            assert (root / found.name).resolve().is_relative_to(root) and ":" not in found.name
