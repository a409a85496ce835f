"""One variant's models, stage by stage. Each is trained once, and read from its file after that."""

import dataclasses
import json
import logging
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from filit_jax import buckets
from filit_jax.api import settings
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale
from filit_jax.experiment.methods import FILIT, method_of, plan_of
from filit_jax.experiment.search import RateSearch, with_rates_times
from filit_jax.experiment.stages import Stage, all_training_photos, classes_after
from filit_jax.experiment.variants import MAIN, Variant
from filit_jax.files import write_json
from filit_jax.locks import require_locks
from filit_jax.methods.baselines import format_1
from filit_jax.model import container, file, packs
from filit_jax.model.model import Model
from filit_jax.training import devices
from filit_jax.training.pretraining import initial_model, pretrain
from filit_jax.training.task import learn_task

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Link:
    """A model to make: after which stage, from which photos, and where its files lie."""

    stage: int
    data: Dataset
    path: Path
    job: Path | None  # For training from nothing; None for a task.

    @property
    def seconds(self) -> float | None:
        """How long the process that finished it spent on it."""
        note = self.path.with_suffix(".json")
        return json.loads(note.read_bytes())["seconds"] if note.exists() else None


class Chain:
    """The `links` of a variant in a work directory. Without a `search`, the rates are as set."""

    def __init__(
        self,
        variant: Variant,
        config: ConfigDict,
        stages: list[Stage],
        workdir: Path,
        search: RateSearch | None = None,
    ) -> None:
        self._search = search
        self.variant = variant
        self._config = config
        self._stages = stages

        def path(folder: str, stem: str) -> Path:
            return workdir / "models" / ("" if folder == MAIN else folder) / f"{stem}.safetensors"

        owner = variant.base_folder
        last = len(stages) - 1
        if variant.joint:
            data = all_training_photos(stages)
            stem = f"joint{last:02d}"
            self.links = [Link(last, data, path(owner, stem), workdir / "jobs" / f"{owner}-{stem}")]
            return
        job = workdir / "base" if owner == MAIN else workdir / "jobs" / owner
        self.links = [Link(0, stages[0].train, path(owner, "base"), job)]
        for number, stage in enumerate(stages[1:], 1):
            # One order for every variant, so that the 5 shots are among the 10.
            order = np.random.default_rng([config.seed, number]).permutation(len(stage.train))
            shots = stage.train.select(np.sort(order[: variant.shots or None]))
            self.links.append(Link(number, shots, path(variant.folder, f"task{number:02d}"), None))

    def plan(self) -> Iterator[tuple[Link, int, int]]:
        """Yields each link with its steps and its generator's parameter count, training nothing."""
        config = self.variant.config(self._config)
        names = classes_after(self._stages)
        class_counts = [len(names[link.stage]) for link in self.links]
        method = method_of(self.variant.system, config)
        sizes = method.parameter_counts(config.scale.size, class_counts)
        new_counts = np.diff(class_counts, prepend=0).tolist()
        for link, size, new_classes in zip(self.links, sizes, new_counts, strict=True):
            schedule = settings.schedule_of(config, "train" if link.job else "learn")
            yield link, schedule.step_count(len(link.data), new_classes), size

    @property
    def _base_system(self) -> str:
        """A variant that shares FILIT's base trains it as FILIT does."""
        return FILIT if self.variant.shares_base else self.variant.system

    def _base_factor(self) -> float:
        return self._search.base_factor(self._base_system) if self._search else 1

    def task_factor(self) -> float:
        """Returns what its tasks' rates are multiplied by. Every process calls it."""
        return self._search.task_factor(self.variant.system, self.base) if self._search else 1

    def base(self) -> Model:
        """Reads the trained base. Every process calls it."""
        devices.wait_for_all()
        return self._fetch(self.links[0], None)

    def _pretrain(self, dataset: Dataset, folder: Path, factor: float) -> Model:
        config = self.variant.config(self._config)
        system = self._base_system
        plan = with_rates_times(plan_of(system, config), factor)
        model = initial_model(plan.method, dataset, Scale(**config.scale), config.seed)
        facts = {"VGG's hash": model.perceptual.sha256, **config.baselines.get(system, {})}
        return pretrain(plan, model, dataset, settings.workdir_of(folder, dataset, config, facts))

    def _make(self, link: Link, previous: Model | None) -> Model:
        what = "training" if link.job else f"task {link.stage}, {self._stages[link.stage].name},"
        if link.job:
            # On a CPU each compiled step holds thousands of the 65,530 memory maps that Linux
            # allows a process, and a new base seldom uses an earlier one's.
            jax.clear_caches()
        factor = self._base_factor() if link.job else self.task_factor()
        logger.info("%s: %s on %d photos.", self.variant.folder, what, len(link.data))
        start = time.monotonic()
        if link.job:
            model = self._pretrain(link.data, link.job, factor)
        else:
            assert previous is not None
            config = self.variant.config(self._config, task=True)
            plan = plan_of(self.variant.system, config, previous)
            model = learn_task(with_rates_times(plan, factor), previous, link.data)
        if devices.is_writer():
            require_locks()
            write_json(link.path.with_suffix(".json"), {"seconds": time.monotonic() - start})
            if previous and self.variant.stores_packs:
                added = model.classes[len(previous.classes) :]
                packs.save_pack(packs.pack(model, added), link.path)
            else:
                file.save(model, link.path)
            buckets.commit()
        return model

    def _load(self, previous: Model | None, path: Path) -> Model:
        if previous and self.variant.stores_packs:
            return packs.add(previous, path)
        config = self.variant.config(self._config)
        method = method_of(self.variant.system, config)
        try:
            return file.load(path, type(method.generator), type(method.discriminator))
        except container.OtherKindError:
            return format_1.load(path, method, Scale(**config.scale))

    def _fetch(self, link: Link, previous: Model | None) -> Model:
        """Gives every process the writer's model."""
        if devices.is_alone():
            return self._load(previous, link.path)
        content = devices.bytes_from_writer(link.path.read_bytes() if devices.is_writer() else b"")
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, link.path.name)
            copy.write_bytes(content)
            return self._load(previous, copy)

    def complete(self) -> None:
        """Trains whatever is missing. Every process calls it."""
        made = devices.from_writer(np.array([link.path.exists() for link in self.links]))
        if made.all():
            logger.info("%s: already trained.", self.variant.folder)
            return
        model = None
        for link, exists in zip(self.links, made, strict=True):
            model = self._fetch(link, model) if exists else self._make(link, model)

    def models(self) -> Iterator[tuple[Link, Model]]:
        """Reads the finished models, one at a time."""
        model = None
        for link in self.links:
            model = self._load(model, link.path)
            yield link, model
