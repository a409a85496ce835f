"""One variant's models, stage by stage. Each is trained once, and read from its file after that."""

import dataclasses
import json
import logging
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from filit_jax.config import step_count
from filit_jax.data.dataset import Dataset, joined
from filit_jax.experiment.stages import Stage, classes_after
from filit_jax.experiment.variants import MAIN, Variant
from filit_jax.files import write_json
from filit_jax.training import devices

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
    """The `links` of a variant in a work directory."""

    def __init__(
        self, variant: Variant, config: ConfigDict, stages: list[Stage], workdir: Path
    ) -> None:
        self.variant, self._config, self._stages = variant, config, stages

        def path(folder: str, stem: str) -> Path:
            return workdir / "models" / ("" if folder == MAIN else folder) / f"{stem}.safetensors"

        owner, last = MAIN if variant.shares_base else variant.name, len(stages) - 1
        if variant.joint:
            data = joined([stage.train for stage in stages], classes_after(stages)[-1])
            stem = f"joint{last:02d}"
            self.links = [Link(last, data, path(owner, stem), workdir / "jobs" / f"{owner}-{stem}")]
            return
        job = workdir / "base" if owner == MAIN else workdir / "jobs" / owner
        self.links = [Link(0, stages[0].train, path(owner, "base"), job)]
        for number, stage in enumerate(stages[1:], 1):
            # Fewer shots are a subset of more.
            order = np.random.default_rng([config.seed, number]).permutation(len(stage.train))
            shots = stage.train.select(np.sort(order[: variant.shots or None]))
            self.links.append(Link(number, shots, path(variant.folder, f"task{number:02d}"), None))

    def plan(self) -> Iterator[tuple[Link, int, int]]:
        """Yields each link with its steps and its generator's parameter count, training nothing."""
        config, names = self.variant.config(self._config), classes_after(self._stages)
        sizes = self.variant.method.sizes(config, [len(names[link.stage]) for link in self.links])
        for link, size in zip(self.links, sizes, strict=True):
            section = config.train if link.job else config.learn
            yield link, step_count(section, len(link.data)), size

    def _make(self, link: Link, previous: Any) -> Any:
        method, config = self.variant.method, self.variant.config(self._config, not link.job)
        what = "training" if link.job else f"task {link.stage}, {self._stages[link.stage].name},"
        logger.info("%s: %s on %d photos.", self.variant.folder, what, len(link.data))
        start = time.monotonic()
        if link.job:
            # On a CPU each compiled step holds thousands of the 65,530 memory maps that Linux
            # allows a process, and a new base seldom uses an earlier one's.
            jax.clear_caches()
            model = method.train(link.data, config, link.job)
        else:
            model = method.learn(previous, link.data, config)
        if devices.is_writer():
            write_json(link.path.with_suffix(".json"), {"seconds": time.monotonic() - start})
            method.save(model, previous, link.path)
        return model

    def _load(self, previous: Any, path: Path) -> Any:
        return self.variant.method.load(previous, self.variant.config(self._config), path)

    def _fetch(self, link: Link, previous: Any) -> Any:
        """Gives every process the writer's model, since hosts need not share a disk."""
        if devices.is_alone():
            return self._load(previous, link.path)
        size = devices.from_writer(np.int32(devices.is_writer() and link.path.stat().st_size))
        content = (
            np.fromfile(link.path, np.uint8) if devices.is_writer() else np.zeros(size, np.uint8)
        )
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, link.path.name)
            devices.from_writer(content).astype(np.uint8).tofile(copy)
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

    def models(self) -> Iterator[tuple[Link, Any]]:
        """Reads the finished models, one at a time."""
        model = None
        for link in self.links:
            model = self._load(model, link.path)
            yield link, model
