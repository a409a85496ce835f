"""The networks whose features the perceptual loss and the choice of donors compare."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.nets import resnet
from filit_jax.nets.layers import Conv, resize
from filit_jax.nets.ops import Ops
from filit_jax.nets.resnet import ResNet18

VGG_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
VGG_WIDTHS = (64, 128, 256, 512, 512)


class VGG(nn.Module):
    """VGG (Simonyan and Zisserman, 2015) up to the first ReLU of stage number `levels`."""

    depths: tuple[int, ...]
    levels: int
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        """Maps [B, H, W, 3] to relu1_1, relu2_1, ..., each half the size of the one before."""
        features = []
        for stage, width in enumerate(VGG_WIDTHS[: self.levels], 1):
            x = nn.relu(Conv(width, 3, self.ops, name=f"conv{stage}_1")(x))
            features.append(x)
            if stage < self.levels:
                for layer in range(2, self.depths[stage - 1] + 1):
                    x = nn.relu(Conv(width, 3, self.ops, name=f"conv{stage}_{layer}")(x))
                x = self.ops.max_pool(x)
        return features


def pyramid(images: jax.Array, levels: int, ops: Ops) -> list[jax.Array]:
    """Features that need no weights: colour and local contrast, at sizes halved `levels` times.

    Contrast is pooled after its sign is dropped, so a texture can match without lining up.
    """
    features = []
    for _ in range(levels):
        padded = jnp.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)), mode="edge")
        steps = jnp.concatenate([padded[:, 1:, :-1] - images, padded[:, :-1, 1:] - images], -1)
        images = ops.average_pool(images)
        features.append(jnp.concatenate([images, 2 * ops.average_pool(jnp.abs(steps))], -1))
    return features


def channel_statistics(levels: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Returns what `standardised` needs, from some photos' [B, h, w, C] feature maps."""
    statistics = {}
    for n, level in enumerate(levels):
        variance = level.var((0, 1, 2), np.float64)
        # The floor keeps a channel that these photos hardly excite from drowning the others.
        gain = (variance + 0.1 * variance.mean() + 1e-4) ** -0.5
        statistics[f"mean{n}"] = level.mean((0, 1, 2), np.float64).astype(np.float32)
        statistics[f"gain{n}"] = gain.astype(np.float32)
    return statistics


def standardised(levels: Sequence[jax.Array], statistics: dict) -> list[jax.Array]:
    """Brings each channel of each feature map to about mean 0 and deviation 1."""
    return [(x - statistics[f"mean{n}"]) * statistics[f"gain{n}"] for n, x in enumerate(levels)]


@dataclasses.dataclass(frozen=True)
class Perceptual:
    """The network that a base's perceptual loss and prototypes come from.

    Attributes:
      network: "vgg16", "vgg19", "resnet18" or "pyramid".
      level_weights: of its feature maps, in the loss.
      halve: it sees pictures at half their size, for a quarter of the work.
      source: a hub name, or a file's name without its folder; empty for "pyramid".
      sha256: of the weights used; empty if none were loaded.
    """

    network: str
    level_weights: tuple[float, ...]
    halve: bool = False
    source: str = ""
    sha256: str = ""

    def features(self, params: dict, images: jax.Array, ops: Ops = Ops()) -> list[jax.Array]:
        """Returns a feature map for each level, given [B, H, W, 3] in [-1, 1].

        VGG sees that range as it is, without ImageNet's mean and deviation, as in SPADE, CLADE and
        OASIS: the published loss weights assume it.
        """
        levels = len(self.level_weights)
        if self.halve:
            images = resize(images, 0.5)
        if self.network == "pyramid":
            return pyramid(images, levels, ops)
        if self.network == "resnet18":
            return ResNet18(levels, ops).apply({"params": params}, images)  # type: ignore[return-value]
        vgg = VGG(VGG_DEPTHS[self.network], levels, ops)
        return vgg.apply({"params": params}, images)  # type: ignore[return-value]

    def shapes(self, size: int) -> list[tuple[int, ...]]:
        """Returns the shapes of `features` for one square image."""
        if self.halve:
            size //= 2
        levels = range(len(self.level_weights))
        if self.network == "pyramid":
            return [(1, size >> (level + 1), size >> (level + 1), 9) for level in levels]
        if self.network == "resnet18":
            return [(1, size >> (n + 1), size >> (n + 1), resnet.WIDTHS[n]) for n in levels]
        return [(1, size >> level, size >> level, VGG_WIDTHS[level]) for level in levels]
