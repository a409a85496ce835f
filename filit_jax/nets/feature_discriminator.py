"""A small second discriminator that sees the perceptual network's features instead of pixels.

It is not part of FILIT. The idea is that of Projected GANs (Sauer et al., 2021): pretrained
features tell photos from fakes long before a discriminator that starts from nothing does. The
perceptual loss has computed them already, so it adds little to a step.
"""

from collections.abc import Sequence

import jax
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.layers import Conv, leaky_relu, subsample
from filit_jax.nets.network import Mode, Network

_WIDTH = 64
_SCALES = 3


class FeatureDiscriminator(Network):
    """Scores patches at three sizes, given their class. Its kernels expect a spectral norm."""

    mode: Mode = Mode()

    def is_spectral(self, layer: str) -> bool:
        return True

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array], labels: jax.Array) -> list[jax.Array]:
        """Maps feature maps, each half the size of the one before, and labels [B, H, W] to logits.

        Each of the results is float32 [B, h, w], and higher for what looks real.
        """
        ops = self.mode.ops
        h = leaky_relu(Conv(_WIDTH // 2, 1, ops)(levels[0]))
        for level in levels[1:]:
            h = Conv(_WIDTH, 3, ops, "down")(h)
            h = leaky_relu(h + Conv(_WIDTH, 1, ops)(level))
        h = leaky_relu(Conv(_WIDTH, 3, ops)(h))
        logits = []
        for scale in range(_SCALES):
            size = h.shape[-1] + 1
            shared = self.param(f"shared{scale}", initial.normal(size**-0.5), (size,))
            # Zeros take no random numbers, so the other weights do not depend on the class count.
            shape = (self.mode.num_classes, size)
            table = self.param(f"classes{scale}", nn.initializers.zeros, shape)
            weights = ops.look_up(table + shared, subsample(labels, labels.shape[1] // h.shape[1]))
            logits.append((weights[..., 1:] * h).sum(-1) + weights[..., 0])
            if scale == _SCALES - 1 or h.shape[1] <= 4 or h.shape[1] % 2:
                break
            h = leaky_relu(Conv(_WIDTH * 3 // 2, 3, ops, "down")(h))
        return logits
