"""The styled generator's discriminator, which sees a pretrained network's features.

As in Projected GANs (Sauer et al., 2021), each depth of those features has its own head, so the
deep ones cannot be ignored. A head scores patches given their class (Miyato and Koyama, 2018).
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.layers import Conv, leaky_relu, subsample
from filit_jax.nets.network import Mode, Network
from filit_jax.nets.perceptual import channel_statistics
from filit_jax.nets.spectral_norm import initial_vectors

# Brings the differences between pixels to about the size of the standardised features.
_PIXEL_GAIN = 4


class Trunk(nn.Module):
    """Maps images and their features to the last features of each head."""

    widths: tuple[int, ...]
    mode: Mode

    @nn.compact
    def __call__(self, images: jax.Array, levels: Sequence[jax.Array]) -> list[jax.Array]:
        ops = self.mode.ops
        pairs = enumerate(zip(self.widths, levels, strict=True))
        mixed = [Conv(width, 1, ops, name=f"mix{n}")(level) for n, (width, level) in pairs]
        # The first head also sees pixels, since the features are blind to some fine patterns.
        resample = "down" if levels[0].shape[1] < images.shape[1] else None
        pixels = Conv(self.widths[0], 3, ops, resample, name="pixels")(_PIXEL_GAIN * images)
        mixed[1] += Conv(self.widths[1], 3, ops, "down", name="fine")(leaky_relu(mixed[0] + pixels))
        features = []
        for n, x in enumerate(mixed[1:]):
            x = Conv(x.shape[-1], 3, ops, "down", name=f"down{n}")(leaky_relu(x))
            x = Conv(x.shape[-1], 3, ops, name=f"out{n}")(leaky_relu(x))
            features.append(leaky_relu(x))
        return features


class Head(nn.Module):
    """Holds all that belongs to a class. As in the U-Net's head, class n has row n + 1.

    Row 0 is what all classes share. The last table labels photos, and the others score them.
    """

    widths: tuple[int, ...]
    mode: Mode

    def setup(self) -> None:
        rows = 1 + self.mode.num_classes
        self.tables = [
            self.param(f"table{n}", initial.normal(0.02), (rows, width))
            for n, width in enumerate(self.widths)
        ]

    def __call__(self, features: Sequence[jax.Array], labels: jax.Array) -> list[jax.Array]:
        logits = []
        for table, h in zip(self.tables[:-1], features, strict=True):
            classes = subsample(labels, labels.shape[1] // h.shape[1])
            logits.append((self.mode.ops.look_up(table[0] + table[1:], classes) * h).sum(-1))
        return logits

    def segment(self, h: jax.Array) -> jax.Array:
        return self.mode.ops.matmul(h, self.tables[-1][1:].T).astype("float32")


class Segmenter(nn.Module):
    """Maps the two deepest feature maps to features at the size of the deeper one."""

    width: int
    mode: Mode

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array]) -> jax.Array:
        ops = self.mode.ops
        finer = Conv(self.width, 1, ops, name="finer")(ops.average_pool(levels[-2]))
        x = leaky_relu(finer + Conv(self.width, 1, ops, name="deepest")(levels[-1]))
        return leaky_relu(x + Conv(self.width, 3, ops, name="context")(x))


class ProjectedDiscriminator(Network):
    """Its kernels expect a spectral norm. `levels` are standardised perceptual features.

    Beside "params" and "vectors", a model stores the "statistics" that standardise the levels, and
    each class's share of the training pixels as "areas".

    Attributes:
      widths: its own channels at each level.
      channels: those of the levels, two or more, each half the size of the one before.
      first_stride: image pixels per pixel of the first level, 1 or 2.
    """

    widths: tuple[int, ...]
    channels: tuple[int, ...]
    first_stride: int = 2
    mode: Mode = Mode()

    def setup(self) -> None:
        self.trunk = Trunk(self.widths, self.mode)
        self.segmenter = Segmenter(self.widths[-1], self.mode)
        self.head = Head((*self.widths[1:], self.widths[-1]), self.mode)

    def __call__(
        self, images: jax.Array, labels: jax.Array, levels: Sequence[jax.Array]
    ) -> list[jax.Array]:
        """Returns logits [B, h, w] from each head, which are higher for what looks real."""
        return self.head(self.trunk(images, levels), labels)

    def segment(self, levels: Sequence[jax.Array]) -> jax.Array:
        """Returns each class's logit, float32 [B, h, w, N], at the size of the deepest level."""
        return self.head.segment(self.segmenter(levels))

    def initial_variables(self, num_rows: int, size: int, random: np.random.Generator) -> dict:
        module = self.in_mode(Mode(num_rows))
        images: Any = np.zeros((1, size, size, 3), np.float32)
        labels: Any = np.zeros((1, size, size), np.int32)
        side = size // self.first_stride
        levels: Any = [
            np.zeros((1, side >> n, side >> n, channels), np.float32)
            for n, channels in enumerate(self.channels)
        ]

        def both(self: ProjectedDiscriminator) -> tuple:
            return self(images, labels, levels), self.segment(levels)

        params = initial.init_variables(lambda key: module.init(key, method=both), random)["params"]
        vectors = initial_vectors(random, {"trunk": params["trunk"]}, lambda layer: True)
        # Pre-training measures these two on its data.
        statistics = channel_statistics([random.standard_normal(level.shape) for level in levels])
        areas = np.full(num_rows, 1 / num_rows, np.float32)
        return {"params": params, "vectors": vectors, "statistics": statistics, "areas": areas}
