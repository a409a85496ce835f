"""Dense convolutions, with 2x resampling folded into their kernels."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.compute import Compute
from filit_jax.nets.cpu_convolution import cpu_convolution, plain_convolution, product_convolution
from filit_jax.nets.modulation import SLOPE

# Row i says which of three taps reach position i of four, when two neighbouring windows are summed.
_SPREAD = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]], np.float32)


def leaky_relu(x: jax.Array) -> jax.Array:
    """The activation of both networks."""
    return nn.leaky_relu(x, SLOPE)


def convolve(x: jax.Array, kernel: jax.Array, padding: int, compute: Compute) -> jax.Array:
    """Correlates [B, H, W, C], zero-padded on every side, with [k, k, C, O] at stride 1."""
    kernel = kernel.astype(x.dtype)
    if kernel.shape[0] == 1:
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:-1], -1)
    if compute.product_convolutions:
        return product_convolution(x, kernel, padding)
    return (cpu_convolution if compute.own_convolutions else plain_convolution)(x, kernel, padding)


def _spread(kernel: jax.Array) -> jax.Array:
    return jnp.einsum("ai,bj,ijco->abco", _SPREAD, _SPREAD, kernel, precision="highest")


def convolve_halving(x: jax.Array, kernel: jax.Array, padding: int, compute: Compute) -> jax.Array:
    """Correlates [B, H, W, C] with [4, 4, C, O] at stride 2, as a 2x2 over 2 x 2 cells."""
    cells = jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    batch, height, width, channels = cells.shape
    height, width = height // 2, width // 2
    cells = cells[:, : 2 * height, : 2 * width].reshape(batch, height, 2, width, 2, channels)
    cells = cells.swapaxes(2, 3).reshape(batch, height, width, 4 * channels)
    folded = kernel.reshape(2, 2, 2, 2, channels, -1).swapaxes(1, 2)
    return convolve(cells, folded.reshape(2, 2, 4 * channels, -1), 0, compute)


def convolve_doubling(x: jax.Array, kernel: jax.Array, compute: Compute) -> jax.Array:
    """Correlates [B, H, W, C], with zeros between its pixels, with [4, 4, C, O]: [B, 2H, 2W, O].

    Each of the four positions in an output cell sees only 2 x 2 input pixels, so one 2x2
    convolution gives all four.
    """
    batch, height, width, channels = x.shape
    folded = kernel.reshape(2, 2, 2, 2, channels, -1)[:, ::-1, :, ::-1]
    folded = folded.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, -1)
    cells = convolve(x, folded, 1, compute).reshape(batch, height + 1, width + 1, 2, 2, -1)
    return cells.swapaxes(2, 3).reshape(batch, 2 * height + 2, 2 * width + 2, -1)[:, 1:-1, 1:-1]


def convolve_then_pool(x: jax.Array, kernel: jax.Array, compute: Compute) -> jax.Array:
    """A 3x3 convolution and a 2 x 2 average pool as one 4x4, in 4/9 of the operations."""
    return convolve_halving(x, _spread(kernel) / 4, 1, compute)


def upsample_then_convolve(x: jax.Array, kernel: jax.Array, compute: Compute) -> jax.Array:
    """Nearest upsampling and a 3x3 convolution as one 4x4, in 4/9 of the operations."""
    return convolve_doubling(x, _spread(kernel), compute)


class Conv(nn.Module):
    """A convolution with "same" zero padding, from [B, H, W, C] to `features` channels.

    Attributes:
      resample: "down" pools after a 3x3 convolution, and "up" upsamples before it.
    """

    features: int
    size: int
    compute: Compute
    resample: str | None = None
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", initial.normal((self.size**2 * x.shape[-1]) ** -0.5), shape)
        x = x.astype(self.compute.dtype)
        if self.resample == "down":
            x = convolve_then_pool(x, kernel, self.compute)
        elif self.resample == "up":
            x = upsample_then_convolve(x, kernel, self.compute)
        else:
            x = convolve(x, kernel, self.size // 2, self.compute)
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return x
