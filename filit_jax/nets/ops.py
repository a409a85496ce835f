"""The basic operations that the networks are built from, in their plain forms.

`cpu.ops.CpuOps` has faster forms of the same operations. It replaces nothing larger than these, so
a layer that is edited or added runs as it is written, and JAX differentiates it.
"""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn


def windows(padded: jax.Array, size: int = 3) -> list[jax.Array]:
    """Returns the `size` x `size` shifted views of a padded [B, H, W, ...], in reading order."""
    height = padded.shape[1] - size + 1
    width = padded.shape[2] - size + 1
    shifts = itertools.product(range(size), repeat=2)
    return [padded[:, i : i + height, j : j + width] for i, j in shifts]


def weigh_windows(padded: jax.Array, kernel: jax.Array) -> jax.Array:
    """Sums the nine `windows` of [B, H + 2, W + 2, C], each times its weights in [3, 3, C]."""
    products = map(jnp.multiply, windows(padded), kernel.reshape(9, -1))
    return functools.reduce(jnp.add, products)


def pad(x: jax.Array, padding: int = 1) -> jax.Array:
    """Surrounds [B, H, W, C] with zeros."""
    return jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))


@dataclasses.dataclass(frozen=True)
class Ops:
    """Features are [B, H, W, C]. The attributes change speed, memory and rounding only.

    Attributes:
      dtype: of features. Weights, statistics and losses are float32 whatever it is.
      remat: recompute each block's features in the backward pass instead of keeping them.
      one_hot_tables: look rows up by a matrix product, and count classes by a sum. The other
        forms scatter each pixel, in an order that varies on a GPU, and serially on a TPU.
      micro_batch: the most pictures whose features are kept at a time, wherever no batch statistics
        are needed, or 0 for all. In the generator that takes `remat` too.
    """

    dtype: str = "float32"
    remat: bool = False
    one_hot_tables: bool = False
    micro_batch: int = 0

    @property
    def name(self) -> str:
        """The precision, for a score's protocol."""
        return self.dtype

    @property
    def precision(self) -> str | None:
        """JAX's precision for products. Without "highest", accelerators round float32 inputs."""
        return "highest" if self.dtype == "float32" else None

    def micro_batch_size(self, batch_size: int) -> int:
        """Returns the largest divisor of `batch_size` that `micro_batch` allows."""
        most = min(self.micro_batch or batch_size, batch_size)
        return max(size for size in range(1, most + 1) if batch_size % size == 0)

    def look_up(self, table: jax.Array, labels: jax.Array) -> jax.Array:
        """Gives each pixel its class's row: [N, C] and integer [...] in [0, N) to [..., C]."""
        if self.one_hot_tables:
            return self.matmul(jax.nn.one_hot(labels, len(table), dtype=self.dtype), table)
        return table.at[labels].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def look_up_by_picture(self, tables: jax.Array, labels: jax.Array) -> jax.Array:
        """The same with a table for each picture: [B, N, C] and [B, H, W] to [B, H, W, C]."""
        if self.one_hot_tables:
            return jax.vmap(self.look_up)(tables, labels)
        batch, rows, channels = tables.shape
        offsets = rows * jnp.arange(batch)[:, None, None]
        return self.look_up(tables.reshape(-1, channels), labels + offsets)

    def weigh_entries(
        self, table: jax.Array, labels: jax.Array, indices: jax.Array, weights: jax.Array
    ) -> jax.Array:
        """Gives each pixel a weighted sum of K of its class's E entries, as [B, H, W, C].

        Args:
          table: [N, E, C].
          labels: integer [B, H, W] in [0, N).
          indices, weights: both [K, B, H, W]. The indices are integers in [0, E).
        """
        num_classes, num_entries, channels = table.shape
        rows = table.reshape(-1, channels)
        if self.one_hot_tables:
            # One product serves all K entries.
            of_entries = (jax.nn.one_hot(indices, num_entries) * weights[..., None]).sum(0)
            of_rows = jax.nn.one_hot(labels, num_classes)[..., None] * of_entries[..., None, :]
            return self.matmul(of_rows.reshape(*labels.shape, -1), rows)
        vectors = [self.look_up(rows, row) for row in labels * num_entries + indices]
        return functools.reduce(jnp.add, map(jnp.multiply, vectors, weights[..., None]))

    def count(self, labels: jax.Array, num_classes: int) -> jax.Array:
        """Returns how many of the integer `labels` each class has, int32 [N]."""
        if self.one_hot_tables:
            return (labels.reshape(-1, 1) == jnp.arange(num_classes)).sum(0)
        return jnp.bincount(labels.ravel(), length=num_classes)

    def sum_channels(self, x: jax.Array) -> jax.Array:
        """Maps [..., C] to float32 [..., 1]."""
        return x.sum(-1, jnp.float32, keepdims=True)

    def scale_pixels(self, x: jax.Array, gains: jax.Array) -> jax.Array:
        """Multiplies [B, H, W, C], or [C], by [B, H, W, 1]."""
        return x * gains

    def matmul(self, x: jax.Array, matrix: jax.Array) -> jax.Array:
        """Multiplies [..., C] by [C, O], as a 1x1 convolution does."""
        rows = x.reshape(-1, x.shape[-1]).astype(self.dtype)
        product = jnp.matmul(rows, matrix.astype(self.dtype), precision=self.precision)
        return product.reshape(*x.shape[:-1], -1)

    def convolve(self, x: jax.Array, kernel: jax.Array, padding: int, stride: int = 1) -> jax.Array:
        """Correlates `x`, zero-padded on every side, with [k, k, C, O]."""
        return self._convolve(x, kernel, padding, stride=stride)

    def convolve_transposed(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """Correlates `x`, with zeros between its pixels, with [4, 4, C, O]: [B, 2H, 2W, O]."""
        return self._convolve(x, kernel, 2, dilation=2)

    def _convolve(
        self, x: jax.Array, kernel: jax.Array, padding: int, stride: int = 1, dilation: int = 1
    ) -> jax.Array:
        return jax.lax.conv_general_dilated(
            x.astype(self.dtype),
            kernel.astype(self.dtype),
            window_strides=(stride, stride),
            padding=[(padding, padding)] * 2,
            lhs_dilation=(dilation, dilation),
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            precision=self.precision,
        )

    def pad(self, x: jax.Array) -> jax.Array:
        """Surrounds `x` with one pixel of zeros, for `windows`."""
        return pad(x)

    def depthwise(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """Correlates each channel of `x`, zero-padded, with its own filter in [3, 3, C]."""
        return weigh_windows(pad(x), kernel)

    def box_sum(self, x: jax.Array) -> jax.Array:
        """Equals `depthwise` with a filter of ones."""
        return functools.reduce(jnp.add, windows(pad(x).astype(jnp.float32)))

    def upsample(self, x: jax.Array) -> jax.Array:
        """Repeats pixels: [B, H, W, C] to [B, 2H, 2W, C]."""
        batch, height, width, channels = x.shape
        repeated = jnp.broadcast_to(x[:, :, None, :, None], (batch, height, 2, width, 2, channels))
        return repeated.reshape(batch, 2 * height, 2 * width, channels)

    def upsample_smoothly(self, x: jax.Array) -> jax.Array:
        """Interpolates bilinearly, with zeros outside: [B, H, W, C] to [B, 2H, 2W, C]."""
        batch, height, width, channels = x.shape
        # How much the previous, this and the next pixel give to each of this pixel's two halves.
        shares = np.array([[1, 0], [3, 3], [0, 1]], np.float32) / 4
        pairs = itertools.product(shares, repeat=2)
        terms = (
            window[:, :, None, :, None] * np.outer(down, across)[:, None, :, None]
            for window, (down, across) in zip(windows(self.pad(x)), pairs, strict=True)
        )
        cells = functools.reduce(jnp.add, terms).astype(x.dtype)
        return cells.reshape(batch, 2 * height, 2 * width, channels)

    def average_pool(self, x: jax.Array) -> jax.Array:
        """Averages 2 x 2 cells: [B, 2H, 2W, C] to [B, H, W, C]."""
        return nn.avg_pool(x, (2, 2), (2, 2))

    def max_pool(self, x: jax.Array) -> jax.Array:
        """Takes the largest of each 2 x 2 cell. Values that tie share the gradient."""
        batch, height, width, channels = x.shape
        return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))

    def overlapping_max_pool(self, x: jax.Array) -> jax.Array:
        """Takes the largest of each 3 x 3 window at stride 2, of `x` >= 0 padded with zeros."""
        return jnp.stack([window[:, ::2, ::2] for window in windows(pad(x))]).max(0)
