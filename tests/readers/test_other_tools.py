"""CVAT's XML, VIA, ISAT, Supervisely and COCO panoptic."""

import zlib

import numpy as np
import pytest

from filit_jax.errors import FilitError
from filit_jax.readers.reading import read_dataset, read_label_maps
from tests.readers.annotated import (
    PHOTO,
    X,
    Y,
    assert_covers,
    box,
    coco,
    corners,
    outline,
    png,
    text_of,
)
from tests.readers.made_up import named, with_palette, write

# An ellipse about (40, 30) with radii 25 and 8, turned clockwise by 45 degrees.
ALONG, ACROSS = (X - 39.5 + Y - 29.5) / 2**0.5, (Y - 29.5 - X + 39.5) / 2**0.5
SLANTED = np.hypot(ALONG / 25, ACROSS / 8) <= 1


def cvat(root, shapes, **image):
    fields = {"name": "a.jpg", "width": 80, "height": 60, **image}
    attributes = " ".join(f'{key}="{value}"' for key, value in fields.items())
    write(root / "images/a.jpg", PHOTO)
    text = f"<annotations><image {attributes}>{shapes}</image></annotations>"
    return write(root / "annotations.xml", text)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ('polygon points="10.00,5.00;50.00,5.00;50.00,30.00;10.00,30.00"', box(10, 5, 49, 29)),
        ('box xtl="10" ytl="5" xbr="50" ybr="30"', box(10, 5, 49, 29)),
        ('box xtl="20" ytl="25" xbr="60" ybr="35" rotation="90"', box(35, 10, 44, 49)),
        (
            'mask rle="1, 3, 2" left="7" top="9" width="3" height="2"',
            box(8, 9, 9, 9) | box(7, 10, 7, 10),
        ),
        ('mask rle="0, 16" left="78" top="-2" width="4" height="4"', box(78, 0, 79, 1)),
    ],
)
def test_cvat_shapes(tmp_path, shape, expected):
    file = cvat(tmp_path, f'<{shape} label="x"/><tag label="sunny"/>')
    for path in (tmp_path, file):
        dataset = read_dataset(path)
        assert dataset.classes == ("unlabelled", "x")
        np.testing.assert_array_equal(dataset.pairs[0].labels(), expected)


def test_cvat_layers_turned_ellipses_and_lines(tmp_path, caplog):
    cvat(
        tmp_path,
        '<ellipse label="top" cx="40" cy="30" rx="25" ry="8" rotation="45" z_order="1"/>'
        '<box label="under" xtl="0" ytl="0" xbr="80" ybr="60" z_order="-1"/>'
        '<polyline label="wire" points="0,0;50,50;70,0" z_order="2"/>',
        name="a",
    )
    names = named(read_dataset(tmp_path))
    assert_covers(names == "top", SLANTED)
    assert set(names.flat) == {"top", "under"}
    assert 'shape 3 ("wire") is left out: a "polyline"' in caplog.text


def test_a_cvat_projects_subsets_are_its_parts(tmp_path):
    images = ""
    for subset, grey in (("Train", 50), ("Validation", 200)):
        write(tmp_path / f"images/{subset}/a.png", np.full((60, 80), grey, np.uint8))
        shape = '<box label="x" xtl="0" ytl="0" xbr="9" ybr="9"/>'
        images += f'<image name="a.png" subset="{subset}" width="80" height="60">{shape}</image>'
    write(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
    assert (read_dataset(tmp_path).pairs[0].photo() == 50).all()
    assert (read_dataset(tmp_path, part="test").pairs[0].photo() == 200).all()


RECT = {"name": "rect", "x": 10, "y": 5, "width": 40, "height": 25}


def via(root, attributes, shape=RECT, wrap=lambda images: images):
    write(root / "a.jpg", PHOTO)
    regions = [{"shape_attributes": shape, "region_attributes": attributes}]
    write(root / "via.json", wrap({"a.jpg123": {"filename": "a.jpg", "regions": regions}}))
    return root


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (RECT, box(10, 5, 49, 29)),
        ({"name": "polygon", "all_points_x": [0, 60, 0], "all_points_y": [0, 0, 60]}, X + Y < 60),
        ({"name": "circle", "cx": 40, "cy": 30, "r": 9}, np.hypot(X - 39.5, Y - 29.5) <= 9),
        ({"name": "ellipse", "cx": 40, "cy": 30, "rx": 25, "ry": 8, "theta": 0.785}, SLANTED),
    ],
)
def test_via_shapes(tmp_path, shape, expected):
    assert_covers(named(read_dataset(via(tmp_path, {"kind": "x"}, shape))) == "x", expected)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"animal": "cat", "note": ""}, "cat"),
        ({"name": "Tom", "type": "cat", "quality": {"good": True}}, "cat"),
        ({"animal": {"cat": True, "dog": False}}, "cat"),
        ({"animal": "2"}, "cat"),
        ({}, "object"),
    ],
)
def test_which_attribute_of_a_via_project_is_the_class(tmp_path, attributes, expected):
    defined = {"region": {"animal": {"type": "dropdown", "options": {"1": "dog", "2": "cat"}}}}
    project = {"_via_settings": {}, "_via_attributes": defined}
    via(tmp_path, attributes, wrap=lambda images: project | {"_via_img_metadata": images})
    assert read_dataset(tmp_path).classes == ("unlabelled", expected)


def test_via_attributes_are_not_guessed(tmp_path):
    with pytest.raises(FilitError, match=r'"animal", "colour" could be the class'):
        read_dataset(via(tmp_path, {"animal": "cat", "colour": "red"}))


def isat(root):
    write(root / "a.jpg", PHOTO)
    objects = [
        {"category": "__background__", "layer": 2.0, "segmentation": corners(20, 20, 30, 30)},
        {"category": "ring", "layer": 1.0, "segmentation": corners(10, 10, 40, 40)},
    ]
    info = {"description": "ISAT", "name": "a.jpg", "width": 80, "height": 60}
    return write(root / "a.json", {"info": info, "objects": objects}).parent


def test_isat_layers_and_holes(tmp_path):
    labels = read_dataset(isat(tmp_path)).pairs[0].labels()
    np.testing.assert_array_equal(labels, box(10, 10, 40, 40) ^ box(20, 20, 30, 30))


def test_a_conversion_to_coco_wins_over_its_source_and_says_so(tmp_path, caplog):
    write(isat(tmp_path) / "coco.json", coco([(90, outline(0, 0, 9, 9))]))
    assert "person" in read_dataset(tmp_path).classes
    assert "a.json: left out as ISAT JSON" in caplog.text


TRIANGLE = np.tri(5, 8, dtype=bool)
TRIANGLE_AT = box(20, 10, 27, 14) & (X - 20 <= Y - 10)
PACKED = zlib.compress(png(with_palette(TRIANGLE, {1: (255, 255, 255)}), transparency=0))
RING = {"exterior": corners(10, 10, 40, 40), "interior": [corners(20, 20, 30, 30)]}


@pytest.mark.parametrize(
    ("kind", "geometry", "expected"),
    [
        ("polygon", {"points": RING}, box(10, 10, 40, 40) ^ box(20, 20, 30, 30)),
        ("rectangle", {"points": {"exterior": [[5, 6], [20, 9]]}}, box(5, 6, 20, 9)),
        (None, {"points": {"exterior": [[5, 6], [20, 9]]}}, box(5, 6, 20, 9)),
        ("bitmap", {"bitmap": {"data": text_of(PACKED), "origin": [20, 10]}}, TRIANGLE_AT),
        (
            "alpha_mask",
            {"bitmap": {"data": text_of(png(np.uint8(TRIANGLE * 200 + 20))), "origin": [20, 10]}},
            TRIANGLE_AT,
        ),
        (
            "multipolygon",
            {"parts": [{"exterior": corners(0, 0, 5, 5)}, {"exterior": corners(9, 9, 20, 20)}]},
            box(0, 0, 5, 5) | box(9, 9, 20, 20),
        ),
    ],
)
def test_supervisely_shapes_cover_earlier_ones(tmp_path, kind, geometry, expected):
    ground = {"classTitle": "ground", "points": {"exterior": corners(0, 0, 80, 60)}}
    objects = [ground, {"classTitle": "x", "geometryType": kind, **geometry}]
    write(tmp_path / "meta.json", {"classes": [], "tags": []})
    write(tmp_path / "ds0/img/a.jpg", PHOTO)
    write(tmp_path / "ds1/img/a.jpg", PHOTO)
    write(
        tmp_path / "ds1/ann/a.jpg.json", {"size": {"height": 60, "width": 80}, "objects": objects}
    )
    dataset = read_dataset(tmp_path)
    assert [pair.name for pair in dataset.pairs] == ["ds1/a"]
    np.testing.assert_array_equal(named(dataset), np.where(expected, "x", "ground"))


def panoptic(root, segments):
    """Writes three segments, whose ids use each of the three channels, above a void strip."""
    colours = np.uint8([(7, 0, 0), (0, 7, 0), (0, 0, 7), (0, 0, 0)])
    write(root / "val2017/a.png", PHOTO)
    write(root / "annotations/panoptic_val2017/a.png", colours[Y // 15])
    listed = [{"id": i, "category_id": category} for i, category in segments.items()]
    content = coco([], file_name="a.png")
    content["annotations"] = [{"image_id": 7, "file_name": "a.png", "segments_info": listed}]
    return write(root / "annotations/panoptic_val2017.json", content)


def test_panoptic_segments(tmp_path):
    file = panoptic(tmp_path, {7: 90, 7 * 256: 0, 7 * 65536: 90})
    for path in (tmp_path, file):
        dataset = read_dataset(path)
        assert named(dataset)[::15, 0].tolist() == ["person", "tie", "person", "unlabelled"]
        np.testing.assert_array_equal(dataset.pairs[0].photo(), PHOTO)
    assert read_label_maps(tmp_path).maps[0].instances()[::15, 0].tolist() == [1, 2, 3, 0]


def test_a_panoptic_segment_that_the_json_lacks_is_an_error(tmp_path):
    panoptic(tmp_path, {7: 90, 7 * 65536: 90})
    with pytest.raises(FilitError, match=r"a\.png: .* lacks its segments 1792"):
        read_dataset(tmp_path)
