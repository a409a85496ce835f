"""Shapes in pixel coordinates, rasterised by Pillow.

A point is the index of a pixel here, so a shape includes the pixels on its outline. That is how
LabelMe, ISAT and Supervisely fill shapes. `spans` has the other convention.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from filit_jax.data.limits import MAX_OUTLINE_PIXELS
from filit_jax.errors import FilitError
from filit_jax.readers.images import Size
from filit_jax.readers.notes import Unusable

# Paints itself on a canvas with the given value.
Shape = Callable[[Image.Image, int], object]


def checked_points(points: Any, size: Size) -> np.ndarray:
    """Returns float [n, 2], refusing what would take a rasteriser unbounded time or memory."""
    array = np.array(points, float).reshape(-1, 2)
    if not (abs(array) <= min(10 * max(size) + 1000, 10**6)).all():
        raise Unusable("it has a point that is no number or is far off the photo")
    if abs(np.diff(array, axis=0)).sum() > MAX_OUTLINE_PIXELS:
        raise FilitError(f"an outline is over {MAX_OUTLINE_PIXELS:,} pixels long.")
    return array


def rotated(points: np.ndarray, degrees: float) -> np.ndarray:
    """Turns float [n, 2] points about (0, 0), clockwise as seen on a screen."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return points @ np.array([(cos, sin), (-sin, cos)])


def box_outline(corner: Any, opposite: Any, degrees: float = 0) -> np.ndarray:
    """Returns the float [4, 2] corners of a box that is turned about its centre."""
    (left, top), (right, bottom) = np.array([corner, opposite], float)
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    if not degrees:
        return corners
    centre = corners.mean(axis=0)
    return rotated(corners - centre, degrees) + centre


def ellipse_outline(centre: Any, radii: Any, degrees: float = 0) -> np.ndarray:
    """Returns float [360, 2] points on an ellipse that is turned about its centre."""
    angles = np.linspace(0, 2 * math.pi, 360, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return rotated(circle * np.array(radii, float), degrees) + np.array(centre, float)


def polygon(points: Any, size: Size) -> Shape:
    """A filled polygon."""
    flat = checked_points(points, size).ravel().tolist()
    if len(flat) < 4:
        raise Unusable("it has no area")
    return lambda canvas, value: ImageDraw.Draw(canvas).polygon(flat, fill=value, outline=value)


def polygon_with_holes(points: Any, holes: Sequence[Any], size: Size) -> Shape:
    """A filled polygon, through whose holes earlier shapes still show."""
    if not holes:
        return polygon(points, size)
    outline = checked_points(points, size)
    corner = np.clip(outline.min(axis=0), 0, size).astype(int)
    width, height = np.clip(outline.max(axis=0), 0, size).astype(int) - corner + 1
    outer, *inner = (polygon(checked_points(p, size) - corner, size) for p in (points, *holes))

    def covered() -> np.ndarray:
        patch = Image.new("L", (width, height))
        outer(patch, 1)
        for hole in inner:
            hole(patch, 0)
        return np.asarray(patch, bool)

    return bitmap(covered, corner, size)


def rectangle(points: np.ndarray) -> Shape:
    """The upright box around float [n, 2] points."""
    box = (*points.min(axis=0), *points.max(axis=0))
    return lambda canvas, value: ImageDraw.Draw(canvas).rectangle(box, fill=value)


def discs(centres: np.ndarray, radius: float) -> Shape:
    """A filled circle around each of float [n, 2] centres."""

    def paint(canvas: Image.Image, value: int) -> None:
        for centre in centres.tolist():
            ImageDraw.Draw(canvas).circle(centre, radius, fill=value, outline=value)

    return paint


def line(points: np.ndarray, width: int) -> Shape:
    """A stroke through float [n, 2] points."""
    flat = points.ravel().tolist()
    return lambda canvas, value: ImageDraw.Draw(canvas).line(flat, fill=value, width=width)


def bitmap(covered: Callable[[], np.ndarray], corner: Any, size: Size) -> Shape:
    """A bool [h, w] mask whose top left is at `corner`.

    It is decoded only when it is painted, so that one mask at a time is in memory.
    """
    ((left, top),) = checked_points(corner, size).astype(int).tolist()
    return lambda canvas, value: canvas.paste(value, (left, top), Image.fromarray(covered()))


def union(parts: Sequence[Shape]) -> Shape:
    """Several shapes as one."""
    return lambda canvas, value: [part(canvas, value) for part in parts]


def rasterise(shapes: Sequence[Shape], size: Size) -> np.ndarray:
    """Returns integer [H, W]: the last shape that covers each pixel, counted from 1, or 0."""
    canvas = Image.new("L" if len(shapes) < 256 else "I", size)
    for number, shape in enumerate(shapes, 1):
        shape(canvas, number)
    return np.asarray(canvas)
