"""Labelling a photo with a base's classes, by what its discriminator learned."""

import functools
from typing import Any

import jax
import numpy as np
from scipy import ndimage

from filit_jax.data.tiles import tiles
from filit_jax.data.views import View
from filit_jax.model.model import Model
from filit_jax.nets.network import Mode, Network
from filit_jax.nets.perceptual import Perceptual, standardised
from filit_jax.nets.projected_discriminator import ProjectedDiscriminator
from filit_jax.nets.spectral_norm import normalise_spectrally

# As a share of the model's size. People paint regions, where a segmenter gives specks.
_SMOOTHING = 1 / 32


@functools.partial(jax.jit, static_argnums=(0, 1))
def _probabilities(
    network: Network,
    perceptual: Perceptual,
    variables: dict,
    perceptual_params: dict,
    rows: jax.Array,
    tile: jax.Array,
) -> jax.Array:
    """Maps a uint8 [S, S, 3] tile to the probabilities [S, S, K] of the classes in `rows` [K]."""
    images = tile[None] / 127.5 - 1
    logits: Any
    if isinstance(network, ProjectedDiscriminator):
        levels = standardised(
            perceptual.features(perceptual_params, images), variables["statistics"]
        )
        logits = network.apply({"params": variables["params"]}, levels, method="segment")
        logits = logits[..., rows]
    else:
        params, _ = normalise_spectrally(variables["params"], variables["vectors"])
        logits = network.apply({"params": params}, images)
        logits = logits[..., rows + 1]  # Channel 0 is "fake".
    return jax.image.resize(jax.nn.softmax(logits[0]), (*tile.shape[:2], len(rows)), "linear")


def pseudo_label(view: View, model: Model, perceptual_params: dict | None = None) -> View:
    """Gives each unlabelled pixel of a view at the model's scale the base class that it looks like.

    Only a model with the styled generator needs its `perceptual_params`.
    """
    rows = np.array([r for r in range(1, model.base_rows) if model.class_info[r].seen], np.int16)
    if view.labels.all() or not len(rows):
        return view
    networks = model.discriminator.in_mode(Mode(model.base_rows)), model.perceptual
    weights = model.d_variables, perceptual_params or {}
    size = model.scale.size
    votes = np.zeros((*view.labels.shape, len(rows)), np.float32)
    for tile in tiles(view.labels.shape, size):
        votes[tile] += _probabilities(*networks, *weights, rows, view.photo[tile])
    guesses = rows[ndimage.gaussian_filter(votes, _SMOOTHING * size, axes=(0, 1)).argmax(-1)]
    return View(view.photo, np.where(view.labels > 0, view.labels, guesses))
