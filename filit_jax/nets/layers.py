"""Layers that several networks share."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.network import Mode
from filit_jax.nets.ops import Ops

# Two neighbouring 3-wide windows cover four pixels. Row i marks the weights that reach pixel i.
_TWO_WINDOWS = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 1]], np.float32)


def leaky_relu(x: jax.Array) -> jax.Array:
    """With the slope of CLADE and OASIS."""
    return nn.leaky_relu(x, 0.2)


def subsample(x: jax.Array, stride: int) -> jax.Array:
    """Keeps the pixel at the centre of each `stride` x `stride` cell of [B, H, W, ...]."""
    start = [0, stride // 2, stride // 2] + [0] * (x.ndim - 3)
    return jax.lax.slice(x, start, x.shape, [1, stride, stride] + [1] * (x.ndim - 3))


def per_picture(layer: nn.Module, ops: Ops, *inputs: jax.Array) -> jax.Array:
    """Returns `layer(*inputs)`, for a layer that treats each picture on its own.

    With `ops.remat` and `ops.micro_batch`, it runs on a few pictures at a time, forwards and
    backwards, and keeps none of its inner features.
    """
    batch_size = len(inputs[0])
    size = ops.micro_batch_size(batch_size)
    if not ops.remat or size == batch_size or layer.is_initializing():
        return layer(*inputs)
    module, variables = layer.unbind()
    micro_batches = [x.reshape(-1, size, *x.shape[1:]) for x in inputs]
    apply = jax.checkpoint(lambda parts: module.apply(variables, *parts))
    outputs = jax.lax.map(apply, micro_batches)
    return outputs.reshape(batch_size, *outputs.shape[2:])


def resize(x: jax.Array, factor: float) -> jax.Array:
    """Resizes [B, H, W, C] bicubically, with antialiasing."""
    batch, height, width, channels = x.shape
    shape = (batch, int(height * factor), int(width * factor), channels)
    return jax.image.resize(x, shape, "cubic")


def class_table(
    module: nn.Module, name: str, initialiser: Callable, shape: tuple[int, ...]
) -> jax.Array:
    """Like `module.param`, for a table in "modulation". Axis 0 of `shape` is the class."""
    variable = module.variable(
        "modulation", name, lambda: initialiser(module.make_rng("params"), shape)
    )
    return jnp.asarray(variable.value)


def batch_norm(mode: Mode, name: str, affine: bool = False) -> nn.Module:
    """Returns a batch norm that is synchronised over the devices.

    In training it stores the last batch's statistics, and no running average. Those of a saved
    model are measured afterwards, for its own weights.
    """
    return nn.BatchNorm(
        use_running_average=not mode.train,
        momentum=0.0,
        use_bias=affine,
        use_scale=affine,
        scale_init=initial.normal(0.02, 1.0),
        axis_name=mode.axis_name,
        dtype=mode.ops.dtype,
        name=name,
    )


class Conv(nn.Module):
    """A convolution with "same" zero padding, from [B, H, W, C] to `features` channels.

    Attributes:
      resample: "down" averages 2 x 2 cells after a 3x3 convolution, and "up" repeats pixels before
        it. Either is folded into one 4x4 kernel, which takes 4/9 of the operations.
    """

    features: int
    size: int
    ops: Ops
    resample: str | None = None
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", initial.normal((self.size**2 * x.shape[-1]) ** -0.5), shape)
        if self.size == 1:
            x = self.ops.matmul(x, kernel[0, 0])
        elif self.resample == "down":
            x = self.ops.convolve(x, _fold_resampling(kernel) / 4, padding=1, stride=2)
        elif self.resample == "up":
            x = self.ops.convolve_transposed(x, _fold_resampling(kernel))
        else:
            x = self.ops.convolve(x, kernel, padding=self.size // 2)
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return x


def _fold_resampling(kernel: jax.Array) -> jax.Array:
    return jnp.einsum("ai,bj,ijco->abco", _TWO_WINDOWS, _TWO_WINDOWS, kernel, precision="highest")
