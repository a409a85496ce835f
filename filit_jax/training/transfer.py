"""Modulation transfer: a new class starts from the base class that looks most like it."""

import functools
import itertools
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from scipy import sparse

from filit_jax.data.dataset import Dataset
from filit_jax.data.views import View
from filit_jax.nets.compute import Compute
from filit_jax.nets.perceptual import Perceptual

_PHOTOS_PER_CLASS = 16


@functools.partial(jax.jit, static_argnums=0)
def _features(perceptual: Perceptual, params: dict, photo: jax.Array) -> list[jax.Array]:
    return perceptual.features(params, photo[None] / 127.5 - 1, Compute())


def _tiles(view: View, size: int) -> Iterator[View]:
    """Covers a view with squares, so that one compiled program serves photos of every shape."""
    starts = [np.linspace(0, n - size, -(-n // size)).astype(int) for n in view.labels.shape]
    for top, left in itertools.product(*starts):
        yield View(*(array[top : top + size, left : left + size] for array in view))


def representatives(dataset: Dataset) -> list[int]:
    """Returns a few pairs for each class, spread evenly over those that show it."""
    by_class, chosen = sparse.csc_array(dataset.pixels > 0), set()
    for start, stop in itertools.pairwise(by_class.indptr[1:]):
        pairs = by_class.indices[start:stop]
        chosen.update(pairs[:: max(1, -(-len(pairs) // _PHOTOS_PER_CLASS))].tolist())
    return sorted(chosen)


def prototypes(
    views: Iterable[View], rows: int, size: int, perceptual: Perceptual, params: dict
) -> np.ndarray:
    """Returns float32 [rows, F]: each class's mean features over its pixels.

    Each level is scaled as the perceptual loss scales it, so the L1 distance between two
    prototypes is that loss's own. Row 0, and a class without pixels, are zero.
    """
    params = jax.device_put(params)
    sums, pixels = np.zeros((rows, 1)), np.zeros((rows, 1))
    for tile in (tile for view in views for tile in _tiles(view, size)):
        labels, levels = tile.labels.ravel(), []
        for weight, level in zip(
            perceptual.level_weights,
            jax.device_get(_features(perceptual, params, tile.photo)),
            strict=True,
        ):
            _, side, _, channels = level.shape
            cell = np.arange(size) * side // size
            cells = (cell[:, None] * side + cell).ravel()
            members = sparse.csr_array((np.ones(len(cells)), (labels, cells)), (rows, side * side))
            levels.append(members @ level.reshape(-1, channels) * weight / channels)
        sums = sums + np.concatenate(levels, 1)
        pixels[:, 0] += np.bincount(labels, minlength=rows)
    sums[0] = 0
    return (sums / np.maximum(pixels, 1)).astype(np.float32)


def nearest_donors(new: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Returns the row of `base` [N, F] nearest to each of `new` [K, F]. Zero rows never give."""
    able = np.flatnonzero(base.any(1))
    return able[[np.abs(base[able] - prototype).sum(1).argmin() for prototype in new]]
