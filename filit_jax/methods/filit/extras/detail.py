"""A pixel loss on what a perceptual network misses when it sees images at half their size."""

import jax
import jax.numpy as jnp

from filit_jax.nets.layers import resize

_WEIGHT = 5


def detail_loss(real: jax.Array, fake: jax.Array) -> jax.Array:
    """The weighted L1 distance of the finest detail. Without it, that band fills with chequers."""
    gap = real - fake
    return _WEIGHT * jnp.abs(gap - resize(resize(gap, 0.5), 2)).mean()
