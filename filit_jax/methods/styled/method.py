"""How the styled generator is given a batch, and how it pre-trains a base."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from filit_jax.data.classes import rows_by_name
from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops
from filit_jax.data.views import Views, spread
from filit_jax.methods.filit import losses as filit_losses
from filit_jax.methods.filit.transfer import representatives
from filit_jax.methods.styled import losses
from filit_jax.methods.styled.appearance import measure
from filit_jax.methods.styled.augmentation import Augmentation
from filit_jax.methods.styled.examples import StyledCrops
from filit_jax.methods.styled.muting import muted
from filit_jax.methods.styled.palettes import palettes
from filit_jax.model.model import Model
from filit_jax.nets.layers import subsample
from filit_jax.nets.perceptual import channel_statistics, standardised
from filit_jax.nets.region_features import is_line_entry
from filit_jax.progress import track
from filit_jax.training import devices
from filit_jax.training.method import Fake, Loss, Method, Partition, StepInputs, UpdateScalings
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
        }
        return dataclasses.replace(inputs, noise=noise, extras=inputs.extras | extras)

    def generate(self, g: dict, inputs: StepInputs) -> tuple[Fake, dict]:
        images: Any = self.generator.in_mode(inputs.mode).apply(
            g, inputs.labels, inputs.positions, inputs.noise, inputs.extras["appearance"]
        )
        return Fake(images), {}

    def discriminate(self, d: dict, images: jax.Array, inputs: StepInputs) -> DiscriminatorOutput:
        images = inputs.extras["augment"](images)
        features = self.standardised_features(images, inputs)
        return DiscriminatorOutput(features, self._scores(d, images, features, inputs))

    def real_and_fake_losses(
        self, d: dict, on_fake: DiscriminatorOutput, counted: jax.Array, inputs: StepInputs
    ) -> tuple[jax.Array, jax.Array]:
        """Returns the discriminator's loss on the photos and on the fakes, in bool [B, H, W]."""
        on_real = self._scores(d, inputs.extras["real"], inputs.extras["real_features"], inputs)
        return (
            losses.adversarial(on_real, counted, as_real=True),
            losses.adversarial(on_fake.scores, counted, as_real=False),
        )

    def _scores(self, d: dict, images: jax.Array, features: Sequence, inputs: StepInputs) -> Any:
        module = self.discriminator.in_mode(inputs.mode)
        return module.apply({"params": d}, images, inputs.extras["y"], features)

    def colour_loss(self, fake: Fake, inputs: StepInputs) -> jax.Array:
        """Returns `losses.colour` of the fakes and their photos."""
        mode = inputs.mode
        return losses.colour(inputs.real, fake.images, inputs.labels, mode.num_classes, mode.ops)


@dataclasses.dataclass(frozen=True)
class StyledPretraining(Styled):
    """Trains every weight. The discriminator also learns to label photos."""

    crop: int = dataclasses.field(compare=False)
    without_lines: tuple[str, ...] = dataclasses.field(compare=False)

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        features = inputs.extras["real_features"], on_fake.features
        everywhere = jnp.ones(inputs.labels.shape, bool)
        adversarial = losses.adversarial(on_fake.scores, everywhere, as_real=True)
        perceptual = losses.perceptual(*features, everywhere, self.perceptual.level_weights)
        texture = losses.texture(*features, everywhere, inputs.mode.ops)
        return (
            Loss.sum_of(g_adversarial=adversarial)
            .plus("g_perceptual", perceptual, self.perceptual_weight)
            .plus("g_texture", texture, self.texture_weight)
            .plus("g_colour", self.colour_loss(fake, inputs), self.colour_weight)
        )

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        everywhere = jnp.ones(inputs.labels.shape, bool)
        d_real, d_fake = self.real_and_fake_losses(d, on_fake, everywhere, inputs)
        module = self.discriminator.in_mode(inputs.mode)
        logits: Any = module.apply({"params": d}, inputs.extras["real_features"], method="segment")
        y = subsample(inputs.extras["y"], inputs.labels.shape[1] // logits.shape[1])
        d_labelling = filit_losses.cross_entropy(logits, y, y > 0)
        return Loss.sum_of(d_real=d_real, d_fake=d_fake, d_labelling=d_labelling)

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

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        parts = super().partition(model, first_new, seed)
        return dataclasses.replace(
            parts,
            frozen_g={"without_lines": self._rows_without_lines(model)},
            frozen_d={"statistics": model.d_variables["statistics"]},
        )

    def _rows_without_lines(self, model: Model) -> np.ndarray:
        return rows_by_name(model.classes, self.without_lines) >= 0

    def generator_variables(self, trained: dict, frozen: dict) -> dict:
        return _with_lines_removed(trained, frozen["without_lines"])

    def update_scalings(self, constants: Constants, num_rows: int) -> UpdateScalings:
        decay = optax.scale_by_schedule(lambda step: jnp.maximum(step / _CONSTANT_STEPS, 1) ** -0.5)
        both = optax.chain(equalised_rates(), decay)
        return both, both

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        g = jax.device_get(_with_lines_removed(g, self._rows_without_lines(model)))
        # The palette is measured, and no step reads it.
        g = g | {"modulation": g["modulation"] | {"palette": model.modulation["palette"]}}
        merged = super().merge(model, g, state, first_new)
        return dataclasses.replace(merged, d_variables=model.d_variables | merged.d_variables)


def _with_lines_removed(g: dict, rows: np.ndarray) -> dict:
    """Returns the generator with no straight lines in the classes that bool `rows` [N] marks.

    The discriminator sees only patches, and so would let lines run across a whole meadow.
    """
    return g | {"modulation": muted(g, rows, is_line_entry)}


def _feature_statistics(model: Model, views: Views, perceptual: dict) -> dict[str, np.ndarray]:
    """Returns the mean and the gain that standardise each channel of the perceptual features."""
    size = model.scale.size
    photos = [views[i].photo[:size, :size] for i in spread(len(views), _STATISTICS_PHOTOS)]
    levels = jax.jit(model.perceptual.features)(perceptual, np.stack(photos) / 127.5 - 1)
    return channel_statistics(jax.device_get(levels))
