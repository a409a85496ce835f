"""FILIT: its losses on a batch, and what a task trains."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.data.dataset import Dataset
from filit_jax.data.views import View, Views
from filit_jax.methods.filit import fine_tuning, learning, losses, transfer
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.training.method import (
    Fake,
    Loss,
    Method,
    Partition,
    StepInputs,
    UpdateScalings,
    padded_rows,
)
from filit_jax.training.state import Constants, State

# The logit of a channel that only pads the head. Its probability is exactly 0 in float32.
_NO_CLASS = -1e9


@dataclasses.dataclass(frozen=True)
class Filit(Method):
    """The same losses serve pre-training and the tasks (S3.2).

    Attributes:
      lambda_vgg, lambda_con: the weights of Eq. 5.
      fine_tune: a task trains the whole generator. That is FILIT-SFT, the control that forgets.
      transfer: a new class starts from the base class that looks most like it.
      donor: or from this class, whatever it looks like.
    """

    lambda_vgg: float
    lambda_con: float
    fine_tune: bool = False
    # The step does not read these, so they do not make it compile again.
    transfer: bool = dataclasses.field(default=True, compare=False)
    donor: str | None = dataclasses.field(default=None, compare=False)

    def targets(self, inputs: StepInputs) -> tuple[jax.Array, jax.Array]:
        """Returns the label map that the losses see, and each pixel's weight in them."""
        return inputs.labels, jnp.ones(inputs.labels.shape)

    def prepare(self, inputs: StepInputs, key: jax.Array) -> StepInputs:
        noise_key, coin_key = jax.random.split(key)
        keys = inputs.example_keys(noise_key)
        noise = self.generator.sample_noise(keys, *inputs.labels.shape[1:])
        mode = inputs.mode
        y, pixel_weights = self.targets(inputs)
        extras = {
            "y": y,
            "pixel_weights": pixel_weights,
            "class_weights": losses.class_balance(y, mode.num_classes, mode.axis_name, mode.ops),
            "bl": losses.labelmix_mask(coin_key, y, mode.num_classes),
        }
        return dataclasses.replace(inputs, noise=noise, extras=inputs.extras | extras)

    def logits(self, d: dict, images: jax.Array, inputs: StepInputs) -> jax.Array:
        """Returns D(images) before its softmax, [B, H, W, 1 + N]."""
        logits = super().discriminate(d, images, inputs)
        valid_channels = jnp.arange(logits.shape[-1]) <= inputs.constants.num_classes
        return jnp.where(valid_channels, logits, _NO_CLASS)

    def discriminate(self, d: dict, images: jax.Array, inputs: StepInputs) -> Any:
        return self.logits(d, images, inputs)

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        extras = inputs.extras
        L_G = losses.adversarial_generator(on_fake, extras["y"], extras["class_weights"])
        phi_real = self.perceive(inputs.real, inputs)
        phi_fake = self.perceive(fake.images, inputs)
        L_vgg = losses.perceptual(phi_real, phi_fake, self.perceptual.level_weights)
        total = losses.generator_objective(L_G, L_vgg, self.lambda_vgg)
        return Loss(total, {"g_adversarial": L_G, "g_perceptual": L_vgg})

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        extras = inputs.extras
        bl = extras["bl"]
        if self.lambda_con:
            both = jnp.concatenate([inputs.real, losses.labelmix(inputs.real, fake.images, bl)])
            on_real, on_mixed = jnp.split(self.logits(d, both, inputs), 2)
            L_con = losses.consistency(on_mixed, on_real, on_fake, bl, extras["pixel_weights"])
            # Channels that only pad the head have no gap, and must not dilute the mean.
            L_con *= on_fake.shape[-1] / (1 + inputs.constants.num_classes)
        else:
            on_real = self.logits(d, inputs.real, inputs)
            L_con = jnp.float32(0)
        L_real = losses.adversarial_real(on_real, extras["y"], extras["class_weights"])
        L_fake = losses.adversarial_fake(on_fake, extras["pixel_weights"])
        total = losses.discriminator_objective(L_real + L_fake, L_con, self.lambda_con)
        return Loss(total, {"d_real": L_real, "d_fake": L_fake, "d_labelmix": L_con})

    def prepare_base(self, model: Model, dataset: Dataset, views: Views, perceptual: dict) -> Model:
        return transfer.with_prototypes(model, dataset, views, perceptual)

    def add_classes(
        self,
        model: Model,
        infos: Sequence[ClassInfo],
        views: Sequence[View],
        perceptual: dict,
        seed: int,
    ) -> Model:
        if self.donor is not None:
            donors = np.repeat(model.rows_of([self.donor]), len(infos))
        elif self.transfer and model.prototypes.any():
            donors = transfer.choose_donors(model, len(infos), views, perceptual)
        else:
            donors = None
        return learning.add_classes(model, infos, donors, seed)

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        if not first_new:
            return super().partition(model, first_new, seed)
        if self.fine_tune:
            return fine_tuning.partition(model)
        added_rows = padded_rows(len(model.classes) - model.base_rows)
        return learning.partition(model, model.base_rows + added_rows)

    def update_scalings(self, constants: Constants, num_rows: int) -> UpdateScalings:
        if "params" in constants.g:  # Frozen, so this is a task that trains only rows.
            return learning.update_scalings(constants, num_rows)
        return super().update_scalings(constants, num_rows)

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        if not first_new:
            return super().merge(model, g, state, first_new)
        return fine_tuning.merge(model, g, state) if self.fine_tune else learning.merge(model, g)
