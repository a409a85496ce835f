"""The ways of training that an experiment can name, behind one interface."""

import dataclasses
from pathlib import Path
from typing import Any, Protocol

import jax
import numpy as np
from ml_collections import ConfigDict

from filit_jax.baselines import model as baseline_files
from filit_jax.baselines import training as baselines
from filit_jax.baselines.systems import make_system
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale
from filit_jax.model import file, packs
from filit_jax.model.model import Model
from filit_jax.model.tensors import row_size
from filit_jax.nets.generator import GeneratorLayout, initial_generator
from filit_jax.training import fine_tuning, learning, pretraining


class Method(Protocol):
    """Its models are `Drawer`s. `previous` is the model of the stage before, if there is one."""

    def train(self, dataset: Dataset, config: ConfigDict, workdir: Path) -> Any:
        """Trains from nothing, resumably."""

    def learn(self, previous: Any, shots: Dataset, config: ConfigDict) -> Any:
        """Learns one task."""

    def save(self, model: Any, previous: Any, path: Path) -> None:
        """Writes a model."""

    def load(self, previous: Any, config: ConfigDict, path: Path) -> Any:
        """Reads what `save` wrote."""

    def sizes(self, config: ConfigDict, ends: list[int]) -> list[int]:
        """Returns the parameter counts after stages that end with these numbers of classes."""

    def width(self, config: ConfigDict) -> int:
        """Returns the generator's narrowest width."""


@dataclasses.dataclass(frozen=True)
class Filit:
    """FILIT, or with `fine_tunes`, FILIT-SFT. With `packed`, a task's file holds only its rows."""

    fine_tunes: bool = False
    packed: bool = False

    def train(self, dataset: Dataset, config: ConfigDict, workdir: Path) -> Model:
        return pretraining.train(dataset, config, workdir=workdir)

    def learn(self, previous: Model, shots: Dataset, config: ConfigDict) -> Model:
        teach = fine_tuning.fine_tune if self.fine_tunes else learning.learn
        return teach(previous, shots, config)

    def save(self, model: Model, previous: Model | None, path: Path) -> None:
        if self.packed and previous:
            packs.save_pack(packs.pack(model, model.classes[len(previous.classes) :]), path)
        else:
            file.save(model, path)

    def load(self, previous: Model | None, config: ConfigDict, path: Path) -> Model:
        if self.packed and previous:
            return packs.add(previous, packs.load_pack(path))
        return file.load(path)

    def sizes(self, config: ConfigDict, ends: list[int]) -> list[int]:
        variables = initial_generator(
            np.random.default_rng(0), GeneratorLayout(**config.generator), 1
        )
        shared = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
        return [shared + classes * row_size(variables["modulation"]) for classes in ends]

    def width(self, config: ConfigDict) -> int:
        return config.generator.widths[-1]


@dataclasses.dataclass(frozen=True)
class Other:
    """The baseline with this section of the `baselines` settings."""

    section: str

    def train(self, dataset: Dataset, config: ConfigDict, workdir: Path) -> Any:
        return baselines.train(make_system(self.section, config), dataset, config, workdir)

    def learn(self, previous: Any, shots: Dataset, config: ConfigDict) -> Any:
        return baselines.learn(previous, shots, config)

    def save(self, model: Any, previous: Any, path: Path) -> None:
        baseline_files.save(model, path)

    def load(self, previous: Any, config: ConfigDict, path: Path) -> Any:
        return baseline_files.load(path, make_system(self.section, config), Scale(**config.scale))

    def sizes(self, config: ConfigDict, ends: list[int]) -> list[int]:
        return baselines.sizes(make_system(self.section, config), config.scale.size, ends)

    def width(self, config: ConfigDict) -> int:
        return make_system(self.section, config).width
