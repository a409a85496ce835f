"""The U-Net discriminator of OASIS (Sushko et al., 2021): each pixel gets a class, or "fake"."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.layers import Conv, leaky_relu
from filit_jax.nets.network import Mode, Network
from filit_jax.nets.ops import Ops


class DownBlock(nn.Module):
    """A residual block that halves the size. The first one sees pixels, so it has no activation."""

    features: int
    first: bool
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = Conv(self.features, 3, self.ops, name="first")(x if self.first else leaky_relu(x))
        h = Conv(self.features, 3, self.ops, "down", name="second")(leaky_relu(h))
        # A 1x1 convolution commutes with resampling, so it runs at the smaller size.
        x = self.ops.average_pool(x)
        if x.shape[-1] != self.features:
            x = Conv(self.features, 1, self.ops, name="shortcut")(x)
        return x + h


class UpBlock(nn.Module):
    """A residual block that doubles the size."""

    features: int
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = Conv(self.features, 3, self.ops, "up", name="first")(leaky_relu(x))
        h = Conv(self.features, 3, self.ops, name="second")(leaky_relu(h))
        if x.shape[-1] != self.features:
            x = Conv(self.features, 1, self.ops, name="shortcut")(x)
        return self.ops.upsample(x) + h


class Encoder(nn.Module):
    """Maps images to features at each halved size."""

    widths: tuple[int, ...]
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        block = nn.remat(DownBlock) if self.ops.remat else DownBlock
        levels = []
        for index, features in enumerate(self.widths):
            x = block(features, index == 0, self.ops, name=f"block{index}")(x)
            levels.append(x)
        return levels


class Decoder(nn.Module):
    """Maps the encoder's features back to the image's size."""

    widths: tuple[int, ...]
    ops: Ops

    @nn.compact
    def __call__(self, levels: list[jax.Array]) -> jax.Array:
        block = nn.remat(UpBlock) if self.ops.remat else UpBlock
        x = levels[-1]
        for index, features in enumerate(self.widths):
            if index:
                x = jnp.concatenate([levels[-1 - index], x], axis=-1)
            x = block(features, self.ops, name=f"block{index}")(x)
        return x


class Head(nn.Module):
    """A 1x1 convolution whose weights have the output channel as axis 0, like the class tables."""

    channels: int
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        start = initial.normal(x.shape[-1] ** -0.5)
        weights = self.param("weights", start, (self.channels, x.shape[-1]))
        logits = jnp.matmul(
            x,
            weights.T.astype(x.dtype),
            precision=self.ops.precision,
            preferred_element_type=jnp.float32,
        )
        return logits + self.param("bias", nn.initializers.zeros, (self.channels,))


class Discriminator(Network):
    """Fig. S2. Its "params" are expected to have passed `normalise_spectrally`.

    Attributes:
      widths: the channels of each encoder block, which the decoder mirrors.
      final_width: those of the decoder's last block.
    """

    widths: tuple[int, ...]
    final_width: int
    mode: Mode = Mode()

    def is_spectral(self, layer: str) -> bool:
        return True

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array | None = None) -> jax.Array:
        """Maps [B, H, W, 3] in [-1, 1] to float32 logits [B, H, W, 1 + N]; channel 0 is "fake".

        Unlike a conditional discriminator, it does not look at the `labels`.
        """
        ops = self.mode.ops
        levels = Encoder(self.widths, ops, name="encoder")(images.astype(ops.dtype))
        decoder_widths = (*self.widths[-2::-1], self.final_width)
        features = Decoder(decoder_widths, ops, name="decoder")(levels)
        return Head(1 + self.mode.num_classes, ops, name="head")(features)
