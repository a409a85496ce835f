"""Colours that a user chooses for classes."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import ImageColor
from scipy import ndimage

from filit_jax.errors import FilitError

Colour = str | Sequence[int]
Rgb = tuple[int, int, int]


def parse_colour(colour: Colour) -> Rgb:
    """Reads "#ff8040", a CSS name such as "orange", or three whole numbers from 0 to 255."""
    try:
        values = np.asarray(
            ImageColor.getrgb(colour.strip()) if isinstance(colour, str) else colour
        )
    except ValueError:
        values = np.zeros(0)
    if (
        values.shape != (3,)
        or values.dtype.kind not in "iu"
        or values.min() < 0
        or values.max() > 255
    ):
        raise FilitError(
            f"{colour!r} is not a colour. Give #RRGGBB, a name such as orange, "
            "or three whole numbers from 0 to 255."
        )
    red, green, blue = values.tolist()
    return red, green, blue


def with_mean_colours(
    picture: np.ndarray, labels: np.ndarray, colours: Mapping[int, Rgb]
) -> np.ndarray:
    """Shifts some rows' pixels in a uint8 [H, W, 3] picture to the given mean colours.

    The generator comes close to a colour that its data had. This also reaches any other.
    """
    shifts = np.zeros(picture.shape, np.float32)
    for row, colour in colours.items():
        if (members := labels == row).any():
            shifts[members] = colour - picture[members].mean(0)
    # Blurred over a pixel, as the edges in a photo are.
    shifts = ndimage.gaussian_filter(shifts, 0.6, radius=1, axes=(0, 1))
    return np.clip(np.round(picture + shifts), 0, 255).astype(np.uint8)
