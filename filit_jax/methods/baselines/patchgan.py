"""PatchGAN (Isola et al., 2017), its multi-scale form, and the losses that they are used with."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.methods.baselines.layers import Layer, instance_norm
from filit_jax.nets.layers import leaky_relu
from filit_jax.nets.network import SPECTRAL
from filit_jax.nets.ops import Ops


class PatchOutput(NamedTuple):
    """Float32 maps of scores, higher for what looks real, and the features that led to them."""

    scores: list[jax.Array]
    features: list[jax.Array]


class PatchGAN(nn.Module):
    """4x4 convolutions. `spectral` is SPADE's form, with spectral norm and a padding of 2."""

    width: int
    halvings: int
    spectral: bool
    ops: Ops

    @nn.compact
    def __call__(self, images: jax.Array, condition: jax.Array | None) -> PatchOutput:
        def layer(features: int, kind: str, name: str, use_bias: bool = True) -> Layer:
            padding = 2 if self.spectral else 1
            return Layer(features, 4, self.ops, kind, padding, use_bias, name=name)

        # One layer over both, in two parts, so that no gradient is computed for the condition.
        x = layer(self.width, "halve", "images")(images)
        if condition is not None:
            x += layer(self.width, "halve", "condition", False)(condition)
        features = [leaky_relu(x)]
        for n in range(1, self.halvings + 1):
            kind = "halve" if n < self.halvings else "plain"
            name = f"layer{n}{SPECTRAL}" if self.spectral else f"layer{n}"
            x = layer(self.width * 2**n, kind, name, False)(features[-1])
            features.append(leaky_relu(instance_norm(x)))
        return PatchOutput([layer(1, "plain", "score")(features[-1]).astype(jnp.float32)], features)


def _halved(x: jax.Array) -> jax.Array:
    return nn.avg_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)), count_include_pad=False)


def at_two_scales(
    fine: PatchGAN, coarse: PatchGAN, images: jax.Array, condition: jax.Array | None
) -> PatchOutput:
    """Shows the pictures to `fine`, and at half their size to `coarse`."""
    first = fine(images, condition)
    second = coarse(_halved(images), None if condition is None else _halved(condition))
    return PatchOutput(first.scores + second.scores, first.features + second.features)


def hinge(scores: Sequence[jax.Array], real: bool) -> jax.Array:
    """The discriminator's hinge loss, averaged over the maps."""
    return jnp.stack([nn.relu(1 - s if real else 1 + s).mean() for s in scores]).mean()


def least_squares(scores: Sequence[jax.Array], real: bool) -> jax.Array:
    """The squared distance from 1 for real and from 0 for fake, summed over the maps."""
    return jnp.stack([jnp.square(s - real).mean() for s in scores]).sum()


def l1(a: jax.Array, b: jax.Array) -> jax.Array:
    """The mean absolute difference, in float32."""
    return jnp.abs(a - b).mean(dtype=jnp.float32)
