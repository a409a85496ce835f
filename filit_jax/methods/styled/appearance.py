"""Measuring how each class looks in a photo. The generator is told this, and draws accordingly.

So it need not guess a photo's colours from its label map, and a few photos give a new class its
colours before any step of training.
"""

from typing import NamedTuple

import numpy as np

from filit_jax.data.positions import positional_map
from filit_jax.data.views import View


class Regions(NamedTuple):
    """The K classes that one photo shows.

    Attributes:
      rows, shares: [K], each class's row and its share of the photo.
      appearances: [K, 9], as `nets.styled_generator.APPEARANCE_SIZE` describes them.
    """

    rows: np.ndarray
    shares: np.ndarray
    appearances: np.ndarray

    def table(self, num_rows: int) -> np.ndarray:
        """Returns the appearances as float32 [num_rows, 9], with zeros for the other classes."""
        table = np.zeros((num_rows, self.appearances.shape[1]), np.float32)
        table[self.rows] = self.appearances
        return table


def measure(view: View) -> Regions:
    """Returns how each class looks in a photo."""
    labels = view.labels.ravel().astype(np.intp)
    pixels = np.bincount(labels)
    rows = np.flatnonzero(pixels)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values.ravel())[rows] / pixels[rows]

    channels = np.ascontiguousarray(np.moveaxis(view.photo, -1, 0)) / 127.5 - 1
    height = positional_map(view.labels)[..., 0]
    colour = [mean(channel) for channel in channels]
    # Least squares, with a ridge for regions that are only a row or two high.
    height_variance = mean(np.square(height)) + 0.05
    slope = [mean(channel * height) / height_variance for channel in channels]

    grey = channels.mean(0)
    contrast = np.sqrt(np.maximum(mean(np.square(grey)) - np.square(mean(grey)), 0))
    steps = [np.abs(np.diff(grey, axis=axis, append=grey.take([-1], axis))) for axis in (0, 1)]
    # As logarithms of their ratios to a typical photo's, scaled to vary about as much as a colour.
    ratios = [contrast / 0.25, *(mean(step) / 0.08 for step in steps)]
    spreads = [0.3 * np.log(ratio + 0.1) for ratio in ratios]
    appearances = np.column_stack([*colour, *slope, *spreads]).astype(np.float32)
    return Regions(rows, pixels[rows] / labels.size, appearances)
