"""A residual block's shortcut, computed once for the pixels that share it.

After upsampling, the four pixels of a cell differ only in their class and in one noise value. The
shortcut is linear, so pixels of one class in one cell need one matrix product between them, and the
noise adds a multiple of one vector for each class. Most cells have a single class.
"""

import jax
import jax.numpy as jnp

from filit_jax.nets.compute import Compute
from filit_jax.nets.modulation import Norm, class_affine, look_up
from filit_jax.nets.resampling import upsample

FEWEST_PRODUCTS = 2.5e8  # A smaller product costs less than finding what it could share.
# Room for this many classes in a cell, on average. A busier map takes the plain form.
_CLASSES_PER_CELL = 1.5


def shared_shortcut(
    coarse: jax.Array,
    noise: jax.Array,
    noise_scale: jax.Array,
    labels: jax.Array,
    norm: Norm,
    kernel: jax.Array,
    compute: Compute,
) -> jax.Array:
    """Returns `class_affine(upsample(coarse) + noise * noise_scale) @ kernel`, as [B, 2H, 2W, O].

    `coarse` is [B, H, W, C], `noise` [B, 2H, 2W, 1], `noise_scale` [C], `labels` [B, 2H, 2W] and
    `kernel` [C, O].
    """
    batch, height, width, channels = coarse.shape
    classes = labels.reshape(batch, height, 2, width, 2).swapaxes(2, 3).reshape(-1, 4)
    first_alike = (classes[:, :, None] == classes[:, None]).argmax(2)
    leads = first_alike == jnp.arange(4)
    places = jnp.cumsum(leads).reshape(-1, 4) - 1
    capacity = int(_CLASSES_PER_CELL * len(classes))

    def shared() -> jax.Array:
        targets = jnp.where(leads, places, capacity).ravel()
        leaders = jnp.zeros(capacity, int).at[targets].set(jnp.arange(leads.size), mode="drop")
        rows = look_up(coarse.reshape(-1, channels), leaders // 4, compute)
        products = class_affine(rows, classes.ravel()[leaders], norm, compute) @ kernel
        sources = jnp.take_along_axis(places, first_alike, 1).reshape(batch, height, width, 2, 2)
        sources = jax.lax.optimization_barrier(sources.swapaxes(2, 3).reshape(labels.shape))
        per_noise = (norm.scale * noise_scale) @ kernel
        return look_up(products, sources, compute) + noise * look_up(per_noise, labels, compute)

    def plain() -> jax.Array:
        return class_affine(upsample(coarse) + noise * noise_scale, labels, norm, compute) @ kernel

    return jax.lax.cond(places[-1, -1] < capacity, shared, plain)
