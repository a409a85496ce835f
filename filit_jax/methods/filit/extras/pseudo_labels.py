"""Labelling what the shots leave unlabelled, so that an outlined object learns among neighbours.

A pixel depends on the classes around it. Rows that were trained without neighbours would draw
something else once their class is painted among known ones.
"""

import functools
from typing import Any

import jax
import numpy as np
from scipy import ndimage

from filit_jax.data.tiles import tiles
from filit_jax.data.views import View
from filit_jax.model.model import Model
from filit_jax.nets.network import Mode, Network
from filit_jax.nets.spectral_norm import normalise_spectrally

# As a share of the model's size. People paint regions, where a segmenter gives specks.
_SMOOTHING = 1 / 32


@functools.partial(jax.jit, static_argnums=0)
def _probabilities(
    network: Network, variables: dict, rows: jax.Array, tile: jax.Array
) -> jax.Array:
    params, _ = normalise_spectrally(variables["params"], variables["vectors"])
    logits: Any = network.apply({"params": params}, tile[None] / 127.5 - 1)
    return jax.nn.softmax(logits[0][..., rows + 1])


def pseudo_label(view: View, model: Model) -> View:
    """Gives each unlabelled pixel the base class that the base's discriminator sees there."""
    rows = np.array([r for r in range(1, model.base_rows) if model.class_info[r].seen], np.int16)
    if view.labels.all() or not len(rows):
        return view
    network = model.discriminator.in_mode(Mode(model.base_rows))
    size = model.scale.size
    votes = np.zeros((*view.labels.shape, len(rows)), np.float32)
    for tile in tiles(view.labels.shape, size):
        votes[tile] += _probabilities(network, model.d_variables, rows, view.photo[tile])
    guesses = rows[ndimage.gaussian_filter(votes, _SMOOTHING * size, axes=(0, 1)).argmax(-1)]
    return View(view.photo, np.where(view.labels > 0, view.labels, guesses))
