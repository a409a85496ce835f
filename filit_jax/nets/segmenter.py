"""A small U-Net that labels pixels, for scores. It shares no weights with any generator."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.nets.layers import Conv
from filit_jax.nets.ops import Ops


class UNet(nn.Module):
    """`width` channels at full size, and as many more at each of `halvings` smaller sizes."""

    width: int
    halvings: int
    classes: int
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [B, H, W, 3] in [-1, 1] to float32 logits [B, H, W, classes]."""

        def unit(x: jax.Array, level: int, resample: str | None = None) -> jax.Array:
            x = Conv((level + 1) * self.width, 3, self.ops, resample)(x)
            # Over one pixel's channels, so that whole pictures are treated as crops were.
            return nn.relu(nn.LayerNorm(use_scale=False, dtype=x.dtype)(x))

        levels = [unit(x, 0)]
        for level in range(1, self.halvings + 1):
            x = unit(levels[-1], level, "down")
            levels.append(x + unit(x, level))
        x = levels.pop()
        for level, skip in reversed(list(enumerate(levels))):
            x = unit(skip + self.ops.upsample(Conv(skip.shape[-1], 1, self.ops)(x)), level)
        return Conv(self.classes, 1, self.ops)(x).astype(jnp.float32)
