"""The objects of a label map, as SceneFID cuts them out."""

import numpy as np
from scipy import ndimage

Box = tuple[slice, slice]
SMALLEST_SHARE = 1 / 256


def object_boxes(labels: np.ndarray) -> list[tuple[int, Box]]:
    """Returns the class and the box of each 8-connected region with 1/256 of [H, W] or more."""
    boxes = []
    least = SMALLEST_SHARE * labels.size
    for row in np.flatnonzero(np.bincount(labels.ravel())[1:] >= least) + 1:
        regions, _ = ndimage.label(labels == row, np.ones((3, 3)))
        areas = np.bincount(regions.ravel())[1:]
        found = zip(ndimage.find_objects(regions), areas, strict=True)
        boxes += [(int(row), box) for box, area in found if area >= least]
    return boxes
