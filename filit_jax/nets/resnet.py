"""ResNet-18 (He et al., 2016) up to its third stage, with its batch norms folded in."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.ops import Ops

WIDTHS = (64, 64, 128, 256)
# ImageNet's mean and deviation, for images in [-1, 1].
_MEAN = (-0.03, -0.088, -0.188)
_DEVIATION = (0.458, 0.448, 0.45)


class _Unit(nn.Module):
    features: int
    size: int
    stride: int
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", initial.normal((self.size**2 * x.shape[-1]) ** -0.5), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        if self.size == 1:
            x = self.ops.matmul(x[:, :: self.stride, :: self.stride], kernel[0, 0])
        else:
            x = self.ops.convolve(x, kernel, self.size // 2, self.stride)
        return x + bias.astype(x.dtype)


class ResNet18(nn.Module):
    """Its layers have torchvision's names."""

    levels: int
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, images: jax.Array) -> list[jax.Array]:
        """Maps [B, H, W, 3] in [-1, 1] to the stem's and stages' outputs, at strides 2 to 16."""
        unit = functools.partial(_Unit, ops=self.ops)
        x = (images - jnp.array(_MEAN)) / jnp.array(_DEVIATION)
        features = [nn.relu(unit(64, 7, 2, name="conv1")(x))]
        x = self.ops.overlapping_max_pool(features[0])
        for stage, width in enumerate(WIDTHS[1 : self.levels], 1):
            for block in range(2):
                name = f"layer{stage}.{block}."
                stride = 2 if stage > 1 and block == 0 else 1
                h = nn.relu(unit(width, 3, stride, name=name + "conv1")(x))
                h = unit(width, 3, 1, name=name + "conv2")(h)
                if stride == 2:
                    x = unit(width, 1, 2, name=name + "downsample.0")(x)
                x = nn.relu(x + h)
            features.append(x)
        return features
