"""Halving and doubling feature maps.

The gradients are written out because those that JAX derives, sums over short inner axes and
windowed scatters, do not fuse with their neighbours.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.nets.cpu.depthwise import padded_once
from filit_jax.nets.ops import Ops, windows


def _corners(x: jax.Array) -> list[jax.Array]:
    batch, height, width, channels = x.shape
    cells = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    return [cells[:, :, i, :, j] for i in range(2) for j in range(2)]


@jax.custom_vjp
def upsample(x: jax.Array) -> jax.Array:
    """Equals `Ops.upsample`."""
    return Ops().upsample(x)


@jax.custom_vjp
def average_pool(x: jax.Array) -> jax.Array:
    """Averages 2 x 2 cells: [B, 2H, 2W, C] -> [B, H, W, C]."""
    a, b, c, d = _corners(x)
    return (a + b + c + d) / 4


@jax.custom_vjp
def max_pool(x: jax.Array) -> jax.Array:
    """Takes the largest of each 2 x 2 cell: [B, 2H, 2W, C] -> [B, H, W, C]."""
    a, b, c, d = _corners(x)
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))


def _max_pool_gradient(x: jax.Array, grad: jax.Array) -> tuple[jax.Array]:
    # Flat regions tie, and then share the gradient.
    largest = max_pool(x)
    ties = sum((corner == largest).astype(x.dtype) for corner in _corners(x))
    largest, share = jax.lax.optimization_barrier((largest, grad / ties))
    return (jnp.where(x == upsample(largest), upsample(share), 0),)


upsample.defvjp(lambda x: (upsample(x), None), lambda _, grad: (4 * average_pool(grad),))
average_pool.defvjp(lambda x: (average_pool(x), None), lambda _, grad: (upsample(grad / 4),))
max_pool.defvjp(lambda x: (max_pool(x), x), _max_pool_gradient)


@jax.custom_vjp
def upsample_smoothly(x: jax.Array) -> jax.Array:
    """Equals `Ops.upsample_smoothly`."""
    # Without the barriers, each pixel would be computed again wherever it is read.
    return jax.lax.optimization_barrier(_BarredOps().upsample_smoothly(x))


class _BarredOps(Ops):
    def pad(self, x: jax.Array) -> jax.Array:
        return padded_once(x)


def _upsample_smoothly_gradient(_: None, grad: jax.Array) -> tuple[jax.Array]:
    corners = _corners(padded_once(grad))
    shares = np.array([1, 3, 3, 1], np.float32) / 4
    views = [windows(corner, 2) for corner in corners]
    terms = (
        shares[i] * shares[j] * views[i % 2 * 2 + j % 2][i // 2 * 2 + j // 2]
        for i, j in itertools.product(range(4), repeat=2)
    )
    return (functools.reduce(jnp.add, terms),)


upsample_smoothly.defvjp(lambda x: (upsample_smoothly(x), None), _upsample_smoothly_gradient)


def _overlapping_windows(x: jax.Array) -> list[jax.Array]:
    views = [windows(corner, 2) for corner in _corners(padded_once(x))]
    places = itertools.product(range(3), repeat=2)
    return [views[i % 2 * 2 + j % 2][i // 2 * 2 + j // 2] for i, j in places]


@jax.custom_vjp
def overlapping_max_pool(x: jax.Array) -> jax.Array:
    """Equals `Ops.overlapping_max_pool`."""
    return functools.reduce(jnp.maximum, _overlapping_windows(x))


def _overlapping_max_pool_gradient(x: jax.Array, grad: jax.Array) -> tuple[jax.Array]:
    largest = overlapping_max_pool(x)
    ties = sum((window == largest).astype(x.dtype) for window in _overlapping_windows(x))
    below_and_right = ((0, 0), (0, 1), (0, 1), (0, 0))
    padded = jax.lax.optimization_barrier(
        [jnp.pad(a, below_and_right) for a in (largest, grad / ties)]
    )
    batch, height, width, channels = largest.shape
    cells = x.reshape(batch, height, 2, width, 2, channels)
    # A pixel lies in its own cell's window, and in the next one's if it is its cell's second.
    reach = np.array([[1, 1], [0, 1]], np.float32)
    terms = (
        np.outer(down, across)[:, None, :, None]
        * jnp.where(cells == value[:, :, None, :, None], share[:, :, None, :, None], 0)
        for value, share, (down, across) in zip(
            windows(padded[0], 2),
            windows(padded[1], 2),
            itertools.product(reach, repeat=2),
            strict=True,
        )
    )
    return (functools.reduce(jnp.add, terms).reshape(x.shape),)


overlapping_max_pool.defvjp(lambda x: (overlapping_max_pool(x), x), _overlapping_max_pool_gradient)
