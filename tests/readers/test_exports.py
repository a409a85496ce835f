"""LabelMe, COCO and Label Studio."""

import base64

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from filit_jax.errors import FilitError
from filit_jax.readers.reading import parts_of, read_dataset, read_label_maps
from tests.readers.annotated import (
    PHOTO,
    X,
    Y,
    assert_covers,
    box,
    coco,
    corners,
    labelme,
    outline,
    plain_rle,
    png,
    shape,
    task,
    text_of,
)
from tests.readers.made_up import named, photo_of, scene, write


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


def test_odd_labelme_shapes_are_left_out_by_name(tmp_path, caplog):
    odd = [shape(None), shape("cube", corners(0, 0, 9, 9) * 2, "cuboid"), "text"]
    turned = shape("thing", [(40, 10), (60, 30), (40, 50), (20, 30)], "rotation")
    labelme(tmp_path, "a", [*odd, turned], imageWidth=None)
    assert_covers(named(read_dataset(tmp_path)) == "thing", abs(X - 40) + abs(Y - 30) <= 20)
    for told in ("shape 1 is left out: it has no class", 'shape 2 ("cube") is left', "shape 3 is"):
        assert f"a.json: {told}" in caplog.text


def test_a_covered_shape_is_named_unless_its_own_class_covers_it(tmp_path, caplog):
    small = [(12, 12), (15, 15)]
    elsewhere = shape("tie", [(50, 50), (55, 55)])
    labelme(
        tmp_path,
        "a",
        [shape("tie", small), shape("man", [(20, 12), (22, 15)]), shape("man"), elsewhere],
    )
    for read in (read_dataset, read_dataset, lambda p: read_label_maps(p).maps[0].labels()):
        caplog.clear()
        read(tmp_path)
        (message,) = caplog.messages
        assert message.endswith(
            'shape 1 ("tie") is wholly covered by other shapes, so it has no pixels.'
        )


@pytest.mark.parametrize(
    ("version", "more", "expected"),
    [
        ("3.16.2", {}, ("car", "covid-19", "man", "t-shirt")),
        ("3.2.1", {"group_id": None}, ("car-1", "covid-19", "man-12", "man-13", "t-shirt")),
        ("5.0.1", {}, ("car-1", "covid-19", "man-12", "man-13", "t-shirt")),
    ],
)
def test_only_labelme_3_numbers_instances_in_names(tmp_path, version, more, expected):
    for name in ("car-1", "covid-19", "man-12", "man-13", "t-shirt"):
        labelme(tmp_path, name, [shape(name, **more)], version=version)
    assert read_dataset(tmp_path).classes[1:] == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco_is_painted_as_pycocotools_decodes_it(tmp_path):
    random = np.random.default_rng(0)
    regions = [(i % 5, random.uniform(-20, 100, (2, 8)).tolist()) for i in range(300)]
    categories = [{"id": i, "name": f"c{i}"} for i in range(5)]
    write(tmp_path / "a.json", coco(regions, categories))
    masks = [(i + 1, coco_mask.merge(coco_mask.frPyObjects(s, 60, 80))) for i, s in regions]
    expected = np.zeros((60, 80), int)
    for row, rle in sorted(masks, key=lambda each: (-int(coco_mask.area(each[1])), each[0])):
        expected[coco_mask.decode(rle) > 0] = row
    np.testing.assert_array_equal(read_label_maps(tmp_path).maps[0].labels(), expected)


def test_joined_coco_files_keep_the_order_of_their_categories(tmp_path):
    write(tmp_path / "instances.json", coco([(90, outline(0, 0, 9, 9))]))
    stuff = [{"id": 1, "name": "sky"}, {"id": 2, "name": "grass"}]
    write(tmp_path / "stuff.json", coco([(2, outline(20, 0, 29, 9))], stuff))
    assert read_label_maps(tmp_path).classes == ("unlabelled", "tie", "person", "sky", "grass")


def test_labelmes_background_is_a_hole_in_coco_too(tmp_path):
    categories = [{"id": 0, "name": "_background_"}, {"id": 1, "name": "ring"}]
    regions = [(0, outline(20, 20, 30, 30)), (1, outline(10, 10, 40, 40))]
    found = read_label_maps(write(tmp_path / "a.json", coco(regions, categories)))
    assert found.classes == ("unlabelled", "ring")
    np.testing.assert_array_equal(found.maps[0].labels(), box(10, 10, 39, 39) ^ box(20, 20, 29, 29))


def test_odd_coco_elements_are_left_out_by_name(tmp_path, caplog):
    content = coco([(90, outline(10, 10, 40, 40))])
    content["annotations"].append({"id": 31, "image_id": 7, "segmentation": outline(0, 0, 5, 5)})
    content["images"][0]["width"] = None
    content["images"].append({"id": 8, "file_name": "b.jpg", "width": None, "height": None})
    write(tmp_path / "a.jpg", PHOTO)
    write(tmp_path / "labels.json", content)
    (pair,) = read_dataset(tmp_path).pairs
    np.testing.assert_array_equal(pair.labels() > 0, box(10, 10, 39, 39))
    assert 'annotation 31 is left out: it lacks "category_id"' in caplog.text
    assert '"b.jpg" is left out: it has no size' in caplog.text


def two_photos(root, data, places):
    """A task with a region on the left half of a.png and one on the right half of b.png."""
    halves = {"cat": corners(0, 0, 50, 100), "dog": corners(50, 0, 100, 100)}
    content = task([{"points": p, "polygonlabels": [name]} for name, p in halves.items()])
    content["data"] = data
    for result, place in zip(content["annotations"][0]["result"], places, strict=True):
        result.update(place)
    for name in "ab":
        write(root / f"{name}.png", PHOTO)
    return write(root / "project.json", [content])


@pytest.mark.parametrize(
    ("data", "places"),
    [
        ({"images": ["b.png", "a.png"]}, [{"item_index": 1}, {"item_index": 0}]),
        ({"new": "b.png", "old": "a.png"}, [{"to_name": "old"}, {"to_name": "new"}]),
        ({"image2": "b.png", "image1": "a.png"}, [{"to_name": "img-1"}, {"to_name": "img-2"}]),
    ],
)
def test_label_studio_regions_go_to_their_own_photo(tmp_path, data, places):
    dataset = read_dataset(two_photos(tmp_path, data, places))
    assert [pair.name for pair in dataset.pairs] == ["a", "b"]
    assert named(dataset, 0)[30, [5, 75]].tolist() == ["cat", "unlabelled"]
    assert named(dataset, 1)[30, [5, 75]].tolist() == ["unlabelled", "dog"]


def test_label_studio_photos_are_not_guessed(tmp_path):
    two_photos(tmp_path, {"p": "a.png", "q": "b.png"}, [{"to_name": "x"}, {"to_name": "y"}])
    with pytest.raises(FilitError, match=r'task 3 .* on "x", which could be "p" or "q"'):
        read_dataset(tmp_path)


def test_label_studio_bitmasks_are_black_where_painted(tmp_path):
    painted = np.zeros((60, 80, 4), np.uint8)
    painted[X > Y, 3] = 255
    url = f"data:image/png;base64,{text_of(png(painted))}"
    write(tmp_path / "a.json", [task([{"imageDataURL": url, "bitmasklabels": ["a"]}])])
    np.testing.assert_array_equal(read_label_maps(tmp_path).maps[0].labels(), X > Y)


def test_label_studio_vectors_follow_their_links_and_curves(tmp_path, caplog):
    # Four Bézier arcs with these handles make a circle, which percentages stretch to an ellipse.
    vertices = []
    for i, (dx, dy) in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        x, y = 50 + 40 * dx, 50 + 40 * dy
        before, after = ({"x": x + k * dy, "y": y - k * dx} for k in (22.1, -22.1))
        links = {"id": f"v{i}", "prevPointId": f"v{i - 1}" if i else None}
        handles = {"isBezier": True, "controlPoint1": before, "controlPoint2": after}
        vertices.append({"x": x, "y": y, **links, **handles})
    shuffled = [vertices[i] for i in (0, 2, 1, 3)]
    regions = [{"vertices": shuffled, "closed": c, "vectorlabels": ["a"]} for c in (True, False)]
    labels = read_label_maps(write(tmp_path / "a.json", [task(regions)])).maps[0].labels()
    assert_covers(labels == 1, np.hypot((X - 39.5) / 32, (Y - 29.5) / 24) <= 1.01)
    assert "region 2 of task 3 is left out: it has no area" in caplog.text
