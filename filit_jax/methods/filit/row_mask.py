"""The optax transformation that keeps older classes' rows as they are."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def mask_rows(trainable: Any) -> optax.GradientTransformation:
    """Lets updates through only to the rows, axis 0 of every leaf, where bool `trainable` is true.

    Chain it after the optimiser, so that weight decay and momentum are masked too.
    """

    def select(update: jax.Array) -> jax.Array:
        mask = jnp.reshape(trainable, (-1, *[1] * (update.ndim - 1)))
        # Selecting stops a NaN, which multiplying by zero would not. Adding negative zero changes
        # no float's bits, where adding zero would turn a negative zero positive.
        return jnp.where(mask, update, -0.0)

    return optax.stateless(lambda updates, params: jax.tree.map(select, updates))
