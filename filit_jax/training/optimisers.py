"""Adam for both players, and the mask that keeps older classes' rows as they are."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax


class RowMaskState(NamedTuple):
    """Bool [rows], true where updates pass. As state, it lets a new task reuse the program."""

    trainable: jax.Array


def mask_rows(trainable: Any) -> optax.GradientTransformation:
    """Lets updates through only to the rows (axis 0 of every leaf) where `trainable` is true."""

    def init(params: Any) -> RowMaskState:
        return RowMaskState(jnp.asarray(trainable))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, RowMaskState]:
        # Selecting stops a NaN, which multiplying by zero would not. Negative zero is the one
        # number whose addition leaves every float's bits alone, those of negative zero included.
        def select(leaf: jax.Array) -> jax.Array:
            return jnp.where(state.trainable.reshape(-1, *[1] * (leaf.ndim - 1)), leaf, -0.0)

        return jax.tree.map(select, updates), state

    return optax.GradientTransformation(init, update)


def adam(
    rate: Any, beta2: float, tables: str, trainable: Any, beta1: float = 0.0
) -> optax.GradientTransformation:
    """Adam for a dict of parts, with the row mask on the part named `tables`."""
    return optax.chain(
        optax.scale_by_adam(beta1, beta2)
        if beta1
        # Adam without momentum, less a copy of the gradients that it would never use.
        else optax.scale_by_rms(beta2, eps=1e-8, eps_in_sqrt=False, bias_correction=True),
        optax.scale_by_learning_rate(rate),
        optax.masked(mask_rows(trainable), lambda parts: {name: name == tables for name in parts}),
    )
