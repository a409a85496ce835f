"""Labelling what the shots leave unlabelled, so that an outlined object learns among neighbours.

A pixel depends on the classes around it. Rows that were trained in a void would draw something else
once their class is painted among known ones.
"""

import functools

import jax
import numpy as np
from scipy import ndimage

from filit_jax.data.views import View
from filit_jax.model.model import Model
from filit_jax.nets.compute import Compute
from filit_jax.nets.discriminator import Discriminator, DiscriminatorLayout, normalise_spectrally

# As a share of the model's size. People paint regions, where a segmenter gives specks.
_SMOOTHING = 1 / 32


@functools.partial(jax.jit, static_argnums=0)
def _chances(
    layout: DiscriminatorLayout, variables: dict, rows: jax.Array, tile: jax.Array
) -> jax.Array:
    weights, _ = normalise_spectrally(variables["params"], variables["vectors"])
    network = Discriminator(layout, len(weights["head"]["bias"]) - 1, Compute())
    logits: jax.Array = network.apply({"params": weights}, tile[None] / 127.5 - 1)  # type: ignore[assignment]
    return jax.nn.softmax(logits[0][..., rows + 1])


def surround(view: View, model: Model) -> View:
    """Gives each unlabelled pixel the base class that the base's discriminator sees there."""
    rows = np.array([r for r in range(1, model.base_rows) if model.class_info[r].seen], np.int16)
    if view.labels.all() or not len(rows):
        return view
    size, (height, width) = model.scale.size, view.labels.shape
    photo = np.pad(view.photo, ((0, -height % size), (0, -width % size), (0, 0)), "symmetric")
    guesses = np.zeros(photo.shape[:2], np.int16)
    # In squares, so that one compiled program serves photos of every shape.
    for top in range(0, height, size):
        for left in range(0, width, size):
            tile = np.s_[top : top + size, left : left + size]
            chances = _chances(model.discriminator_layout, model.discriminator, rows, photo[tile])
            smooth = ndimage.gaussian_filter(np.asarray(chances), _SMOOTHING * size, axes=(0, 1))
            guesses[tile] = rows[smooth.argmax(-1)]
    return View(view.photo, np.where(view.labels > 0, view.labels, guesses[:height, :width]))
