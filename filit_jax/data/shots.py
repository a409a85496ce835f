"""The views that teach new classes, with close-ups of objects that resizing would lose."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale
from filit_jax.data.views import View, view_of
from filit_jax.errors import FilitError

logger = logging.getLogger(__name__)

# As shares of a training crop: less than 4 x 4 pixels of 64 x 64 is too small to learn from, and a
# close-up aims for 16 x 16.
_TOO_SMALL = 1 / 256
_CLOSE_UP = 1 / 16
# An object below that size has detail to give, if the photo has the pixels for this close a view.
_DETAILED = 1 / 4
_LEAST_GAIN = 1.5


def _close_up(
    photo: np.ndarray, labels: np.ndarray, row: int, scale: Scale, share: float, least_side: int = 1
) -> View:
    """Returns a square around the class's largest object, shrunk until the class has `share`."""
    mask = labels == row
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    objects, _ = ndimage.label(mask[box])
    points = np.argwhere(objects == 1 + np.bincount(objects.ravel())[1:].argmax())
    # One of its own pixels, because the centroid of a ring or a wire lies outside it.
    centre = points[np.square(points - points.mean(0)).sum(1).argmin()] + [s.start for s in box]
    side = min(labels.shape)
    while True:
        top, left = np.clip(centre - side // 2, 0, np.subtract(labels.shape, side))
        window = np.s_[top : top + side, left : left + side]
        if mask[window].mean() >= share or side <= least_side:
            break
        side = max(side * 3 // 4, least_side)
    ratio = photo.shape[0] / labels.shape[0], photo.shape[1] / labels.shape[1]
    rows, columns = (
        slice(int(start * r), int(np.ceil((start + side) * r)))
        for start, r in zip((top, left), ratio, strict=True)
    )
    return view_of(photo[rows, columns], labels[window], scale)


def shot_views(
    shots: Dataset,
    new_rows: Sequence[int],
    scale: Scale,
    zoom: bool,
    detail: bool = False,
    quiet: bool = False,
) -> list[View]:
    """Returns views that each show a class in `new_rows`. Each photo is decoded once.

    With `zoom`, a class that is too small at `scale` in most of its photos gets a close-up from
    each of them. So does a small object in a photo that would otherwise show no new class.
    With `detail` too, a large photo also gives a close-up of one class that is merely small.
    """
    new = np.asarray(new_rows)
    pixels = shots.pixels[:, new].toarray()
    totals = np.asarray(shots.pixels.sum(axis=1)).reshape(-1, 1)
    # The share of the whole photo stands in for that of a crop, since it needs no decoding.
    small = (pixels > 0) & (pixels < _TOO_SMALL * totals)
    mostly_small = 2 * small.sum(0) > (pixels > 0).sum(0)
    views = []
    zoomed = np.zeros(len(new), int)
    for index in np.flatnonzero(pixels.any(1)):
        pair = shots.pairs[index]
        photo, labels = pair.photo(), pair.labels()
        whole = view_of(photo, labels, scale)
        shown = np.bincount(whole.labels.ravel(), minlength=len(shots.classes))[new]
        enough = shown >= (_TOO_SMALL * scale.size**2 if zoom else 1)
        if enough.any():
            views.append(whole)
        if zoom:
            close = (pixels[index] > 0) & ~enough & (mostly_small | ~enough.any())
            views += [_close_up(photo, labels, row, scale, _CLOSE_UP) for row in new[close]]
            zoomed += close
        small_rows = new[enough & (shown < _CLOSE_UP * whole.labels.size)]
        gain = min(photo.shape[:2]) / scale.size
        if zoom and detail and len(small_rows) and gain >= _LEAST_GAIN:
            row = small_rows[index % len(small_rows)]
            least_side = math.ceil(min(labels.shape) / gain)
            views.append(_close_up(photo, labels, row, scale, _DETAILED, least_side))
    for row, count in zip(new, zoomed, strict=True):
        name = shots.classes[row]
        if count and not quiet:
            logger.info("Zooming in on %r in %d of the photos, where it is tiny.", name, count)
        if not any((view.labels == row).any() for view in views):
            raise FilitError(
                f"{name!r} vanishes at {scale.size} pixels. Crop the photos closer to it."
            )
    return views
