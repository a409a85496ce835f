"""OASIS (Sushko et al., 2021): SPADE's blocks with noise everywhere, and a segmenting adversary."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.methods.baselines.layers import normal_vectors, with_planes
from filit_jax.methods.baselines.spade import SpadeGenerator
from filit_jax.methods.filit import losses
from filit_jax.nets.discriminator import Discriminator
from filit_jax.training.method import Fake, Loss, Method, StepInputs

EMA_DECAY = 0.9999
_LABELMIX_WEIGHT = 10


class OasisGenerator(SpadeGenerator):
    """Every pixel of every condition also carries the image's noise vector."""

    noise_size: int = 64

    def sample_noise(self, keys: jax.Array, height: int, width: int) -> jax.Array:
        return normal_vectors(keys, self.noise_size)

    def planes(self, one_hot: dict[int, jax.Array], noise: Any) -> dict[int, jax.Array]:
        return {stride: with_planes(noise, planes) for stride, planes in one_hot.items()}


class OasisDiscriminator(Discriminator):
    """The U-Net that FILIT took from OASIS, under the name that its stored weights have."""

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array | None = None) -> jax.Array:
        return Discriminator(self.widths, self.final_width, self.mode, name="unet")(images)


@dataclasses.dataclass(frozen=True)
class Oasis(Method):
    """FILIT's adversarial and consistency losses, with no VGG loss."""

    betas: tuple[float, float] = (0.0, 0.999)

    def prepare(self, inputs: StepInputs, key: jax.Array) -> StepInputs:
        mode = inputs.mode
        extras = {
            "class_weights": losses.class_balance(
                inputs.labels, mode.num_classes, mode.axis_name, mode.ops
            ),
            "bl": losses.labelmix_mask(jax.random.split(key)[0], inputs.labels, mode.num_classes),
        }
        return dataclasses.replace(super().prepare(inputs, key), extras=extras)

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        weights = inputs.extras["class_weights"]
        adversarial = losses.adversarial_generator(on_fake, inputs.labels, weights)
        return Loss.sum_of(g_adversarial=adversarial)

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        bl = inputs.extras["bl"]
        both = jnp.concatenate([inputs.real, losses.labelmix(inputs.real, fake.images, bl)])
        on_real, on_mixed = jnp.split(self.discriminate(d, both, inputs), 2)
        return Loss.sum_of(
            d_real=losses.adversarial_real(on_real, inputs.labels, inputs.extras["class_weights"]),
            d_fake=losses.adversarial_fake(on_fake),
            d_labelmix=_LABELMIX_WEIGHT * losses.consistency(on_mixed, on_real, on_fake, bl),
        )
