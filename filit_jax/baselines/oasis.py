"""OASIS (Sushko et al., 2021): SPADE's blocks with noise everywhere, and a segmenting adversary."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.baselines.layers import Mode, normal_vectors, with_planes
from filit_jax.baselines.spade import Spade, SpadeGenerator
from filit_jax.baselines.system import Terms, Turn
from filit_jax.nets.discriminator import Discriminator, DiscriminatorLayout
from filit_jax.training import losses
from filit_jax.training.devices import AXIS

_LABELMIX_WEIGHT = 10


class OasisGenerator(SpadeGenerator):
    """Every pixel of every condition also carries the picture's noise vector."""

    def planes(self, one_hot: dict[int, jax.Array], keys: jax.Array) -> dict[int, jax.Array]:
        noise = normal_vectors(keys, self.system.noise_size)
        return {stride: with_planes(noise, planes) for stride, planes in one_hot.items()}


class OasisDiscriminator(nn.Module):
    """The U-Net that FILIT took from OASIS. It is not shown the labels."""

    layout: DiscriminatorLayout
    mode: Mode

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> jax.Array:
        network = Discriminator(self.layout, self.mode.rows, self.mode.compute, name="unet")
        return network(images)


def _as_labelled(turn: Turn, logits: jax.Array) -> jax.Array:
    weights = losses.balanced_weights(turn.labels, turn.mode.rows, AXIS)
    return losses.cross_entropy(logits, turn.labels + 1, weights, jnp.ones(logits.shape[-1], bool))


@dataclasses.dataclass(frozen=True)
class Oasis(Spade):
    """The balanced N + 1 cross-entropy and LabelMix, with no VGG loss."""

    noise_size: int
    layout: DiscriminatorLayout

    settings = "oasis"
    betas = (0.0, 0.999)
    uses_vgg = False
    ema_decay = 0.9999

    def generator(self, mode: Mode) -> nn.Module:
        return OasisGenerator(self, mode)

    def discriminator(self, mode: Mode) -> nn.Module:
        return OasisDiscriminator(self.layout, mode)

    def g_terms(self, turn: Turn, g: dict, d: dict) -> tuple[Terms, Any, dict]:
        fake, statistics = turn.draw(g)
        return {"g_adversarial": _as_labelled(turn, turn.judge(d, fake))}, fake, statistics

    def d_terms(self, turn: Turn, d: dict, fakes: Any) -> Terms:
        mask = losses.labelmix_mask(turn.key, turn.labels, turn.mode.rows)
        both = jnp.concatenate([turn.real, jnp.where(mask, turn.real, fakes)])
        (real, mixed), fake = jnp.split(turn.judge(d, both), 2), turn.judge(d, fakes)
        even, live = jnp.ones(turn.labels.shape), jnp.ones(fake.shape[-1], bool)
        mix = losses.labelmix_consistency(mixed, real, fake, mask, even, live)
        return {
            "d_real": _as_labelled(turn, real),
            "d_fake": losses.cross_entropy(fake, 0, even, live),
            "d_labelmix": _LABELMIX_WEIGHT * mix,
        }
