"""Instances as the polygons and boxes of COCO and YOLO."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import contourpy
import numpy as np
import yaml
from scipy import ndimage, spatial


def _rings(mask: np.ndarray) -> list[np.ndarray]:
    """Returns the closed borders of a bool [h, w] mask, each as [K, 2] points x, y."""
    lines: Any = contourpy.contour_generator(z=np.pad(mask, 1), line_type="Separate").lines(0.5)
    rings = []
    for line in lines:
        # Pixel i covers i to i + 1, so with the padding its centre is at index i + 1.
        points = line[:-1] - 0.5
        turns = (np.roll(points, 1, 0) + np.roll(points, -1, 0) != 2 * points).any(1)
        rings.append(points[turns])
    return rings


def polygon(mask: np.ndarray) -> np.ndarray:
    """Returns one polygon, [K, 2] points x, y, that covers a bool [h, w] mask.

    YOLO has one for an instance. So each hole or further piece is joined on by a line that goes
    there and back.
    """
    points, *others = sorted(_rings(mask), key=len, reverse=True)
    for ring in others:
        distances, nearest = spatial.KDTree(points).query(ring)
        start = distances.argmin()
        detour = np.roll(ring, -start, 0)
        at = nearest[start]
        points = np.concatenate([points[: at + 1], detour, detour[:1], points[at:]])
    return points


def annotate(labels: np.ndarray, instances: np.ndarray, rows: Sequence[int]) -> list[dict]:
    """Describes each class of `rows` in each instance. Its "class" is a place in `rows`."""
    annotations = []
    for number, box in enumerate(ndimage.find_objects(instances), 1):
        own = np.where(instances[box] == number, labels[box], 0) if box else np.zeros(0)
        for row in np.intersect1d(own, rows).tolist():
            mask = own == row
            points = polygon(mask) + np.array([box[1].start, box[0].start])
            corner = points.min(0)
            annotations.append(
                {
                    "class": rows.index(row),
                    "bbox": [*corner.tolist(), *(points.max(0) - corner).tolist()],
                    "area": int(mask.sum()),
                    "polygon": points.ravel().tolist(),
                }
            )
    return annotations


def yolo_labels(annotations: Iterable[dict], width: int, height: int) -> bytes:
    """Returns one picture's label file of YOLO segmentation."""
    lines = []
    for each in annotations:
        shares = np.reshape(each["polygon"], (-1, 2)) / (width, height)
        lines.append(" ".join([str(each["class"]), *(f"{x:.6f}" for x in shares.ravel())]) + "\n")
    return "".join(lines).encode()


def yolo_settings(names: Sequence[str]) -> bytes:
    """Returns data.yaml. Its folders are relative to it, so the data set can be moved."""
    content = {"train": "images/train", "val": "images/val", "names": dict(enumerate(names))}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode()


def coco_file(entries: Iterable[dict], names: Sequence[str]) -> bytes:
    """Returns COCO's instances file for the manifest's `entries` of one part."""
    images: list[dict] = []
    annotations: list[dict] = []
    for number, entry in enumerate(entries, 1):
        width, height = entry["size"]
        file = entry["image"].rpartition("/")[2]
        images.append({"id": number, "file_name": file, "width": width, "height": height})
        for each in entry["instances"]:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": each["class"] + 1,
                    "bbox": each["bbox"],
                    "area": each["area"],
                    "iscrowd": 0,
                    "segmentation": [each["polygon"]],
                }
            )
    content = {
        "info": {"description": "Drawn by filit_jax"},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
    }
    return json.dumps(content).encode()
