"""Halving and doubling feature maps.

The gradients are written out because those that JAX derives, sums over short inner axes and
windowed scatters, do not fuse with their neighbours.
"""

import jax
import jax.numpy as jnp


def _corners(x: jax.Array) -> list[jax.Array]:
    batch, height, width, channels = x.shape
    cells = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    return [cells[:, :, i, :, j] for i in range(2) for j in range(2)]


@jax.custom_vjp
def upsample(x: jax.Array) -> jax.Array:
    """Repeats pixels: [B, H, W, C] -> [B, 2H, 2W, C]."""
    batch, height, width, channels = x.shape
    repeated = jnp.broadcast_to(x[:, :, None, :, None], (batch, height, 2, width, 2, channels))
    return repeated.reshape(batch, 2 * height, 2 * width, channels)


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


def resize(x: jax.Array, factor: float) -> jax.Array:
    """Resizes [B, H, W, C] bicubically. Unlike a pool, it does not turn fine patterns to coarse."""
    batch, height, width, channels = x.shape
    shape = (batch, int(height * factor), int(width * factor), channels)
    return jax.image.resize(x, shape, "cubic")


def _max_pool_gradient(x: jax.Array, slope: jax.Array) -> tuple[jax.Array]:
    # Flat regions tie, and then share the gradient.
    largest = max_pool(x)
    ties = sum((corner == largest).astype(x.dtype) for corner in _corners(x))
    largest, share = jax.lax.optimization_barrier((largest, slope / ties))
    return (jnp.where(x == upsample(largest), upsample(share), 0),)


upsample.defvjp(lambda x: (upsample(x), None), lambda _, slope: (4 * average_pool(slope),))
average_pool.defvjp(lambda x: (average_pool(x), None), lambda _, slope: (upsample(slope / 4),))
max_pool.defvjp(lambda x: (max_pool(x), x), _max_pool_gradient)
