"""A small second adversary that judges the perceptual network's features instead of pixels.

It is not part of FILIT. The idea is that of Projected GANs (Sauer et al., 2021): pretrained
features tell photos from fakes long before a discriminator that starts from nothing does. The
perceptual loss has computed them already, so the critic adds little to a step.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.compute import Compute
from filit_jax.nets.convolution import Conv, leaky_relu
from filit_jax.nets.generator import subsample
from filit_jax.nets.modulation import look_up

_WIDTH = 64
_SCALES = 3


def judged(levels: list[jax.Array]) -> list[jax.Array]:
    """Drops the finest of several levels, which is the largest. The discriminator sees to that."""
    return levels[-max(1, len(levels) - 1) :]


def standardise_like(
    levels: Sequence[jax.Array], real: Sequence[jax.Array], axis_name: str | None
) -> list[jax.Array]:
    """Brings each channel of [B, h, w, C] levels to about mean 0 and deviation 1 on `real`."""
    scaled = []
    for level, reference in zip(levels, real, strict=True):
        reference = reference.astype(jnp.float32)
        moments = reference.mean((0, 1, 2)), jnp.square(reference).mean((0, 1, 2))
        mean, square = jax.lax.pmean(moments, axis_name) if axis_name else moments
        variance = jnp.maximum(square - jnp.square(mean), 0)
        # The floor keeps a channel that these few photos hardly excite from drowning the others.
        scaled.append((level - mean) * jax.lax.rsqrt(variance + 0.1 * variance.mean() + 1e-4))
    return scaled


class Critic(nn.Module):
    """Scores patches at three sizes, given their class. Its kernels expect a spectral norm."""

    rows: int
    compute: Compute

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array], labels: jax.Array) -> list[jax.Array]:
        """Maps feature levels, each half the one before, and int32 [B, H, W] rows to logits.

        Each of the results is float32 [B, h, w], and higher for what looks real.
        """
        h = leaky_relu(Conv(_WIDTH // 2, 1, self.compute)(levels[0]))
        for level in levels[1:]:
            h = Conv(_WIDTH, 3, self.compute, "down")(h)
            h = leaky_relu(h + Conv(_WIDTH, 1, self.compute)(level))
        h, logits = leaky_relu(Conv(_WIDTH, 3, self.compute)(h)), []
        for scale in range(_SCALES):
            size = h.shape[-1] + 1
            shared = self.param(f"shared{scale}", initial.normal(size**-0.5), (size,))
            # Zero at first, so that the tables' padding changes no other first weight.
            table = self.param(f"classes{scale}", nn.initializers.zeros, (self.rows, size))
            classes = subsample(labels, labels.shape[1] // h.shape[1])
            weights = look_up(table + shared, classes, self.compute)
            logits.append((weights[..., 1:] * h).sum(-1) + weights[..., 0])
            if scale == _SCALES - 1 or h.shape[1] <= 4 or h.shape[1] % 2:
                break
            h = leaky_relu(Conv(_WIDTH * 3 // 2, 3, self.compute, "down")(h))
        return logits
