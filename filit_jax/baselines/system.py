"""What a baseline must say of itself for the shared step to train it and for it to draw."""

import abc
import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
from flax import linen as nn

from filit_jax.baselines.layers import Mode
from filit_jax.nets.perceptual import Perceptual
from filit_jax.training import losses

Terms = dict[str, jax.Array]


@dataclasses.dataclass(frozen=True)
class Turn:
    """One device's share of one step.

    Attributes:
      real: [B, H, W, 3] in [-1, 1].
      key: the same on every device.
      keys: [B], one for each example.
    """

    system: "System"
    mode: Mode
    labels: jax.Array
    positions: jax.Array
    real: jax.Array
    key: jax.Array
    keys: jax.Array
    perceptual: Perceptual
    perceptual_params: dict

    def draw(self, g: dict) -> tuple[jax.Array, dict]:
        """Returns a fake for each label map, and the batch statistics."""
        inputs = self.labels, self.positions, self.keys
        fake, changed = self.system.generator(self.mode).apply(g, *inputs, mutable=["batch_stats"])
        return fake, changed.get("batch_stats", {})

    def judge(self, d: dict, images: Any) -> Any:
        """Returns what the discriminator makes of `images`."""
        return self.system.discriminator(self.mode).apply({"params": d}, images, self.labels)

    def perceptual_distance(self, fake: jax.Array) -> jax.Array:
        """Returns the VGG loss, unweighted."""
        real, fake_levels = (
            self.perceptual.features(self.perceptual_params, images, self.mode.compute)
            for images in (self.real, fake)
        )
        return losses.perceptual_distance(real, fake_levels, self.perceptual.level_weights)


@dataclasses.dataclass(frozen=True)
class System(abc.ABC):
    """A generator, its discriminator and their losses.

    `stored` is always a trained generator's tree: "params", and whatever else the system keeps.

    Attributes:
      width: the generator's and the discriminator's narrowest layers have this many channels.
      halvings: how many layers of a PatchGAN have stride 2.
    """

    width: int
    halvings: int

    settings: ClassVar[str]  # Its section of the `baselines` settings.
    betas: ClassVar[tuple[float, float]]
    uses_vgg: ClassVar[bool] = False
    ema_decay: ClassVar[float] = 0.0  # In pre-training, where the settings ask for none.
    learns_rows: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def multiple(self) -> int:
        """What a label map's sides must be multiples of."""

    @abc.abstractmethod
    def generator(self, mode: Mode) -> nn.Module:
        """Maps [B, H, W] rows, [B, H, W, 2] positions and [B] keys to [B, H, W, 3] in [-1, 1]."""

    @abc.abstractmethod
    def discriminator(self, mode: Mode) -> nn.Module:
        """Takes pictures and their label maps."""

    @abc.abstractmethod
    def g_terms(self, turn: Turn, g: dict, d: dict) -> tuple[Terms, Any, dict]:
        """Returns the generator's weighted losses, its fakes and its batch statistics."""

    @abc.abstractmethod
    def d_terms(self, turn: Turn, d: dict, fakes: Any) -> Terms:
        """Returns the discriminator's weighted losses."""

    def rows(self, classes: int) -> int:
        """Returns the label channels that training gives to this many classes."""
        return classes

    def size(self, stored: dict) -> int:
        """Returns the generator's parameter count."""
        return sum(leaf.size for leaf in jax.tree.leaves(stored))

    def variables(self, trained: dict, frozen: dict) -> dict:
        """Puts the generator together from what a step trains and what it only reads."""
        return frozen | trained

    def begin_task(self, stored: dict, fresh: dict, first: int) -> tuple[dict, dict]:
        """Returns the parts to train and those to read.

        `fresh` is an untrained generator with room for the new classes, which start at `first`.
        """
        raise NotImplementedError(f"{type(self).__name__} does not learn task by task.")

    def end_task(self, stored: dict, trained: dict, classes: int) -> dict:
        """Returns what to store of `trained`. Before pre-training, `stored` is empty."""
        return stored | trained

    def selection(self, labels: np.ndarray, ends: tuple[int, ...]) -> tuple[Any, np.ndarray]:
        """Returns what to pass `for_drawing` for a map, and the labels for those weights.

        `ends` holds the number of classes after each stage.
        """
        return None, labels

    def for_drawing(self, stored: dict, selection: Any, classes: int) -> tuple[dict, int]:
        """Returns the generator's variables and their number of label channels."""
        return stored, self.rows(classes)
