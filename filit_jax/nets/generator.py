"""FILIT's generator (Fig. S1): CLADE's layout, with class-adaptive separable convolutions."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.nets import initial, modulation
from filit_jax.nets.layers import Conv, batch_norm, class_table, leaky_relu, per_picture, subsample
from filit_jax.nets.network import LabelToImage, Mode
from filit_jax.nets.ops import windows


class Noise(NamedTuple):
    """Standard normal values: a [B, noise_size] vector, and a [B, h, w, 1] map for each block."""

    vector: jax.Array
    maps: tuple[jax.Array, ...]


def sample_noise(
    keys: jax.Array, size: int, height: int, width: int, strides: Sequence[int]
) -> Noise:
    """Returns a vector of `size` and a map at each stride, from each image's key in `keys` [B]."""
    shapes = [(height // stride, width // stride, 1) for stride in strides]
    ends = list(itertools.accumulate([size, *(h * w for h, w, _ in shapes)]))
    # One call of the random generator, because each is slow to compile.
    values = jax.vmap(lambda key: jax.random.normal(key, (ends[-1],)))(keys)
    vector, *maps = jnp.split(values, ends[:-1], axis=1)
    return Noise(vector, tuple(m.reshape(-1, *s) for m, s in zip(maps, shapes, strict=True)))


class Stem(nn.Module):
    """A 3x3 convolution of the one-hot labels and the positions, plus a 1x1 of the noise vector."""

    features: int
    mode: Mode

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, noise: jax.Array) -> jax.Array:
        ops = self.mode.ops
        shape = (self.mode.num_classes, 9, self.features)
        table = class_table(self, "labels", initial.normal(1 / 3), shape)
        # A convolution of a one-hot map is nine look-ups, whatever the number of classes.
        padded = jnp.pad(labels, ((0, 0), (1, 1), (1, 1)), constant_values=-1)
        neighbours = jnp.stack(windows(padded))
        entries = 9 * jnp.maximum(neighbours, 0) + jnp.arange(9)[:, None, None, None]
        rows = ops.look_up(table.reshape(-1, self.features), entries)
        from_labels = functools.reduce(jnp.add, jnp.where(neighbours[..., None] >= 0, rows, 0))

        from_positions = Conv(self.features, 3, ops, name="positions")(positions)
        from_noise = Conv(self.features, 1, ops, use_bias=False, name="noise")(noise[:, None, None])
        return from_positions + from_labels.astype(from_positions.dtype) + from_noise


class _Tables(nn.Module):
    """A layer with per-class tables. Without `adaptive`, all classes share one row of each."""

    mode: Mode
    adaptive: bool

    def table(self, name: str, channels: int, start: float) -> jax.Array:
        initialiser = initial.normal(0.02, start)
        if self.adaptive:
            return class_table(self, name, initialiser, (self.mode.num_classes, channels))
        return self.param(name, initialiser, (1, channels))


class AdaptiveNorm(_Tables):
    """Holds the weights of `modulation.adaptive_norm`."""

    use_positions: bool

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array, positions: jax.Array) -> jax.Array:
        gamma = self.table("scale", x.shape[-1], start=1.0)
        beta = self.table("shift", x.shape[-1], start=0.0)
        gains = None
        if self.use_positions:
            gains = tuple(self._gain(name, positions) for name in ("scale", "shift"))
        return modulation.adaptive_norm(x, labels, gamma, beta, self.mode.ops, gains)

    def _gain(self, name: str, positions: jax.Array) -> jax.Array:
        """One plus a 1x1 convolution from 2 channels to 1, which starts as small as CLADE's."""
        weights = self.param(f"{name}_position_weights", initial.normal(0.016), (2,))
        bias = self.param(f"{name}_position_bias", nn.initializers.zeros, (1,))
        return 1 + weights[0] * positions[..., :1] + weights[1] * positions[..., 1:] + bias


class AdaptiveConvolution(_Tables):
    """Holds the tables of `modulation.adaptive_convolution`."""

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array, F: jax.Array, b: jax.Array) -> jax.Array:
        gamma = self.table("scale", x.shape[-1], start=0.15)
        # The standardised filter sums to zero, so smooth signal passes only through beta.
        # It therefore starts as a box average.
        beta = self.table("shift", x.shape[-1], start=1 / 9)
        bias = self.table("bias", x.shape[-1], start=0.0)
        return modulation.adaptive_convolution(x, labels, gamma, beta, bias, F, b, self.mode.ops)


class BasicBlock(nn.Module):
    """Fig. S3, after its batch norm. The options are those of `Generator`."""

    features: int
    mode: Mode
    adaptive_norm: bool = True
    adaptive_conv: bool = True
    norm_positions: bool = False

    def modulate(self, x: jax.Array, labels: jax.Array, positions: jax.Array) -> jax.Array:
        """All that depends on the class, from [B, H, W, C] to the same shape."""
        F = self.param("taps", initial.normal(1 / 3), (3, 3, x.shape[-1]))
        b = self.param("bias", nn.initializers.zeros, (x.shape[-1],))
        norm = AdaptiveNorm(self.mode, self.adaptive_norm, self.norm_positions, name="norm")
        convolution = AdaptiveConvolution(self.mode, self.adaptive_conv, name="conv")
        x = norm(x, labels, positions)
        x = leaky_relu(x)
        return convolution(x, labels, F, b)

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array, positions: jax.Array) -> jax.Array:
        x = self.modulate(x, labels, positions)
        return Conv(self.features, 1, self.mode.ops, name="pointwise")(x)


class ResidualBlock(nn.Module):
    """Fig. S1(b): two basic blocks and a 1x1 shortcut, with noise added to the input."""

    features: int
    mode: Mode
    basic_block: Callable[..., nn.Module]
    norm: Callable[..., nn.Module]

    @nn.compact
    def __call__(
        self, x: jax.Array, labels: jax.Array, positions: jax.Array, noise: jax.Array
    ) -> jax.Array:
        ops = self.mode.ops
        channels = x.shape[-1]
        noise_scale = self.param("noise_scale", nn.initializers.zeros, (channels,))
        x += (noise * noise_scale).astype(x.dtype)
        normalised = batch_norm(self.mode, "first_statistics")(x)

        first = self.basic_block(min(channels, self.features), name="first")
        second = self.basic_block(self.features, name="second")
        h = per_picture(first, ops, normalised, labels, positions)
        h = batch_norm(self.mode, "second_statistics")(h)
        h = per_picture(second, ops, h, labels, positions)

        if channels != self.features:
            x = per_picture(self.norm(name="shortcut_norm"), ops, normalised, labels, positions)
        return h + Conv(self.features, 1, ops, use_bias=False, name="shortcut")(x)


class Generator(LabelToImage):
    """Fig. S1(a). To try another modulation, subclass it and set `block` to your own.

    Attributes:
      widths: each residual block's output channels. The stem is as wide as the first block.
      strides: image pixels per feature pixel in each block; each is the one before or half of it.
      noise_size: the length of the noise vector.
      adaptive_norm: false for the ablation in which all classes share one normalisation.
      adaptive_conv: false for the ablation in which all classes share one filter.
      norm_positions: every adaptive norm sees the positional maps, as in CLADE. The stem always
        sees them.
    """

    widths: tuple[int, ...]
    strides: tuple[int, ...]
    noise_size: int
    adaptive_norm: bool = True
    adaptive_conv: bool = True
    norm_positions: bool = False
    mode: Mode = Mode()

    block: ClassVar[type[BasicBlock]] = BasicBlock

    @property
    def size_multiple(self) -> int:
        return self.strides[0]

    def sample_noise(self, keys: jax.Array, height: int, width: int) -> Noise:
        return sample_noise(keys, self.noise_size, height, width, self.strides)

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, noise: Noise) -> jax.Array:
        """Maps the results of `Model.inputs` to float32 [B, H, W, 3] in [-1, 1]."""
        ops = self.mode.ops
        norm = functools.partial(AdaptiveNorm, self.mode, self.adaptive_norm, self.norm_positions)
        basic_block = functools.partial(
            self.block,
            mode=self.mode,
            adaptive_norm=self.adaptive_norm,
            adaptive_conv=self.adaptive_conv,
            norm_positions=self.norm_positions,
        )
        residual_block = nn.remat(ResidualBlock) if ops.remat else ResidualBlock

        def conditions(stride: int) -> tuple[jax.Array, jax.Array]:
            return subsample(labels, stride), subsample(positions, stride)

        x = Stem(self.widths[0], self.mode, name="stem")(*conditions(self.strides[0]), noise.vector)
        for index, (features, stride) in enumerate(zip(self.widths, self.strides, strict=True)):
            if x.shape[1] * stride < labels.shape[1]:
                x = ops.upsample(x)
            block = residual_block(features, self.mode, basic_block, norm, name=f"block{index}")
            x = block(x, *conditions(stride), noise.maps[index])
        x = Conv(3, 3, ops, name="to_rgb")(leaky_relu(x))
        return jnp.tanh(x.astype(jnp.float32))
