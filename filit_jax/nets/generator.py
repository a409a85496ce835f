"""FILIT's generator: CLADE's layout, with class-adaptive depthwise separable convolutions."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.compute import Compute
from filit_jax.nets.convolution import Conv, leaky_relu
from filit_jax.nets.modulation import Filter, Norm, class_affine, look_up, modulate, standardise
from filit_jax.nets.resampling import upsample
from filit_jax.nets.shared_shortcut import FEWEST_PRODUCTS, shared_shortcut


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


def class_table(
    module: nn.Module, name: str, initialiser: Callable, shape: tuple[int, ...]
) -> jax.Array:
    """Returns a table of `module`'s in "modulation", with the class as axis 0."""
    variable = module.variable(
        "modulation", name, lambda: initialiser(module.make_rng("params"), shape)
    )
    return jnp.asarray(variable.value)


class Stem(nn.Module):
    """A 3x3 convolution of the one-hot labels and the positions, plus a 1x1 of the noise vector."""

    features: int
    rows: int
    compute: Compute

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, noise: jax.Array) -> jax.Array:
        _, height, width = labels.shape
        table = class_table(self, "labels", initial.normal(1 / 3), (self.rows, 9, self.features))
        # A convolution of a one-hot map is nine look-ups, whatever the number of classes.
        padded = jnp.pad(labels, ((0, 0), (1, 1), (1, 1)), constant_values=-1)
        shifts = itertools.product(range(3), repeat=2)
        around = jnp.stack([padded[:, i : i + height, j : j + width] for i, j in shifts])
        entries = 9 * jnp.maximum(around, 0) + jnp.arange(9)[:, None, None, None]
        rows = look_up(table.reshape(-1, self.features), entries, self.compute)
        x = Conv(self.features, 3, self.compute, name="positions")(positions)
        x += functools.reduce(jnp.add, jnp.where(around[..., None] >= 0, rows, 0)).astype(x.dtype)
        mix = Conv(self.features, 1, self.compute, use_bias=False, name="noise")
        return x + mix(noise[:, None, None])


class Tables(nn.Module):
    """Per-class tables [rows, channels], by name and the value that their entries start near.

    Attributes:
      adaptive: if false, each table is one row that all classes share, and so a shared weight.
    """

    rows: int
    adaptive: bool

    @nn.compact
    def __call__(self, channels: int, **starts: float) -> list[jax.Array]:
        initialisers = {name: initial.normal(0.02, start) for name, start in starts.items()}
        if self.adaptive:
            return [
                class_table(self, *item, (self.rows, channels)) for item in initialisers.items()
            ]
        return [self.param(*item, (1, channels)) for item in initialisers.items()]


def _norm(rows: int, layout: GeneratorLayout, channels: int, name: str) -> Norm:
    return Norm(*Tables(rows, layout.adaptive_norm, name=name)(channels, scale=1.0, shift=0.0))


class BasicBlock(nn.Module):
    """Fig. S3 after its batch norm: class affine, leaky ReLU, class depthwise, shared 1x1."""

    features: int
    rows: int
    layout: GeneratorLayout
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array) -> jax.Array:
        channels = x.shape[-1]
        taps = self.param("taps", initial.normal(1 / 3), (3, 3, channels))
        shared_bias = self.param("bias", nn.initializers.zeros, (channels,))
        # The taps sum to zero, so all smooth signal passes through the shift: it starts as a mean.
        tables = Tables(self.rows, self.layout.adaptive_conv, name="conv")
        scale, shift, bias = tables(channels, scale=0.15, shift=1 / 9, bias=0.0)
        conv = Filter(scale, shift, bias + shared_bias, standardise(taps))
        x = modulate(x, labels, _norm(self.rows, self.layout, channels, "norm"), conv, self.compute)
        return Conv(self.features, 1, self.compute, name="pointwise")(x)


class ResidualBlock(nn.Module):
    """Two basic blocks and a 1x1 shortcut, with noise added to the input."""

    features: int
    rows: int
    layout: GeneratorLayout
    compute: Compute
    live_statistics: bool
    axis_name: str | None

    def normaliser(self, name: str) -> nn.Module:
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
        )

    @nn.compact
    def __call__(self, given: jax.Array, labels: jax.Array, noise: jax.Array) -> jax.Array:
        channels, grows = given.shape[-1], given.shape[1] < labels.shape[1]
        noise_scale = self.param("noise_scale", nn.initializers.zeros, (channels,))
        x = (upsample(given) if grows else given) + (noise * noise_scale).astype(given.dtype)
        normalise = self.normaliser("first_statistics")
        normalised, shared = normalise(x), (self.rows, self.layout, self.compute)
        h = BasicBlock(min(channels, self.features), *shared, name="first")(normalised, labels)
        h = self.normaliser("second_statistics")(h)
        h = BasicBlock(self.features, *shared, name="second")(h, labels)
        if channels != self.features:
            norm = _norm(self.rows, self.layout, channels, "shortcut_norm")
            if (
                grows
                and self.compute.shared_shortcuts
                and x.size * self.features >= FEWEST_PRODUCTS
            ):
                kernel = jnp.asarray(self.variables["params"]["shortcut"]["kernel"])[0, 0]
                quiet, loud = normalise(jnp.stack([0 * noise_scale, noise_scale]))
                return h + shared_shortcut(
                    normalise(given), noise, loud - quiet, labels, norm, kernel, self.compute
                )
            x = class_affine(normalised, labels, norm, self.compute)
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


def initial_generator(random: np.random.Generator, layout: GeneratorLayout, rows: int) -> dict:
    """Returns fresh "params", "modulation" and "batch_stats" (mean 0, variance 1), in NumPy."""
    size = layout.strides[0]

    def init(key: jax.Array) -> Any:
        labels, positions = jnp.zeros((1, size, size), jnp.int32), jnp.zeros((1, size, size, 2))
        noise = draw_noise(key[None], layout, size, size)
        return Generator(layout, rows, Compute()).init(key, labels, positions, noise)

    return initial.draw(init, random)
