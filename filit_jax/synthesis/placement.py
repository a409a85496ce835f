"""Standing objects on the ground of a scene."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from filit_jax.data.scale import resize_labels
from filit_jax.synthesis.instances import Outline

_TRIES = 60
# As shares of the frame.
_LARGEST = 0.7
_LOWEST_HORIZON = 0.6
_SHOTS_HORIZON = 0.4
# An object at the horizon has this share of the size that it has at the bottom of the frame.
_FARTHEST = 0.25


class Placed(NamedTuple):
    """[H, W] rows of what was set into a scene, and its instances from 1. Both are 0 elsewhere."""

    labels: np.ndarray
    instances: np.ndarray


def _nearness(bottom: float, horizon: float) -> float:
    """On flat ground, a thing's size grows in step with how far below the horizon it stands."""
    return _FARTHEST + (1 - _FARTHEST) * max(bottom - horizon, 0) / (1 - horizon)


def _stands(mask: np.ndarray, ground: np.ndarray) -> bool:
    """Whether an object's feet are on the ground, given both as bool [h, w] within its box."""
    columns = np.flatnonzero(mask[-max(1, len(mask) // 5) :].any(0))
    lowest = len(mask) - 1 - mask[::-1, columns].argmax(0)
    return bool(len(columns) and ground[lowest, columns].mean() >= 0.9)


def place(
    outlines: Sequence[Outline], ground: np.ndarray, random: np.random.Generator, flat: bool = False
) -> Placed | None:
    """Stands each outline on the bool [H, W] `ground`, whole, and apart from the others.

    Each gets a random place, the size that suits its distance, and half of the time a mirror
    image. One that finds no room is left out. Returns None if all are.
    A `flat` thing, such as a puddle, lies on the ground with all of its area.
    """
    height, width = ground.shape
    spots = np.flatnonzero(ground)
    if not len(spots):
        return None
    horizon = min(spots[0] // width / height, _LOWEST_HORIZON)
    placed = Placed(*np.zeros((2, height, width), np.int32))
    taken = np.zeros(ground.shape, bool)
    count = 0
    for outline in outlines:
        labels = outline.labels[:, ::-1] if random.random() < 0.5 else outline.labels
        aspect = labels.shape[1] / labels.shape[0]
        near_size = outline.size / _nearness(outline.bottom, _SHOTS_HORIZON)
        near_size = min(near_size, _LARGEST, _LARGEST * width / height / aspect)
        for shrinking in np.linspace(1, 0.5, _TRIES):
            foot, middle = divmod(int(random.choice(spots)), width)
            size = near_size * _nearness((foot + 1) / height, horizon)
            tall = max(2, round(height * size * shrinking * random.uniform(0.85, 1.1)))
            wide = max(2, round(tall * aspect))
            top, left = foot + 1 - tall, middle - wide // 2
            if top < 0 or not 0 <= left <= width - wide:
                continue
            box = np.s_[top : top + tall, left : left + wide]
            sized = resize_labels(labels, (tall, wide))
            mask = sized > 0
            grounded = ground[box][mask].all() if flat else _stands(mask, ground[box])
            if grounded and not taken[box][mask].any():
                count += 1
                placed.labels[box][mask] = sized[mask]
                placed.instances[box][mask] = count
                # The generator would take two that touch for one object.
                taken = ndimage.maximum_filter(placed.instances > 0, 1 + 2 * (1 + height // 128))
                break
    return placed if count else None
