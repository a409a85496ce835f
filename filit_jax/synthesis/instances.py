"""Cutting a label map into its objects, and telling objects from materials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

# An outline is cut if it runs along the frame for this share of its own width or height.
_CUT = 0.2
_SPECK_PIXELS = 4
_NEIGHBOURS = np.ones((3, 3), bool)


class Outline(NamedTuple):
    """One whole object, with any parts of other classes.

    Attributes:
      labels: [h, w] rows, cropped to it; 0 around it.
      size: its height, as a share of its map's.
      bottom: how far down its map it ends, from 0 to 1.
    """

    labels: np.ndarray
    size: float
    bottom: float


def instances_of(labels: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
    """Numbers the instances of [H, W] rows from 1: those `given`, or else connected regions."""
    if given is not None:
        return np.where(labels > 0, given, 0)
    instances = np.zeros(labels.shape, np.int32)
    for row in np.unique(labels[labels > 0]):
        regions, _ = ndimage.label(labels == row, _NEIGHBOURS)
        instances += np.where(regions > 0, regions + instances.max(), 0)
    return instances


def _cut_sides(mask: np.ndarray, box: tuple[slice, slice], shape: Sequence[int]) -> int:
    """Counts the sides of the frame that cut an object, given its bool mask within its `box`."""
    rows, columns = box
    at_frame = rows.start == 0, rows.stop == shape[0], columns.start == 0, columns.stop == shape[1]
    sides = mask[0], mask[-1], mask[:, 0], mask[:, -1]
    return sum(near and side.mean() > _CUT for near, side in zip(at_frame, sides, strict=True))


def _with_parts_joined(labels: np.ndarray, instances: np.ndarray) -> np.ndarray:
    """Gives an instance the number of a larger one of another class that it borders on."""
    areas = np.bincount(instances.ravel())
    owners = np.arange(len(areas))
    boxes = ndimage.find_objects(instances)
    for number in 1 + np.argsort(-areas[1:], kind="stable"):
        if not areas[number]:
            break
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[number - 1])
        mask = instances[around] == number
        rim = ndimage.binary_dilation(mask, _NEIGHBOURS) & ~mask
        hosts = instances[around][rim & (labels[around] != labels[around][mask][0])]
        hosts = hosts[(hosts > 0) & (areas[hosts] > areas[number])]
        # Objects that merely touch share little of their outline.
        if len(hosts) > rim.sum() / 4:
            owners[number] = owners[np.bincount(hosts).argmax()]
    return owners[instances]


def cut_out(labels: np.ndarray, instances: np.ndarray, occluders: np.ndarray) -> list[Outline]:
    """Returns the objects of [H, W] rows, but not those that the frame cuts.

    Where something in bool `occluders` made a hole in an object, the hole is filled.
    """
    objects = _with_parts_joined(labels, instances)
    outlines = []
    for number, box in enumerate(ndimage.find_objects(objects), 1):
        if box is None:
            continue
        mask = objects[box] == number
        if mask.sum() < _SPECK_PIXELS or _cut_sides(mask, box, labels.shape):
            continue
        own = np.where(mask, labels[box], 0)
        hidden = ndimage.binary_fill_holes(mask) & ~mask & occluders[box]
        own[hidden] = np.bincount(own[mask]).argmax()
        outlines.append(Outline(own, len(own) / len(labels), box[0].stop / len(labels)))
    return outlines


def is_material(maps: Sequence[np.ndarray]) -> bool:
    """Whether, in most maps, the largest labelled region goes on past two sides of the frame."""
    votes = []
    for labels in maps:
        regions, count = ndimage.label(labels > 0, _NEIGHBOURS)
        if count:
            largest = np.bincount(regions.ravel())[1:].argmax()
            box = ndimage.find_objects(regions)[largest]
            votes.append(_cut_sides(regions[box] == largest + 1, box, labels.shape) >= 2)
    return bool(2 * sum(votes) > len(votes))
