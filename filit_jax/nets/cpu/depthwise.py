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
    # With both flattened, and the gradient's border zero, each shifted view is one plain slice.
    _, _, width, channels = padded.shape
    inputs = padded.reshape(-1, channels)
    grad = padded_grad.reshape(-1, channels)[width + 1 : -width - 1]

    def one_weight(start: jax.Array) -> jax.Array:
        view = jax.lax.dynamic_slice_in_dim(inputs, start, len(grad))
        return (view * grad).sum(0)

    starts = jnp.array([i * width + j for i in range(3) for j in range(3)])
    return jax.lax.map(one_weight, starts).reshape(3, 3, channels)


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
