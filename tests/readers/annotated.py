"""Made-up annotation files for an 80 x 60 photo, and regions to compare their maps with."""

import base64
import io

import numpy as np
from PIL import Image

from tests.readers.made_up import photo_of, scene, write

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


def task(results, image="/data/upload/1/0a1b2c3d-my_photo.png", size=(80, 60), key="annotations"):
    sized = [{"original_width": size[0], "original_height": size[1], "value": v} for v in results]
    return {"id": 3, "data": {"image": image}, key: [{"result": sized}]}


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def outline(*sides):
    """A COCO segmentation of one box."""
    return [np.ravel(corners(*sides)).tolist()]


def png(image, **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, "PNG", **options)
    return buffer.getvalue()


def text_of(content):
    return base64.b64encode(content).decode()
