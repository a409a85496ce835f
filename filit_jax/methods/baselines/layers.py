"""The layers that the baselines have and FILIT does not."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.data.limits import MAX_CLASSES
from filit_jax.nets import initial
from filit_jax.nets.network import Mode
from filit_jax.nets.ops import Ops
from filit_jax.sheets import class_colours


def one_hot(mode: Mode, labels: jax.Array) -> jax.Array:
    """Maps [B, H, W] to [B, H, W, classes]."""
    return jax.nn.one_hot(labels, mode.num_classes, dtype=mode.ops.dtype)


def instance_norm(x: jax.Array) -> jax.Array:
    """Standardises each channel of each picture in [B, H, W, C]."""
    return jax.nn.standardize(x.astype(jnp.float32), (1, 2), epsilon=1e-5).astype(x.dtype)


def normal_vectors(keys: jax.Array, size: int) -> jax.Array:
    """Returns standard normal [B, size], each row from its own key."""
    return jax.vmap(lambda key: jax.random.normal(key, (size,)))(keys)


def with_planes(vectors: jax.Array, x: jax.Array) -> jax.Array:
    """Puts [B, K], repeated over all pixels, in front of the channels of [B, H, W, C]."""
    planes = jnp.broadcast_to(vectors[:, None, None], (*x.shape[:3], vectors.shape[-1]))
    return jnp.concatenate([planes.astype(x.dtype), x], -1)


class Layer(nn.Module):
    """A convolution with PyTorch's geometry.

    Attributes:
      kind: "plain" has stride 1, "reflect" is that with mirrored padding, "halve" has stride 2,
        and "double" is transposed, with stride 2 and padding 1. The last two take sizes 3 and 4.
    """

    features: int
    size: int
    ops: Ops
    kind: str = "plain"
    padding: int = 1
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        inputs = self.size**2 * x.shape[-1] / (4 if self.kind == "double" else 1)
        kernel = self.param("kernel", initial.normal(inputs**-0.5), shape)
        if self.kind == "reflect":
            rim = ((0, 0), (self.padding,) * 2, (self.padding,) * 2, (0, 0))
            x = self.ops.convolve(jnp.pad(x, rim, "reflect"), kernel, 0)
        elif self.kind == "double":
            kernel = jnp.pad(kernel, [(0, 4 - self.size)] * 2 + [(0, 0)] * 2)
            x = self.ops.convolve_transposed(x, kernel[::-1, ::-1])
        else:
            x = self.ops.convolve(x, kernel, self.padding, 2 if self.kind == "halve" else 1)
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return x


def coloured(labels: jax.Array) -> jax.Array:
    """Paints [B, H, W] rows as [B, H, W, 3] in [-1, 1], for systems that translate pictures."""
    return jnp.asarray(class_colours(MAX_CLASSES + 1) / 127.5 - 1, jnp.float32)[labels]
