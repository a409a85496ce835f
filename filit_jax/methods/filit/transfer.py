"""Modulation transfer: a new class starts from the base class that looks most like it."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence

import jax
import numpy as np
from scipy import sparse

from filit_jax.data.dataset import Dataset
from filit_jax.data.tiles import tiles
from filit_jax.data.views import View, Views
from filit_jax.model.model import Model
from filit_jax.nets.perceptual import Perceptual
from filit_jax.training import devices

_PHOTOS_PER_CLASS = 16


@functools.partial(jax.jit, static_argnums=0)
def _features(perceptual: Perceptual, params: dict, photo: jax.Array) -> list[jax.Array]:
    return perceptual.features(params, photo[None] / 127.5 - 1)


def prototypes(
    views: Iterable[View], rows: int, size: int, perceptual: Perceptual, params: dict
) -> np.ndarray:
    """Returns float32 [rows, F]: each class's mean features over its pixels.

    Each level is scaled as the perceptual loss scales it, so the L1 distance between two
    prototypes is that loss's own. Row 0, and a class without pixels, are zero.
    """
    params = jax.device_put(params)
    sums = np.zeros((rows, 1))
    pixels = np.zeros((rows, 1))
    for view in views:
        for tile in tiles(view.labels.shape, size):
            labels = view.labels[tile]
            levels = jax.device_get(_features(perceptual, params, view.photo[tile]))
            scaled = [
                _sums_by_class(level[0], labels, rows) * weight / level.shape[-1]
                for weight, level in zip(perceptual.level_weights, levels, strict=True)
            ]
            sums = sums + np.concatenate(scaled, 1)
            pixels[:, 0] += np.bincount(labels.ravel(), minlength=rows)
    sums[0] = 0
    return (sums / np.maximum(pixels, 1)).astype(np.float32)


def _sums_by_class(features: np.ndarray, labels: np.ndarray, rows: int) -> np.ndarray:
    """Sums [s, s, C] features over each class's pixels in the larger square map `labels`."""
    side, _, channels = features.shape
    cell = np.arange(len(labels)) * side // len(labels)
    cells = (cell[:, None] * side + cell).ravel()
    members = sparse.csr_array((np.ones(len(cells)), (labels.ravel(), cells)), (rows, side * side))
    return members @ features.reshape(-1, channels)


def representatives(dataset: Dataset) -> list[int]:
    """Returns a few pairs for each class, spread evenly over those that show it."""
    by_class = sparse.csc_array(dataset.pixels > 0)
    chosen = set()
    for start, stop in itertools.pairwise(by_class.indptr[1:]):
        pairs = by_class.indices[start:stop]
        chosen.update(pairs[:: max(1, -(-len(pairs) // _PHOTOS_PER_CLASS))].tolist())
    return sorted(chosen)


def with_prototypes(model: Model, dataset: Dataset, views: Views, params: dict) -> Model:
    """Returns a base with its classes' prototypes, so that a task needs none of its photos."""
    shown = (views[index] for index in representatives(dataset))
    found = prototypes(shown, len(model.classes), model.scale.size, model.perceptual, params)
    return dataclasses.replace(model, prototypes=devices.from_writer(found))


def nearest_donors(new: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Returns the row of `base` [N, F] that is nearest to each of `new` [K, F].

    Classes without a prototype cannot be donors.
    """
    able = np.flatnonzero(base.any(1))
    return able[[np.abs(base[able] - prototype).sum(1).argmin() for prototype in new]]


def choose_donors(model: Model, count: int, views: Sequence[View], params: dict) -> np.ndarray:
    """Returns a donor's row for each of the `count` classes that follow the model's in `views`."""
    rows = len(model.classes) + count
    found = prototypes(views, rows, model.scale.size, model.perceptual, params)
    return devices.from_writer(nearest_donors(found[-count:], model.prototypes))
