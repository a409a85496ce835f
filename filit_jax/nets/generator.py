"""FILIT's generator: CLADE's layout, with class-adaptive depthwise separable convolutions."""

import dataclasses
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.nets.compute import Compute
from filit_jax.nets.convolution import Conv, leaky_relu, upsample
from filit_jax.nets.modulation import ClassAffine, ClassDepthwise, look_up


@dataclasses.dataclass(frozen=True)
class GeneratorLayout:
    """The generator's sizes.

    Attributes:
      widths: each residual block's output channels. The stem is as wide as the first block.
      strides: picture pixels per feature pixel in each block; each is the last one or half of it.
      noise_size: the length of the noise vector.
      adaptive_norm: false for the ablation in which all classes share one normalisation.
      adaptive_conv: false for the ablation in which all classes share one filter.
    """

    widths: tuple[int, ...]
    strides: tuple[int, ...]
    noise_size: int
    adaptive_norm: bool = True
    adaptive_conv: bool = True


class Noise(NamedTuple):
    """Standard normal values: a [B, noise_size] vector, and a [B, h, w, 1] map for each block."""

    vector: jax.Array
    maps: tuple[jax.Array, ...]


def draw_noise(keys: jax.Array, layout: GeneratorLayout, height: int, width: int) -> Noise:
    """Draws each picture's noise from its own key in `keys` [B]."""
    shapes = [(height // stride, width // stride, 1) for stride in layout.strides]
    ends = list(itertools.accumulate([layout.noise_size, *(h * w for h, w, _ in shapes)]))
    # One draw, since each call of the random generator is slow to compile.
    values = jax.vmap(lambda key: jax.random.normal(key, (ends[-1],)))(keys)
    vector, *maps = jnp.split(jax.lax.optimization_barrier(values), ends[:-1], axis=1)
    return Noise(vector, tuple(m.reshape(-1, *s) for m, s in zip(maps, shapes, strict=True)))


def subsample(x: jax.Array, stride: int) -> jax.Array:
    """Keeps the pixel at the centre of each `stride` x `stride` cell of [B, H, W, ...]."""
    start = [0, stride // 2, stride // 2] + [0] * (x.ndim - 3)
    return jax.lax.slice(x, start, x.shape, [1, stride, stride] + [1] * (x.ndim - 3))


class Stem(nn.Module):
    """A 3x3 convolution of the one-hot labels and the positions, plus a 1x1 of the noise vector."""

    features: int
    rows: int
    compute: Compute

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, noise: jax.Array) -> jax.Array:
        _, height, width = labels.shape
        shape = (self.rows, 9, self.features)
        table = self.variable(
            "modulation", "labels", lambda: jax.random.normal(self.make_rng("params"), shape) / 3
        )
        # A convolution of a one-hot map is nine look-ups, whatever the number of classes.
        padded = jnp.pad(labels, ((0, 0), (1, 1), (1, 1)))
        inside = np.pad(np.ones((height, width, 1), np.float32), ((1, 1), (1, 1), (0, 0)))
        x = Conv(self.features, 3, self.compute, name="positions")(positions)
        for tap, (i, j) in enumerate(itertools.product(range(3), repeat=2)):
            rows = look_up(
                jnp.asarray(table.value)[:, tap], padded[:, i : i + height, j : j + width]
            )
            x += (rows * inside[i : i + height, j : j + width]).astype(x.dtype)
        mix = Conv(self.features, 1, self.compute, use_bias=False, name="noise")
        return x + mix(noise[:, None, None])


class BasicBlock(nn.Module):
    """Fig. S3 after its batch norm: class affine, leaky ReLU, class depthwise, shared 1x1."""

    features: int
    rows: int
    layout: GeneratorLayout
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array) -> jax.Array:
        x = ClassAffine(self.rows, self.layout.adaptive_norm, self.compute, name="norm")(x, labels)
        conv = ClassDepthwise(self.rows, self.layout.adaptive_conv, self.compute, name="depthwise")
        return Conv(self.features, 1, self.compute, name="pointwise")(conv(leaky_relu(x), labels))


class ResidualBlock(nn.Module):
    """Two basic blocks and a 1x1 shortcut, with noise added to the input."""

    features: int
    rows: int
    layout: GeneratorLayout
    compute: Compute
    live_statistics: bool
    axis_name: str | None

    def normalise(self, x: jax.Array, name: str) -> jax.Array:
        # Momentum 0 stores the batch's own statistics. Training averages them afresh for the
        # weights that it saves, so no running average is needed.
        return nn.BatchNorm(
            use_running_average=not self.live_statistics,
            momentum=0.0,
            use_bias=False,
            use_scale=False,
            axis_name=self.axis_name,
            dtype=self.compute.dtype,
            name=name,
        )(x)

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array, noise: jax.Array) -> jax.Array:
        channels = x.shape[-1]
        if x.shape[1] < labels.shape[1]:
            x = upsample(x)
        x += (noise * self.param("noise_scale", nn.initializers.zeros, (channels,))).astype(x.dtype)
        normalised = self.normalise(x, "first_statistics")
        shared = (self.rows, self.layout, self.compute)
        h = BasicBlock(min(channels, self.features), *shared, name="first")(normalised, labels)
        h = self.normalise(h, "second_statistics")
        h = BasicBlock(self.features, *shared, name="second")(h, labels)
        if channels != self.features:
            affine = ClassAffine(
                self.rows, self.layout.adaptive_norm, self.compute, name="shortcut_norm"
            )
            x = affine(normalised, labels)
        return h + Conv(self.features, 1, self.compute, use_bias=False, name="shortcut")(x)


class Generator(nn.Module):
    """Draws pictures from label maps.

    Its variables are "params" (shared by all classes), "modulation" (every leaf has the class as
    axis 0) and "batch_stats".

    Attributes:
      rows: the number of classes, "unlabelled" included.
      live_statistics: normalise by the batch, over all devices on `axis_name`, and write its
        statistics to "batch_stats". Otherwise the stored ones are used.
    """

    layout: GeneratorLayout
    rows: int
    compute: Compute
    live_statistics: bool = False
    axis_name: str | None = None

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, noise: Noise) -> jax.Array:
        """Maps int32 [B, H, W] rows and [B, H, W, 2] positions to float32 [B, H, W, 3] in [-1, 1].

        H and W are multiples of the first stride. Rows are not checked: see `Model.generate`.
        """
        widths, strides = self.layout.widths, self.layout.strides
        x = Stem(widths[0], self.rows, self.compute, name="stem")(
            subsample(labels, strides[0]), subsample(positions, strides[0]), noise.vector
        )
        block = nn.remat(ResidualBlock) if self.compute.remat else ResidualBlock
        shared = (self.rows, self.layout, self.compute, self.live_statistics, self.axis_name)
        for index, (features, stride) in enumerate(zip(widths, strides, strict=True)):
            x = block(features, *shared, name=f"block{index}")(
                x, subsample(labels, stride), noise.maps[index]
            )
        return jnp.tanh(Conv(3, 3, self.compute, name="to_rgb")(leaky_relu(x)).astype(jnp.float32))


def initial_generator(key: jax.Array, layout: GeneratorLayout, rows: int) -> dict:
    """Returns fresh "params", "modulation" and "batch_stats"."""
    size = layout.strides[0]
    labels, positions = jnp.zeros((1, size, size), jnp.int32), jnp.zeros((1, size, size, 2))
    noise = draw_noise(key[None], layout, size, size)
    return dict(
        Generator(layout, rows, Compute(cpu_forms=False)).init(key, labels, positions, noise)
    )
