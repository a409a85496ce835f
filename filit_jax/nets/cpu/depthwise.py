"""Depthwise 3x3 convolutions, with gradients that are convolutions too.

JAX's own gradient of nine shifted views is nine padded copies, each of them written to memory.
"""

import functools

import jax
import jax.numpy as jnp

from filit_jax.nets.ops import pad, weigh_windows, windows


def padded_once(x: jax.Array) -> jax.Array:
    """Pads `x` and keeps the result, which XLA would otherwise compute again for each window."""
    return jax.lax.optimization_barrier(pad(x))


def _kernel_gradient(padded: jax.Array, padded_grad: jax.Array) -> jax.Array:
    """Goes through the pictures row by row, so that its nine sums stay in the cache."""
    _, _, width, channels = padded.shape
    # The gradient's border is zero, so the pictures can be stacked into one.
    rows = padded.reshape(-1, width, channels)
    grad_rows = padded_grad.reshape(-1, width, channels)

    def add_row(row: jax.Array, sums: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        inputs = jax.lax.dynamic_slice_in_dim(rows, row, 3)
        grad = jax.lax.dynamic_slice_in_dim(grad_rows, row + 1, 1)[:, 1:-1]
        return tuple(total + inputs[:, j : j + width - 2] * grad for j, total in enumerate(sums))

    sums = jax.lax.fori_loop(0, len(rows) - 2, add_row, (jnp.zeros((3, width - 2, channels)),) * 3)
    return jnp.stack(sums, axis=1).sum(2)


@jax.custom_vjp
def depthwise(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `Ops.depthwise`."""
    return _depthwise_forward(x, kernel)[0]


@functools.partial(jax.jit, inline=True)
def _depthwise_forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple]:
    padded = padded_once(x)
    return weigh_windows(padded, kernel), (padded, kernel)


@functools.partial(jax.jit, inline=True)
def _depthwise_backward(saved: tuple, grad: jax.Array) -> tuple[jax.Array, jax.Array]:
    padded, kernel = saved
    padded_grad = padded_once(grad)
    x_grad = weigh_windows(padded_grad, kernel[::-1, ::-1])
    return x_grad, _kernel_gradient(padded, padded_grad)


@functools.partial(jax.jit, inline=True)
def _box_sum(x: jax.Array) -> jax.Array:
    return functools.reduce(jnp.add, windows(padded_once(x)))


@jax.custom_vjp
def box_sum(x: jax.Array) -> jax.Array:
    """Equals `Ops.box_sum`."""
    return _box_sum(x)


depthwise.defvjp(_depthwise_forward, _depthwise_backward)
box_sum.defvjp(lambda x: (_box_sum(x), None), lambda _, grad: (_box_sum(grad),))
