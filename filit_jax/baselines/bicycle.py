"""The networks of BicycleGAN (Zhu et al., 2017), on which LifelongGAN is built."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.baselines.layers import (
    Layer,
    Mode,
    coloured,
    instance_norm,
    normal_vectors,
    with_planes,
)
from filit_jax.baselines.patchgan import PatchGAN, Verdict, at_two_scales
from filit_jax.nets.compute import Compute
from filit_jax.nets.convolution import Conv, leaky_relu
from filit_jax.nets.resampling import average_pool

CODE_SIZE = 8


class Translator(nn.Module):
    """A U-Net of `depth` halvings, with the code beside the input of each."""

    width: int
    depth: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, code: jax.Array) -> jax.Array:
        """Maps [B, H, W, 3] and [B, 8] to float32 [B, H, W, 3] in [-1, 1]."""
        skips: list[jax.Array] = []
        for n in range(self.depth):
            layer = Layer(self.width * min(2**n, 8), 4, self.compute, "halve", name=f"down{n}")
            x = layer(with_planes(code, leaky_relu(x) if n else x))
            skips.append(x := instance_norm(x) if 0 < n < self.depth - 1 else x)
        for n, skip in reversed(list(enumerate(skips[:-1]))):
            x = Layer(skip.shape[-1], 4, self.compute, "double", name=f"up{n}")(nn.relu(x))
            x = jnp.concatenate([instance_norm(x), skip], -1)
        x = Layer(3, 4, self.compute, "double", name="to_rgb")(nn.relu(x))
        return jnp.tanh(x.astype(jnp.float32))


class Encoder(nn.Module):
    """Maps [B, H, W, 3] to the float32 [B, 8] mean and log-variance of its code."""

    width: int
    blocks: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        x = Layer(self.width, 4, self.compute, "halve")(x)
        for n in range(self.blocks):
            features = self.width * min(n + 2, 4)
            h = Conv(x.shape[-1], 3, self.compute)(leaky_relu(instance_norm(x)))
            h = Conv(features, 3, self.compute, "down")(leaky_relu(instance_norm(h)))
            x = h + Conv(features, 1, self.compute)(average_pool(x))
        pooled = leaky_relu(x).mean((1, 2), keepdims=True)
        moments = Conv(2 * CODE_SIZE, 1, self.compute)(pooled)[:, 0, 0]
        return jnp.split(moments.astype(jnp.float32), 2, -1)


class BicycleGenerator(nn.Module):
    """Draws a coloured label map with a random code. It also holds the encoder's weights."""

    system: Any
    mode: Mode

    def setup(self) -> None:
        self.translator, self.encoder = self.system.networks(self.mode.compute)

    def __call__(self, labels: jax.Array, positions: jax.Array, keys: jax.Array) -> jax.Array:
        picture = self.translator(coloured(labels), normal_vectors(keys, CODE_SIZE))
        if self.is_initializing():
            self.encoder(picture)
        return picture


class BicycleDiscriminators(nn.Module):
    """A two-scale PatchGAN for each branch. They see no labels."""

    system: Any
    mode: Mode

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> list[Verdict]:
        """Judges [B, H, W, 3] with both, or each branch's own of [2, B, H, W, 3]."""
        width, shared = self.system.width, (self.system.halvings, False, self.mode.compute)
        return [
            at_two_scales(PatchGAN(width, *shared), PatchGAN(-(-width // 2), *shared), own, None)
            for own in (images if images.ndim == 5 else (images, images))
        ]
