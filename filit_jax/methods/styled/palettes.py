"""A class's palette: its appearance in each of a fixed number of scenes, from dark to bright.

A seed chooses one scene for all classes, so their colours go together.
"""

from collections.abc import Sequence

import numpy as np

from filit_jax.methods.styled.appearance import Regions
from filit_jax.nets.styled_generator import SCENES

_NEIGHBOURS = 12


def _tables(photos: Sequence[Regions], num_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the appearances [P, N, 9] and the shares [P, N] of every class in every photo."""
    shares = np.zeros((len(photos), num_rows))
    for index, photo in enumerate(photos):
        shares[index, photo.rows] = photo.shares
    return np.stack([photo.table(num_rows) for photo in photos]), shares


def _scenes(colours: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns the photo that stands for each scene, from the darkest light to the brightest."""
    grey = colours.mean(-1)
    usual = (shares * grey).sum(0) / np.maximum(shares.sum(0), 1e-9)
    # Against each class's usual grey, or a photo with much sky would count as a bright one.
    brightness = (shares * (grey - usual)).sum(1) / np.maximum(shares.sum(1), 1e-9)
    return np.argsort(brightness, kind="stable")[np.arange(SCENES) * len(shares) // SCENES]


def _typical(candidates: np.ndarray, turn: int) -> np.ndarray:
    """Returns one of the more typical half of [K, 9] appearances, another for each `turn`."""
    oddness = np.abs(candidates - np.median(candidates, 0)).sum(1)
    typical = np.argsort(oddness, kind="stable")[: -(-len(candidates) // 2)]
    return candidates[typical[turn % len(typical)]]


def palettes(photos: Sequence[Regions], num_rows: int, first_new: int = 0) -> np.ndarray:
    """Returns float32 [num_rows - first_new, SCENES, 9] for the classes from `first_new` on.

    Each scene is one of the photos. A class that it lacks, or hardly shows, comes from one of the
    photos whose classes have the most alike colours.
    """
    appearances, shares = (table[:, first_new:] for table in _tables(photos, num_rows))
    colours = appearances[..., :3]
    # The look of a distant speck would not suit a large region.
    usual_share = np.square(shares).sum(0) / np.maximum(shares.sum(0), 1e-9)
    usable = shares > usual_share / 8
    scenes, slots = np.unique(_scenes(colours, shares), return_inverse=True)
    result = appearances[scenes].swapaxes(0, 1)
    for slot, scene in enumerate(scenes):
        common = np.minimum(shares, shares[scene])
        gaps = (common * np.square(colours - colours[scene]).sum(-1)).sum(1)
        # Photos with little in common count as a typical distance apart.
        by_distance = np.argsort((gaps + 0.02) / (common.sum(1) + 0.05), kind="stable")
        for row in np.flatnonzero(usable.any(0) & ~usable[scene]):
            showing = by_distance[usable[by_distance, row]]
            nearest = showing[: np.clip(len(showing) // 4, 1, _NEIGHBOURS)]
            result[row, slot] = _typical(appearances[nearest, row], slot)
    return np.ascontiguousarray(result[:, slots])
