"""What a training step changes, and what it only reads."""

from typing import Any

from flax import struct


@struct.dataclass
class State:
    """What a step changes.

    Attributes:
      g, d: the parts of the generator's and the discriminator's weights that are being trained.
      g_ema: a moving average of `g`, or None.
      vectors: "g" and "d", those of each network's spectral norm.
    """

    step: Any
    g: dict
    d: dict
    g_ema: dict | None
    batch_stats: dict
    vectors: dict
    g_optimiser: Any
    d_optimiser: Any


@struct.dataclass
class Constants:
    """What a step only reads. They are arguments, so runs that differ in them share a program.

    Attributes:
      g, d: the frozen parts of the weights.
      perceptual: the perceptual network's weights.
      rates: the generator's and the discriminator's learning rate.
      num_classes: how many rows are classes. In a task, further rows only pad the tables.
      first_added: the first row that the base lacks.
      first_new: the first row that this run adds; 0 in pre-training.
      g_start: the trained parts of the generator as they began, for a method that keeps them.
    """

    g: dict
    d: dict
    perceptual: dict
    seed: Any
    rates: Any
    num_classes: Any
    first_added: Any
    first_new: Any
    g_start: dict | None = None
