"""A trained baseline: its pictures and its file."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from filit_jax.baselines.layers import Mode
from filit_jax.baselines.system import System
from filit_jax.compilation import bounded_jit
from filit_jax.data.scale import Scale
from filit_jax.model import container
from filit_jax.model.drawing import as_keys, as_pixels, draw_at
from filit_jax.model.tensors import digest
from filit_jax.nets.compute import choose_compute


@functools.partial(bounded_jit, static=2)
def _render(
    system: System, mode: Mode, variables: dict, labels: Any, positions: Any, key_data: Any
) -> jax.Array:
    inputs = labels[None], positions[None], as_keys(key_data)
    return as_pixels(system.generator(mode).apply(variables, *inputs))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Baseline:
    """A `Drawer` of another system than FILIT.

    Attributes:
      ends: the number of classes after each stage.
      generator: what the system stores, with any spectral norm already applied.
      discriminator: "params" and spectral "vectors", for the next task to start from.
    """

    system: System
    scale: Scale
    classes: list[str]
    ends: tuple[int, ...]
    generator: dict
    batch_stats: dict = dataclasses.field(default_factory=dict)
    discriminator: dict = dataclasses.field(default_factory=dict)

    @property
    def parameters(self) -> int:
        """The generator's parameter count."""
        return self.system.size(self.generator)

    @functools.cached_property
    def _placed(self) -> Any:
        stored = jax.device_put(
            {"batch_stats": self.batch_stats, "params": self.generator["params"]}
        )

        @functools.lru_cache(maxsize=1)
        def place(selection: Any) -> tuple[dict, int]:
            variables, rows = self.system.for_drawing(self.generator, selection, len(self.classes))
            own = {k: v for k, v in variables.items() if v is not self.generator["params"]}
            return stored | jax.device_put(own), rows

        return place

    def generate(
        self, label_map: Any, seed: int = 0, *, name: str = "", precision: str = "auto"
    ) -> np.ndarray:
        """Maps integer [H, W] rows to uint8 [H, W, 3]."""

        def render(labels: np.ndarray, positions: np.ndarray, key_data: np.ndarray) -> jax.Array:
            selection, labels = self.system.selection(labels, self.ends)
            variables, rows = self._placed(selection)
            mode = Mode(rows, choose_compute(precision))
            return _render(self.system, mode, variables, labels, positions, key_data)

        multiple = math.lcm(self.system.multiple, self.scale.size // 2)
        shape = self.scale.shape(*label_map.shape)
        return draw_at(render, label_map, shape, multiple, f"{seed}:{name}")


def save(model: Baseline, path: Path) -> None:
    """Writes `model`, whole or not at all."""
    facts = {"system": model.system.settings, "classes": model.classes, "ends": model.ends}
    tensors = {part: getattr(model, part) for part in ("generator", "batch_stats", "discriminator")}
    container.write(path, "baseline", facts | {"sha256": digest(tensors, facts)}, tensors)


def load(path: Path, system: System, scale: Scale) -> Baseline:
    """Reads a model of `system`, whose sizes the experiment's settings hold."""
    with container.read(path, "baseline") as (header, tensors):
        facts = {"system": system.settings, "classes": header["classes"], "ends": header["ends"]}
        if header["sha256"] != digest(tensors, facts):
            raise container.disagreement(path)
        return Baseline(system, scale, header["classes"], tuple(header["ends"]), **tensors)
