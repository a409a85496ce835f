"""Leaving pixels out of a task's losses, and holding them to what they were."""

import jax
import jax.numpy as jnp


def mask_weights(
    mask: jax.Array, axis_name: str | None = None, whole: jax.Array | None = None
) -> jax.Array:
    """Returns [B, H, W] weights that turn a mean over all pixels into one over bool `mask`.

    If `mask` is a micro-batch's, `whole` is that of the device's whole batch.
    """
    share = (mask if whole is None else whole).mean(dtype=jnp.float32)
    if axis_name:
        share = jax.lax.pmean(share, axis_name)
    return mask / jnp.where(share > 0, share, 1)


def anchor_loss(images: jax.Array, before: jax.Array, counted: jax.Array) -> jax.Array:
    """The L1 distance of [B, H, W, 3] images from those `before` the task, outside `counted`.

    A row also shapes its neighbours' pixels. Left free, it would use them to improve the base's
    drawing of those, and leave a halo.
    """
    return (~counted[..., None] * jnp.abs(images - before)).mean()
