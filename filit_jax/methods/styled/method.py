"""The styled recipe's losses on a batch, and how it pre-trains a base."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops
from filit_jax.data.views import Views, spread
from filit_jax.methods.filit import losses as filit_losses
from filit_jax.methods.filit.extras import feature_adversary
from filit_jax.methods.filit.transfer import representatives
from filit_jax.methods.styled import losses
from filit_jax.methods.styled.appearance import measure
from filit_jax.methods.styled.augmentation import Augmentation
from filit_jax.methods.styled.examples import StyledCrops
from filit_jax.methods.styled.palettes import palettes
from filit_jax.model.model import Model
from filit_jax.nets.layers import subsample
from filit_jax.nets.perceptual import channel_statistics, standardised
from filit_jax.progress import track
from filit_jax.training import devices
from filit_jax.training.method import Fake, Loss, Method, Partition, StepInputs, UpdateMasks
from filit_jax.training.state import Constants, State

_PALETTE_PHOTOS = 2000
_STATISTICS_PHOTOS = 32
# After this many steps, the rates fall with the inverse square root of the step (as in EDM2).
_CONSTANT_STEPS = 5000


class DiscriminatorOutput(NamedTuple):
    """An image's standardised perceptual features, and the logits of each head."""

    features: list[jax.Array]
    scores: list[jax.Array]


def equalised_rates() -> optax.GradientTransformation:
    """Divides a kernel's update by the root of its fan-in, as StyleGAN's weight scaling does."""

    def scale(path: tuple, update: jax.Array) -> jax.Array:
        fan_in = update.size / update.shape[-1]
        return update * fan_in**-0.5 if path[-1].key == "kernel" else update

    return optax.stateless(lambda updates, params: jax.tree.map_with_path(scale, updates))


@dataclasses.dataclass(frozen=True)
class Styled(Method):
    """What pre-training and a task share. The attributes are the settings of the same names."""

    perceptual_weight: float
    texture_weight: float
    colour_weight: float

    def counted(self, inputs: StepInputs) -> jax.Array:
        """Returns which pixels the losses judge, bool [B, H, W]."""
        return jnp.ones(inputs.labels.shape, bool)

    def share(self, inputs: StepInputs) -> jax.Array:
        """Returns the share of the whole batch's pixels that are `counted`."""
        counted = self.counted(inputs.whole)
        return jax.lax.pmean(counted.mean(dtype=jnp.float32), inputs.mode.axis_name)

    def standardised_features(self, images: jax.Array, inputs: StepInputs) -> list[jax.Array]:
        """Returns perceptual features with about mean 0 and deviation 1 on the base's photos."""
        return standardised(self.perceive(images, inputs), inputs.constants.d["statistics"])

    def prepare(self, inputs: StepInputs, key: jax.Array) -> StepInputs:
        noise_key, colour_key, shift_key = jax.random.split(key, 3)
        noise = self.generator.sample_noise(
            inputs.example_keys(noise_key), *inputs.labels.shape[1:]
        )
        augment = Augmentation.sample(inputs.example_keys(colour_key), shift_key)
        real = augment(inputs.real)
        extras = {
            "augment": augment,
            "real": real,
            "real_features": self.standardised_features(real, inputs),
            "y": augment.shift(inputs.labels),
            "counted": augment.shift(self.counted(inputs)),
        }
        return dataclasses.replace(inputs, noise=noise, extras=inputs.extras | extras)

    def generate(self, g: dict, inputs: StepInputs) -> tuple[Fake, dict]:
        images: Any = self.generator.in_mode(inputs.mode).apply(
            g, inputs.labels, inputs.positions, inputs.noise, inputs.extras["appearance"]
        )
        return Fake(images), {}

    def _scores(self, d: dict, images: jax.Array, features: Sequence, inputs: StepInputs) -> Any:
        module = self.discriminator.in_mode(inputs.mode)
        return module.apply({"params": d}, images, inputs.extras["y"], features)

    def discriminate(self, d: dict, images: jax.Array, inputs: StepInputs) -> Any:
        images = inputs.extras["augment"](images)
        features = self.standardised_features(images, inputs)
        return DiscriminatorOutput(features, self._scores(d, images, features, inputs))

    def _adversarial(self, scores: Sequence, as_real: bool, inputs: StepInputs) -> jax.Array:
        counted = inputs.extras["counted"]
        whole = inputs.whole.extras["counted"]
        return feature_adversary.loss(scores, as_real, counted, inputs.mode.axis_name, whole)

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        mode = inputs.mode
        phi_real = inputs.extras["real_features"]
        phi_fake = on_fake.features
        # Means over the whole image are scaled up, or a small object would hardly weigh in them.
        share = self.share(inputs)
        perceptual = filit_losses.perceptual(phi_real, phi_fake, self.perceptual.level_weights)
        texture = losses.texture(phi_real[1:], phi_fake[1:], mode.ops)
        colour = losses.colour(inputs.real, fake.images, inputs.labels, mode.num_classes, mode.ops)
        return (
            Loss.sum_of(g_adversarial=self._adversarial(on_fake.scores, True, inputs))
            .plus("g_perceptual", perceptual / share, self.perceptual_weight)
            .plus("g_texture", texture / share, self.texture_weight)
            .plus("g_colour", colour / share, self.colour_weight)
        )

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        on_real = self._scores(d, inputs.extras["real"], inputs.extras["real_features"], inputs)
        return Loss.sum_of(
            d_real=self._adversarial(on_real, True, inputs),
            d_fake=self._adversarial(on_fake.scores, False, inputs),
        )


@dataclasses.dataclass(frozen=True)
class StyledPretraining(Styled):
    """Trains every weight. The discriminator also learns to label photos."""

    crop: int = dataclasses.field(compare=False)

    def prepare_base(self, model: Model, dataset: Dataset, views: Views, perceptual: dict) -> Model:
        chosen = sorted({*spread(len(views), _PALETTE_PHOTOS), *representatives(dataset)})
        photos = [measure(views[index]) for index in track("measuring", chosen)]
        modulation = model.modulation | {"palette": palettes(photos, len(model.classes))}
        pixels = np.asarray(dataset.pixels.sum(axis=0), np.float32).ravel()
        measured = {
            "areas": pixels / pixels.sum(),
            "statistics": devices.from_writer(_feature_statistics(model, views, perceptual)),
        }
        return dataclasses.replace(
            model, modulation=modulation, d_variables=model.d_variables | measured
        )

    def adapt_crops(self, crops: Crops, model: Model) -> Crops:
        fields: dict[str, Any] = vars(crops) | {"size": min(self.crop or crops.size, crops.size)}
        return StyledCrops(**fields, num_rows=len(model.classes))

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        module = self.discriminator.in_mode(inputs.mode)
        logits: Any = module.apply({"params": d}, inputs.extras["real_features"], method="segment")
        y = subsample(inputs.extras["y"], inputs.labels.shape[1] // logits.shape[1])
        labelling = filit_losses.cross_entropy(logits, y, y > 0)
        return super().d_loss(d, fake, on_fake, inputs).plus("d_labelling", labelling)

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        parts = super().partition(model, first_new, seed)
        return dataclasses.replace(parts, frozen_d={"statistics": model.d_variables["statistics"]})

    def update_masks(self, constants: Constants, num_rows: int) -> UpdateMasks:
        decay = optax.scale_by_schedule(lambda step: jnp.maximum(step / _CONSTANT_STEPS, 1) ** -0.5)
        both = optax.chain(equalised_rates(), decay)
        return both, both

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        # The palette is measured, and no step reads it.
        g = g | {"modulation": g["modulation"] | {"palette": model.modulation["palette"]}}
        merged = super().merge(model, g, state, first_new)
        return dataclasses.replace(merged, d_variables=model.d_variables | merged.d_variables)


def _feature_statistics(model: Model, views: Views, perceptual: dict) -> dict[str, np.ndarray]:
    """Returns the mean and the gain that standardise each channel of the perceptual features."""
    size = model.scale.size
    photos = [views[i].photo[:size, :size] for i in spread(len(views), _STATISTICS_PHOTOS)]
    levels = jax.jit(model.perceptual.features)(perceptual, np.stack(photos) / 127.5 - 1)
    return channel_statistics(jax.device_get(levels))
