"""Covering a photo with squares, so that one compiled program serves photos of every shape."""

import itertools

import numpy as np


def tiles(shape: tuple[int, ...], size: int) -> list[tuple[slice, slice]]:
    """Returns evenly spaced `size` x `size` windows that cover [H, W], both >= `size`."""
    starts = [np.linspace(0, side - size, -(-side // size)).astype(int) for side in shape[:2]]
    return [np.s_[top : top + size, left : left + size] for top, left in itertools.product(*starts)]
