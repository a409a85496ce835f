"""Outlines must land on the object, which counts of pixels cannot show."""

import types

import numpy as np
import pytest
from PIL import ExifTags, Image

from filit_jax.readers.images import read_photo
from filit_jax.readers.reading import read_dataset
from tests.readers.annotated import coco, corners, shape, task
from tests.readers.made_up import write
from tests.readers.test_images import STORED

# A white object on a black portrait photo, where no turn or flip leaves it in place.
OBJECT = np.zeros((120, 80), bool)
OBJECT[70:115, 5:30] = True


def photo(root, tag, name="a.jpg"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    write(root / name, STORED[tag](OBJECT).astype(np.uint8) * 255, exif=exif)


def traced(seen):
    """Returns the object's outline in a tool that shows `seen`, and that view's size."""
    ys, xs = np.nonzero(seen)
    points = corners(int(xs.min()), int(ys.min()), int(xs.max()) + 1, int(ys.max()) + 1)
    return points, seen.shape[::-1]


def overlap(root):
    pair = read_dataset(root).pairs[0]
    white, labelled = pair.photo()[..., 0] > 128, pair.labels() > 0
    return (white & labelled).sum() / (white | labelled).sum()


def labelme(points, size, more=None, **fields):
    sizes = {"imageWidth": size[0], "imageHeight": size[1]} if size else {}
    shapes = [shape("x", points, "polygon", **(more or {}))]
    return {"shapes": shapes, "imagePath": "a.jpg", **sizes, **fields}


def coco_of(points, size, **info):
    content = coco([(90, [np.ravel(points).tolist()])])
    content["images"][0].update(width=size[0], height=size[1])
    return content | {"info": info}


def isat(points, size):
    info = {"description": "ISAT", "name": "a.jpg", "width": size[0], "height": size[1]}
    return {"info": info, "objects": [{"category": "x", "segmentation": points}]}


def via(points, size):
    xs, ys = zip(*points, strict=True)
    polygon = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
    region = {"shape_attributes": polygon, "region_attributes": {"class": "x"}}
    return {"a": {"filename": "a.jpg", "regions": [region]}}


def label_studio(points, size):
    percent = (np.array(points) * 100 / size).tolist()
    return [task([{"points": percent, "polygonlabels": ["x"]}], "a.jpg", size)]


SHOW_STORED_PIXELS = {
    "LabelMe without a size": lambda points, size: labelme(points, None),
    "LabelMe 3.6": lambda points, size: labelme(points, size, version="3.6.12"),
    "X-AnyLabeling": lambda points, size: labelme(
        points, size, {"difficult": False}, version="4.0.2"
    ),
    "X-AnyLabeling's COCO": lambda points, size: coco_of(points, size, contributor="CVHub"),
    "ISAT": isat,
}
SHOW_UPRIGHT = {
    "LabelMe 5": lambda points, size: labelme(points, size, version="5.5.0"),
    "Label Studio": label_studio,
    "COCO": coco_of,
    "VIA": via,
}


@pytest.mark.parametrize("tag", STORED)
@pytest.mark.parametrize("tool", SHOW_STORED_PIXELS)
def test_outlines_on_stored_pixels_turn_with_the_photo(tmp_path, caplog, tool, tag):
    photo(tmp_path, tag)
    write(tmp_path / "a.json", SHOW_STORED_PIXELS[tool](*traced(STORED[tag](OBJECT))))
    assert overlap(tmp_path) > 0.9
    assert "EXIF" not in caplog.text


@pytest.mark.parametrize("tag", [1, 3, 6])
@pytest.mark.parametrize("tool", SHOW_UPRIGHT)
def test_outlines_on_the_upright_photo_stay(tmp_path, caplog, tool, tag):
    photo(tmp_path, tag)
    write(tmp_path / "a.json", SHOW_UPRIGHT[tool](*traced(OBJECT)))
    assert overlap(tmp_path) > 0.9
    in_doubt = (tool, tag) in (("COCO", 3), ("VIA", 3), ("VIA", 6))
    assert ("EXIF" in caplog.text) == in_doubt


@pytest.mark.parametrize("tag", STORED)
def test_label_studios_coco_is_stretched_and_not_turned(tmp_path, tag):
    photo(tmp_path, tag)
    points, upright = traced(OBJECT)
    stored = STORED[tag](OBJECT).shape[::-1]
    scaled = np.array(points) / upright * stored
    write(tmp_path / "result.json", coco_of(scaled, stored, contributor="Label Studio"))
    assert overlap(tmp_path) > 0.9


@pytest.mark.parametrize("tag", [5, 6, 7, 8])
def test_a_stored_size_shows_that_any_tool_ignored_the_tag(tmp_path, tag):
    photo(tmp_path, tag)
    write(tmp_path / "a.json", coco_of(*traced(STORED[tag](OBJECT))))
    assert overlap(tmp_path) > 0.9


def test_an_upside_down_photo_follows_the_portrait_ones_of_its_file(tmp_path):
    photo(tmp_path, 3)
    photo(tmp_path, 6, "b.jpg")
    content = coco_of(*traced(STORED[3](OBJECT)))
    content["images"].append({"id": 8, "file_name": "b.jpg", "width": 120, "height": 80})
    write(tmp_path / "labels.json", content)
    assert overlap(tmp_path) > 0.9


def test_points_that_fit_only_the_upright_photo_overrule_a_stored_size(tmp_path):
    photo(tmp_path, 6)
    write(tmp_path / "a.json", coco_of(traced(OBJECT)[0], (120, 80)))
    assert overlap(tmp_path) > 0.9


@pytest.mark.parametrize("tag", [3, 6])
def test_xanylabelings_masks_turn_with_the_photo(tmp_path, tag):
    photo(tmp_path / "images", tag)
    write(tmp_path / "masks/a.png", STORED[tag](OBJECT).astype(np.uint8))
    write(tmp_path / "mask_grayscale_map.json", {"type": "grayscale", "colors": {"x": 1}})
    assert overlap(tmp_path) > 0.9


def test_a_large_jpeg_is_decoded_smaller_for_training_and_still_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = np.zeros((200, 320, 3), np.uint8)
    stored[:, :160] = 255
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    blob = types.SimpleNamespace(read=(tmp_path / "a.jpg").read_bytes)
    whole, small = read_photo(blob), read_photo(blob, least_side=48)
    assert (whole.shape, small.shape) == ((320, 200, 3), (80, 50, 3))
    assert np.abs(small - whole[2::4, 2::4].astype(int)).max() < 8
