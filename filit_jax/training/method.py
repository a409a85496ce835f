"""What a method says of itself: its networks, its two losses, and what a task trains."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops
from filit_jax.data.views import View, Views
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.nets.network import LabelToImage, Mode, Network
from filit_jax.nets.perceptual import Perceptual
from filit_jax.tensors import row_size
from filit_jax.training.state import Constants, State

# In a task, tables are padded to a multiple of this many rows, so that tasks share one program.
ROW_MULTIPLE = 32
# For the generator and the discriminator: applied after Adam, they zero or rescale updates.
UpdateScalings = tuple[optax.GradientTransformation, optax.GradientTransformation]


def padded_rows(rows: int) -> int:
    """Rounds up to a multiple of `ROW_MULTIPLE`."""
    return -(-rows // ROW_MULTIPLE) * ROW_MULTIPLE


@struct.dataclass
class StepInputs:
    """One device's share of one step.

    Attributes:
      real: the photos, float32 [B, H, W, 3] in [-1, 1].
      labels: int32 [B, H, W]; 0 is unlabelled.
      positions: float32 [B, H, W, 2].
      noise: as the generator takes it.
      extras: what the input pipeline and `Method.prepare` add. Every leaf is a scalar, or has B
        as axis 0.
      cut_from: for a micro-batch, the inputs that it is a part of.
    """

    mode: Mode = struct.field(pytree_node=False)
    constants: Constants
    real: jax.Array
    labels: jax.Array
    positions: jax.Array
    noise: Any
    extras: dict[str, Any]
    cut_from: "StepInputs | None" = None

    @property
    def whole(self) -> "StepInputs":
        """The device's whole batch. A loss takes any statistic of the batch from this."""
        return self.cut_from or self

    def micro_batch(self, cut: Callable[[jax.Array], jax.Array]) -> "StepInputs":
        """Returns the inputs of the examples that `cut` takes from an array."""
        names = ("real", "labels", "positions", "noise", "extras")
        parts: Any = {name: jax.tree.map(cut, getattr(self, name)) for name in names}
        return dataclasses.replace(self, **parts, cut_from=self)

    def example_keys(self, key: jax.Array) -> jax.Array:
        """Returns a key for each example, which does not depend on the number of devices."""
        return example_keys(key, len(self.labels), self.mode.axis_name)


def example_keys(key: jax.Array, size: int, axis_name: str | None) -> jax.Array:
    """Returns a key for each of this device's `size` examples, by its place in the whole batch."""
    first = jax.lax.axis_index(axis_name) * size if axis_name else 0
    return jax.vmap(jax.random.fold_in, (None, 0))(key, first + np.arange(size))


class Fake(NamedTuple):
    """Generated images in [-1, 1], and whatever else of that pass the generator's loss needs."""

    images: jax.Array
    extras: Any = None


class Loss(NamedTuple):
    """The scalar to minimise, and its terms by name, for the log."""

    total: jax.Array
    terms: dict[str, jax.Array]

    @classmethod
    def sum_of(cls, **terms: jax.Array) -> "Loss":
        """Adds up terms that are already weighted."""
        return cls(sum(terms.values(), jnp.float32(0)), terms)

    def plus(self, name: str, term: jax.Array, weight: float = 1.0) -> "Loss":
        """Adds one more term."""
        return Loss(self.total + weight * term, self.terms | {name: term})


@dataclasses.dataclass(frozen=True)
class Partition:
    """A model's weights, divided into those that a run trains and those that it only reads.

    Attributes:
      num_rows: the length of the tables, padding included.
      d_vectors: of the discriminator's spectral norm.
      train_statistics: batch norms use the batch, and the stored statistics are measured afresh.
      keep_start: the losses need `Constants.g_start`.
    """

    g: dict
    d: dict
    d_vectors: dict
    num_rows: int
    frozen_g: dict = dataclasses.field(default_factory=dict)
    frozen_d: dict = dataclasses.field(default_factory=dict)
    train_statistics: bool = False
    keep_start: bool = False


@dataclasses.dataclass(frozen=True)
class Method(abc.ABC):
    """A way to train a label-to-image GAN, such as FILIT or SPADE.

    It is compiled into the step, so it holds no arrays.
    The arguments `g` and `d` are the generator's and the discriminator's weights.

    Attributes:
      betas: Adam's.
      close_ups: a task also learns from close-ups of objects that are merely small.
    """

    generator: LabelToImage
    discriminator: Network
    perceptual: Perceptual
    betas: tuple[float, float]

    close_ups: ClassVar[bool] = False

    # The networks.

    def prepare(self, inputs: StepInputs, key: jax.Array) -> StepInputs:
        """Samples the noise, and adds whatever else needs the step's key or the whole batch."""
        keys = inputs.example_keys(jax.random.split(key)[1])
        noise = self.generator.sample_noise(keys, *inputs.labels.shape[1:])
        return dataclasses.replace(inputs, noise=noise)

    def generator_variables(self, trained: dict, frozen: dict) -> dict:
        """Puts the generator together from the two parts of a `Partition`."""
        return frozen | trained

    def generate(self, g: dict, inputs: StepInputs) -> tuple[Fake, dict]:
        """Returns the fakes, and the batch statistics that the generator then holds."""
        images, changed = self.generator.in_mode(inputs.mode).apply(
            g, inputs.labels, inputs.positions, inputs.noise, mutable=["batch_stats"]
        )
        return Fake(images), changed.get("batch_stats", {})

    def discriminate(self, d: dict, images: jax.Array, inputs: StepInputs) -> Any:
        """Returns the discriminator's output."""
        return self.discriminator.in_mode(inputs.mode).apply({"params": d}, images, inputs.labels)

    def perceive(self, images: jax.Array, inputs: StepInputs) -> list[jax.Array]:
        """Returns the perceptual network's feature maps."""
        return self.perceptual.features(inputs.constants.perceptual, images, inputs.mode.ops)

    # The losses. `on_fake` is `discriminate` of the fakes, which the step computes once for both.
    # They may be given a micro-batch, so each is a mean over pictures: see `StepInputs.whole`.

    @abc.abstractmethod
    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        """Returns the generator's loss."""

    @abc.abstractmethod
    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        """Returns the discriminator's loss."""

    # What is trained.

    def num_rows(self, num_classes: int) -> int:
        """Returns how many label channels the networks get in pre-training."""
        return num_classes

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        """Says what trains when the rows from `first_new` on are new. By default, everything."""
        return Partition(
            g={"params": model.params, "modulation": model.modulation},
            d=model.d_variables["params"],
            d_vectors=model.d_variables["vectors"],
            num_rows=self.num_rows(len(model.classes)),
            train_statistics=True,
        )

    def update_scalings(self, constants: Constants, num_rows: int) -> UpdateScalings:
        """Says which weights move more slowly, faster or not at all. By default, none does."""
        return optax.identity(), optax.identity()

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        """Returns `model` with the weights that `partition` gave to be trained."""
        d_variables = {"params": state.d, "vectors": state.vectors["d"]}
        return dataclasses.replace(model, **g, d_variables=d_variables)

    def add_classes(
        self,
        model: Model,
        infos: Sequence[ClassInfo],
        views: Sequence[View],
        perceptual: dict,
        seed: int,
    ) -> Model:
        """Returns `model` with new, untrained classes, which the `views` show."""
        return dataclasses.replace(model, class_info=(*model.class_info, *infos))

    def parameter_counts(self, size: int, class_counts: Sequence[int]) -> list[int]:
        """Returns the generator's size after stages that end with these many classes."""
        last = class_counts[-1]
        variables = self.generator.initial_variables(last, size, np.random.default_rng(0))
        total = self.generator.count_parameters(variables)
        per_class = row_size(variables["modulation"])
        return [total - (last - count) * per_class for count in class_counts]

    def adapt_crops(self, crops: Crops, model: Model) -> Crops:
        """Returns the stream of examples to train on."""
        return crops

    def prepare_base(self, model: Model, dataset: Dataset, views: Views, perceptual: dict) -> Model:
        """Adds to a base, before it trains, what it keeps of the data besides its weights."""
        return model
