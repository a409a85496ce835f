"""Class-adaptive normalisation and convolution (FILIT's supplement, Eq. 1 and Fig. S3)."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.nets.compute import Compute


def look_up(table: jax.Array, labels: jax.Array) -> jax.Array:
    """Gives each pixel its class's row: [N, C] and [B, H, W] in [0, N) -> [B, H, W, C]."""
    return table.at[labels].get(mode="promise_in_bounds")


def standardise(taps: jax.Array) -> jax.Array:
    """Brings each channel of a [3, 3, C] filter to mean 0 and sample deviation 1."""
    centred = taps - taps.mean((0, 1))
    # The epsilon keeps the value and the gradient finite for a constant filter.
    return centred * jax.lax.rsqrt(jnp.square(centred).sum((0, 1)) / 8 + 1e-8)


def depthwise(x: jax.Array, taps: jax.Array, compute: Compute) -> jax.Array:
    """Correlates each channel of [B, H, W, C] with its own [3, 3] filter, zero-padded."""
    _, height, width, channels = x.shape
    if not compute.cpu_forms:
        return jax.lax.conv_general_dilated(
            x, taps[:, :, None], (1, 1), "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=channels,
        )  # fmt: skip
    padded = jax.lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))
    return sum(
        padded[:, i : i + height, j : j + width] * taps[i, j] for i in range(3) for j in range(3)
    )


class ClassTables(nn.Module):
    """A module that owns per-class rows, in the "modulation" collection.

    Attributes:
      rows: the number of classes.
      adaptive: if false, all classes share one row, which is then a shared weight.
    """

    rows: int
    adaptive: bool
    compute: Compute

    def per_pixel(self, name: str, start: float, labels: jax.Array, channels: int) -> jax.Array:
        """Declares a table whose rows begin near `start`, and looks it up at `labels`."""

        def initial(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            return start + 0.02 * jax.random.normal(key, shape)

        if not self.adaptive:
            return self.param(name, initial, (channels,)).astype(self.compute.dtype)
        table = self.variable(
            "modulation", name, lambda: initial(self.make_rng("params"), (self.rows, channels))
        )
        return look_up(jnp.asarray(table.value), labels).astype(self.compute.dtype)


class ClassAffine(ClassTables):
    """Scales and shifts normalised features [B, H, W, C] by each pixel's class."""

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array) -> jax.Array:
        scale = self.per_pixel("scale", 1.0, labels, x.shape[-1])
        return scale * x + self.per_pixel("shift", 0.0, labels, x.shape[-1])


class ClassDepthwise(ClassTables):
    """Filters [B, H, W, C] with `scale[y] * K + shift[y]`, y being the output pixel's class.

    That filter is linear in its two rows, so the result is `scale[y] * (x * K)` plus `shift[y]`
    times the 3x3 box sum of x, and no per-pixel filter is ever built.
    """

    @nn.compact
    def __call__(self, x: jax.Array, labels: jax.Array) -> jax.Array:
        channels = x.shape[-1]
        taps = self.param("taps", nn.initializers.normal(1 / 3), (3, 3, channels))
        shared_bias = self.param("shared_bias", nn.initializers.zeros, (channels,))
        # K sums to zero, so all smooth signal passes through the shift: it starts as an average.
        scale = self.per_pixel("scale", 0.15, labels, channels)
        shift = self.per_pixel("shift", 1 / 9, labels, channels)
        bias = self.per_pixel("bias", 0.0, labels, channels) + shared_bias.astype(x.dtype)
        taps = standardise(taps).astype(x.dtype)
        return (
            scale * depthwise(x, taps, self.compute)
            + shift * depthwise(x, jnp.ones_like(taps), self.compute)
            + bias
        )
