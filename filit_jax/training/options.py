"""The typed settings of a run. docs/settings.md describes each."""

import dataclasses
import math
from pathlib import Path
from typing import Any

from filit_jax.outputs import Outputs


@dataclasses.dataclass(frozen=True)
class Runtime:
    """How a run is carried out. These may change when it is resumed."""

    precision: str = "auto"
    remat: bool = False
    micro_batch: int = 0
    workers: int = 0
    log_every: int = 50
    profile: bool = False


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast a run trains, and how it samples its photos.

    Attributes:
      section: the name of its settings, for messages.
      steps: None to go by `epochs`.
      added_steps: a task takes this many more `steps` for each new class after its first.
    """

    section: str
    steps: int | None
    added_steps: int
    epochs: int
    batch_size: int
    g_rate: float
    d_rate: float
    ema_decay: float
    flip: bool
    zoom: bool
    seed: int
    statistics_batches: int

    def step_count(self, photos: int, new_classes: int = 1) -> int:
        """The batch is taken as it is set: rounding it up for devices must not shorten a run."""
        if self.steps is None:
            return math.ceil(self.epochs * photos / self.batch_size)
        if self.steps == 0:
            return 0
        return self.steps + self.added_steps * (new_classes - 1)


@dataclasses.dataclass(frozen=True)
class Workdir:
    """Where a run is kept, so that it can be resumed.

    Attributes:
      settings: all that decides the state after a given step. A resumed run must have the same.
      config_json: the whole config, for people to read.
      outputs: checks a folder that a user chose. One inside an experiment or the cache needs none.
    """

    folder: Path
    settings: dict[str, Any]
    checkpoint_every: int
    preview_every: int = 0
    config_json: str = ""
    outputs: Outputs | None = None
