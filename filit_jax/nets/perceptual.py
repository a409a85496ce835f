"""The networks whose features the perceptual loss and the choice of donors compare."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.nets.compute import Compute
from filit_jax.nets.convolution import Conv
from filit_jax.nets.resampling import average_pool, max_pool

VGG_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
VGG_WIDTHS = (64, 128, 256, 512, 512)


class VGG(nn.Module):
    """VGG (Simonyan and Zisserman, 2015) up to the first ReLU of stage number `levels`."""

    depths: tuple[int, ...]
    levels: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        """Maps [B, H, W, 3] to relu1_1, relu2_1, ..., each half the size of the one before."""
        features = []
        for stage, width in enumerate(VGG_WIDTHS[: self.levels], 1):
            x = nn.relu(Conv(width, 3, self.compute, name=f"conv{stage}_1")(x))
            features.append(x)
            if stage < self.levels:
                for layer in range(2, self.depths[stage - 1] + 1):
                    x = nn.relu(Conv(width, 3, self.compute, name=f"conv{stage}_{layer}")(x))
                x = max_pool(x)
        return features


def pyramid(images: jax.Array, levels: int) -> list[jax.Array]:
    """Features that need no weights: colour and local contrast, at sizes halved `levels` times.

    Contrast is pooled after its sign is dropped, so a texture can match without lining up.
    """
    features = []
    for _ in range(levels):
        padded = jnp.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)), mode="edge")
        steps = jnp.concatenate([padded[:, 1:, :-1] - images, padded[:, :-1, 1:] - images], -1)
        images = average_pool(images)
        features.append(jnp.concatenate([images, 2 * average_pool(jnp.abs(steps))], -1))
    return features


def perceive(
    network: str, params: dict, images: jax.Array, levels: int, compute: Compute
) -> list[jax.Array]:
    """Returns `levels` feature maps of [B, H, W, 3] in [-1, 1], from "pyramid", "vgg16" or "vgg19".

    VGG sees that range as it is, without ImageNet's mean and deviation, as in SPADE, CLADE and
    OASIS: the published loss weights assume it.
    """
    if network == "pyramid":
        return pyramid(images, levels)
    vgg = VGG(VGG_DEPTHS[network], levels, compute)
    return vgg.apply({"params": params}, images)  # type: ignore[return-value]
