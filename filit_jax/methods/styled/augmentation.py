"""Differentiable augmentation (Zhao et al., 2020) of what the discriminator sees.

A photo and its fake get the same change, so the perceptual loss can share their features.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

# Without a shift, the generator learns the grid of the perceptual network's strides.
_LARGEST_SHIFT = 4


class Augmentation(NamedTuple):
    """Standard normal [B, 3] changes of brightness, contrast and saturation, and a shift (y, x)."""

    jitter: jax.Array
    offset: tuple[jax.Array, ...]

    @classmethod
    def sample(cls, example_keys: jax.Array, batch_key: jax.Array) -> "Augmentation":
        """Each example has its own colours, and the batch shares the shift."""
        jitter = jax.vmap(lambda key: jax.random.normal(key, (3,)))(example_keys)
        return cls(jitter, tuple(jax.random.randint(batch_key, (2,), 0, 2 * _LARGEST_SHIFT)))

    def shift(self, x: jax.Array) -> jax.Array:
        """Moves [B, H, W, ...] by a few pixels, and fills the gap with its reflection."""
        rim = (_LARGEST_SHIFT, _LARGEST_SHIFT)
        padded = jnp.pad(x, [(0, 0), rim, rim] + [(0, 0)] * (x.ndim - 3), "reflect")
        start: list[jax.Array | int] = [0, *self.offset, *[0] * (x.ndim - 3)]
        return jax.lax.dynamic_slice(padded, start, x.shape)

    def __call__(self, images: jax.Array) -> jax.Array:
        """Changes the colours of [B, H, W, 3] in [-1, 1], and shifts them."""
        brightness, contrast, saturation = jnp.unstack(self.jitter[:, None, None, None], axis=-1)
        red, green, blue = jnp.split(images, 3, -1)
        grey = (red + green + blue) / 3
        images = grey + (images - grey) * jnp.exp(0.2 * saturation)
        return self.shift(images * jnp.exp(0.2 * contrast) + 0.15 * brightness)
