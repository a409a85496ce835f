"""Shapes as spans of pixels down the columns, which is how COCO's run-length masks hold them.

A point is a place on the continuous photo here, so a polygon covers the pixels whose centres it
holds. That is how COCO and CVAT fill shapes. `shapes` has the other convention.

A span costs its own pixels to paint, whereas `pycocotools.mask.decode` fills a whole frame.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from filit_jax.errors import FilitError
from filit_jax.readers.images import Size
from filit_jax.readers.notes import Unusable
from filit_jax.readers.shapes import checked_points


class Spans(NamedTuple):
    """Half-open ranges of pixels, where the pixel (x, y) has the index x * height + y."""

    starts: np.ndarray
    ends: np.ndarray

    @property
    def area(self) -> int:
        return int((self.ends - self.starts).sum())


def polygons(outlines: Sequence[Any], size: Size) -> Spans:
    """The union of filled polygons."""
    from pycocotools import mask as coco

    # The library's C code trusts what it is given.
    checked = [checked_points(outline, size) for outline in outlines]
    flat = [points.ravel().tolist() for points in checked if len(points) >= 3]
    if not flat:
        raise Unusable("it has no area")
    width, height = size
    return run_lengths(coco.merge(coco.frPyObjects(flat, height, width))["counts"].decode(), size)


def run_lengths(counts: str | Sequence[Any], size: Size) -> Spans:
    """A COCO run-length mask, compressed or not. Runs alternate, and the first is empty pixels."""
    lengths = _decompress(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    edges = np.cumsum(checked_lengths(lengths, size))
    return Spans(edges[:-1:2], edges[1::2])


def checked_lengths(lengths: np.ndarray, size: Size) -> np.ndarray:
    """Returns run lengths if they cover exactly `size`."""
    width, height = size
    if ((lengths < 0) | (lengths > width * height)).any() or lengths.sum() != width * height:
        raise FilitError(f"a run-length mask does not cover {width} x {height} pixels.")
    return lengths


def bitmap(covered: np.ndarray, corner: Any, size: Size) -> Spans:
    """A bool [h, w] mask whose top left is at `corner`."""
    ((left, top),) = checked_points(corner, size).astype(int).tolist()
    width, height = size
    # Each column's changes alternate between the start of a span and its end.
    xs, ys = np.nonzero(np.diff(covered.T, axis=1, prepend=False, append=False))
    xs += left
    edges = (xs * height + np.clip(ys + top, 0, height))[(xs >= 0) & (xs < width)]
    return Spans(edges[::2], edges[1::2])


def rasterise(shapes: Sequence[Spans], size: Size) -> np.ndarray:
    """Returns integer [H, W]: the last shape that covers each pixel, counted from 1, or 0."""
    width, height = size
    canvas = np.zeros(width * height, np.uint8 if len(shapes) < 256 else np.int32)
    for number, (starts, ends) in enumerate(shapes, 1):
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            canvas[start:end] = number
    # Pillow transposes in blocks, which is several times as fast as NumPy on a large frame.
    columns = Image.fromarray(canvas.reshape(width, height))
    return np.asarray(columns.transpose(Image.Transpose.TRANSPOSE))


def _decompress(counts: str) -> np.ndarray:
    """Returns the run lengths of a compressed mask, which pycocotools does not expose.

    A number is written five bits to a character, lowest bits first, offset by 48. The sixth bit
    marks that more characters follow, and the top bit of the last five is the sign. From the
    fourth on, a number is the difference from the length two places before it.
    """
    codes = np.frombuffer(counts.encode("ascii"), np.uint8).astype(np.int64) - 48
    last = np.flatnonzero(codes & 32 == 0)
    if not len(last):
        return last
    first = np.concatenate([[0], last[:-1] + 1])
    digits = codes[: last[-1] + 1] & 31
    digits[last] -= 2 * (digits[last] & 16)
    places = np.arange(len(digits)) - np.repeat(first, last - first + 1)
    lengths = np.add.reduceat(digits << (5 * places), first)
    lengths[1::2] = np.cumsum(lengths[1::2])
    lengths[2::2] = np.cumsum(lengths[2::2])
    return lengths
