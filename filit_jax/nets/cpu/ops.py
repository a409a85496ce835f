"""`Ops` for the CPU."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from filit_jax.nets.cpu import convolution, depthwise, products, resampling
from filit_jax.nets.ops import Ops

# A layer with fewer multiplications takes so little time that its form does not matter.
LARGE_LAYER = 7e7
# A layer that is one matrix product is bound by memory. So bfloat16 pays there as it does in a
# convolution with this many times the multiplications.
_PRODUCT_WEIGHT = 8
# With fewer channels or pixels, Winograd's transforms cost more than they save.
_WINOGRAD_CHANNELS = 32
_WINOGRAD_PIXELS = 128


@dataclasses.dataclass(frozen=True)
class CpuOps(Ops):
    """For training. Most gradients are written by hand, so forward-mode autodiff is refused.

    Features are always float32: a CPU has no bfloat16 arithmetic but for matrix products.

    Attributes:
      bfloat16_from: layers with this many multiplications or more round the inputs of their
        products to bfloat16.
      winograd_from: layers with this many or more use Winograd's form, which takes half a second a
        layer to compile.
    """

    bfloat16_from: float = math.inf
    winograd_from: float = LARGE_LAYER

    @property
    def name(self) -> str:
        return {math.inf: "float32", 0: "bfloat16"}.get(self.bfloat16_from, "mixed")

    def _product_type(self, multiplications: float) -> str:
        return "bfloat16" if multiplications >= self.bfloat16_from else "float32"

    def look_up(self, table: jax.Array, labels: jax.Array) -> jax.Array:
        return products.look_up(table, labels, len(table))

    def sum_channels(self, x: jax.Array) -> jax.Array:
        return products.sum_channels(x)

    def scale_pixels(self, x: jax.Array, gains: jax.Array) -> jax.Array:
        return x * products.repeat_channels(gains, x.shape[-1])

    def matmul(self, x: jax.Array, matrix: jax.Array) -> jax.Array:
        dtype = self._product_type(_PRODUCT_WEIGHT * x.size * matrix.shape[1])
        return products.matmul(x, matrix, dtype)

    def _convolve_densely(self, x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
        pixels = math.prod(x.shape[:-1])
        multiplications = pixels * kernel.size
        winograd = (
            len(kernel) <= 3
            and min(kernel.shape[2:]) >= _WINOGRAD_CHANNELS
            and pixels >= _WINOGRAD_PIXELS
            and multiplications >= self.winograd_from
        )
        form = convolution.Form(winograd, self._product_type(multiplications))
        return convolution.convolve(x, kernel, padding, form)

    def convolve(self, x: jax.Array, kernel: jax.Array, padding: int, stride: int = 1) -> jax.Array:
        if stride == 1:
            return self._convolve_densely(x, kernel, padding)
        # At stride 2, each 2 x 2 cell becomes one pixel of 4C channels, and the kernel likewise.
        extra = len(kernel) % 2
        rim = (padding, padding + extra)
        cells = _space_to_depth(jnp.pad(x, ((0, 0), rim, rim, (0, 0))))
        kernel = jnp.pad(kernel, ((0, extra), (0, extra), (0, 0), (0, 0)))
        size, _, channels, _ = kernel.shape
        kernel = kernel.reshape(size // 2, 2, size // 2, 2, channels, -1).swapaxes(1, 2)
        return self._convolve_densely(
            cells, kernel.reshape(size // 2, size // 2, 4 * channels, -1), 0
        )

    def convolve_transposed(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        # Each of the four pixels of an output cell sees only 2 x 2 input pixels, so one 2x2
        # convolution gives all four.
        batch, height, width, channels = x.shape
        kernel = kernel.reshape(2, 2, 2, 2, channels, -1)[:, ::-1, :, ::-1]
        kernel = kernel.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, -1)
        cells = self._convolve_densely(x, kernel, 1).reshape(batch, height + 1, width + 1, 2, 2, -1)
        pixels = cells.swapaxes(2, 3).reshape(batch, 2 * height + 2, 2 * width + 2, -1)
        return pixels[:, 1:-1, 1:-1]

    def pad(self, x: jax.Array) -> jax.Array:
        return depthwise.padded_once(x)

    def depthwise(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        return depthwise.depthwise(x, kernel)

    def box_sum(self, x: jax.Array) -> jax.Array:
        return depthwise.box_sum(x)

    def upsample(self, x: jax.Array) -> jax.Array:
        return resampling.upsample(x)

    def upsample_smoothly(self, x: jax.Array) -> jax.Array:
        return resampling.upsample_smoothly(x)

    def average_pool(self, x: jax.Array) -> jax.Array:
        return resampling.average_pool(x)

    def max_pool(self, x: jax.Array) -> jax.Array:
        return resampling.max_pool(x)

    def overlapping_max_pool(self, x: jax.Array) -> jax.Array:
        return resampling.overlapping_max_pool(x)


@dataclasses.dataclass(frozen=True)
class CpuGenerationOps(CpuOps):
    """For generation, whose bytes must not depend on the number of threads."""

    def _convolve_densely(self, x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
        if kernel.shape[-1] >= convolution.FEWEST_CHANNELS:
            return super()._convolve_densely(x, kernel, padding)
        dtype = self._product_type(_PRODUCT_WEIGHT * math.prod(x.shape[:-1]) * kernel.size)
        return convolution.by_product(x, kernel, padding, dtype)


def _space_to_depth(x: jax.Array) -> jax.Array:
    """Maps [B, 2H, 2W, C] to [B, H, W, 4C]. A last odd row or column is dropped."""
    batch, height, width, channels = x.shape
    cells = x[:, : height // 2 * 2, : width // 2 * 2]
    cells = cells.reshape(batch, height // 2, 2, width // 2, 2, channels).swapaxes(2, 3)
    return cells.reshape(batch, height // 2, width // 2, 4 * channels)
