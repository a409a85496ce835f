"""Halving and doubling feature maps.

The gradients are written out because those that JAX derives, sums over short inner axes and
windowed scatters, do not fuse with their neighbours.
"""

import jax
import jax.numpy as jnp

from filit_jax.nets.ops import Ops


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
