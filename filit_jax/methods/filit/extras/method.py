"""FILIT with our additions, which docs/method.md explains. Each has its own file beside this."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from filit_jax.data.pipeline import Crops
from filit_jax.methods.filit import losses
from filit_jax.methods.filit.extras import feature_adversary, masking
from filit_jax.methods.filit.extras.detail import detail_loss
from filit_jax.methods.filit.extras.lighting import Lighting
from filit_jax.methods.filit.method import Filit
from filit_jax.model.labelling import pseudo_label
from filit_jax.model.model import Model
from filit_jax.training.method import Fake, Loss, Partition, StepInputs
from filit_jax.training.state import State


class DiscriminatorOutput(NamedTuple):
    """The U-Net's logits, the perceptual features, and the feature discriminator's scores."""

    logits: jax.Array
    features: list[jax.Array]
    scores: list[jax.Array]


@dataclasses.dataclass(frozen=True)
class FilitPlus(Filit):
    """The attributes are the settings of the same names.

    Attributes:
      critic_weight: of the feature discriminator in the generator's loss; 0 for none.
      labelled_only: unlabelled pixels count in no loss, and the photo stands in for them.
      anchor_weight: if not 0, older classes' pixels are treated like that too. They are instead
        held, with this weight, to what the first rows drew there.
    """

    critic_weight: float = 0.0
    labelled_only: bool = False
    anchor_weight: float = 0.0
    lighting: bool = dataclasses.field(default=False, compare=False)
    surround: bool = dataclasses.field(default=False, compare=False)

    def adapt_crops(self, crops: Crops, model: Model) -> Crops:
        if self.surround:
            views = [pseudo_label(crops.views[index], model) for index in range(len(crops.views))]
            crops = dataclasses.replace(crops, views=views)
        if self.lighting:
            lighting = Lighting.of(crops.views, len(model.classes))
            crops = dataclasses.replace(crops, describe=lighting.describe)
        return crops

    def targets(self, inputs: StepInputs) -> tuple[jax.Array, jax.Array]:
        y = inputs.labels
        if self.anchor_weight:
            y = jnp.where(y >= inputs.constants.first_new, y, 0)
        elif not self.labelled_only:
            return super().targets(inputs)
        return y, masking.mask_weights(y > 0, inputs.mode.axis_name)

    def prepare(self, inputs: StepInputs, key: jax.Array) -> StepInputs:
        inputs = super().prepare(inputs, key)
        noise = inputs.noise
        if "lighting" in inputs.extras:
            lighting = inputs.extras["lighting"][:, : noise.vector.shape[1]]
            noise = noise._replace(vector=noise.vector.at[:, : lighting.shape[1]].set(lighting))
        extras = {
            "counted": inputs.extras["pixel_weights"] > 0,
            "real_features": self.perceive(inputs.real, inputs),
        }
        return dataclasses.replace(inputs, noise=noise, extras=inputs.extras | extras)

    def generate(self, g: dict, inputs: StepInputs) -> tuple[Fake, dict]:
        fake, batch_stats = super().generate(g, inputs)
        counted = inputs.extras["counted"]
        anchor = None
        if inputs.constants.g_start:
            before, _ = super().generate(g | inputs.constants.g_start, inputs)
            anchor = (fake.images, before.images)
        return Fake(jnp.where(counted[..., None], fake.images, inputs.real), anchor), batch_stats

    def _scores(self, d: dict, features: list[jax.Array], inputs: StepInputs) -> list[jax.Array]:
        if not self.critic_weight:
            return []
        params = d[feature_adversary.PART]
        real = inputs.whole.extras["real_features"]
        return feature_adversary.scores(params, features, real, inputs.extras["y"], inputs.mode)

    def _critic_loss(self, scores: list[jax.Array], as_real: bool, inputs: StepInputs) -> jax.Array:
        counted = inputs.extras["counted"]
        whole = inputs.whole.extras["counted"]
        return feature_adversary.loss(scores, as_real, counted, inputs.mode.axis_name, whole)

    def discriminate(self, d: dict, images: jax.Array, inputs: StepInputs) -> Any:
        features = self.perceive(images, inputs)
        scores = self._scores(d, features, inputs)
        return DiscriminatorOutput(self.logits(d, images, inputs), features, scores)

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        extras = inputs.extras
        axis_name = inputs.mode.axis_name
        L_G = losses.adversarial_generator(on_fake.logits, extras["y"], extras["class_weights"])
        L_vgg = losses.perceptual(
            extras["real_features"], on_fake.features, self.perceptual.level_weights
        )
        if self.perceptual.halve:
            L_vgg += detail_loss(inputs.real, fake.images)
        # Means over the whole image are scaled up, or a small object would hardly weigh in them.
        inverse_share = jax.lax.pmax(inputs.whole.extras["pixel_weights"].max(), axis_name)
        L_vgg *= inverse_share

        total = losses.generator_objective(L_G, L_vgg, self.lambda_vgg)
        loss = Loss(total, {"g_adversarial": L_G, "g_perceptual": L_vgg})
        if self.critic_weight:
            term = self._critic_loss(on_fake.scores, True, inputs)
            loss = loss.plus("g_critic", term, self.critic_weight)
        if self.anchor_weight:
            images, before = fake.extras
            spill = inverse_share * masking.anchor_loss(images, before, extras["counted"])
            loss = loss.plus("g_spill", spill, self.anchor_weight)
        return loss

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        loss = super().d_loss(d, fake, on_fake.logits, inputs)
        if not self.critic_weight:
            return loss
        on_real = self._scores(d, inputs.extras["real_features"], inputs)
        term = self._critic_loss(on_real, True, inputs)
        term += self._critic_loss(on_fake.scores, False, inputs)
        return loss.plus("d_critic", term)

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        parts = super().partition(model, first_new, seed)
        parts = dataclasses.replace(parts, keep_start=bool(self.anchor_weight))
        if not self.critic_weight:
            return parts
        params, vectors = feature_adversary.initial_variables(
            self.perceptual, parts.num_rows, model.scale.size, seed
        )
        return dataclasses.replace(
            parts,
            d=parts.d | {feature_adversary.PART: params},
            d_vectors=parts.d_vectors | {feature_adversary.PART: vectors},
        )

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        def stored(parts: dict) -> dict:
            return {name: part for name, part in parts.items() if name != feature_adversary.PART}

        vectors = state.vectors | {"d": stored(state.vectors["d"])}
        state = dataclasses.replace(state, d=stored(state.d), vectors=vectors)
        return super().merge(model, g, state, first_new)
