"""A whole experiment: pre-train a base, learn the tasks in order, and check the recall."""

import contextlib
import dataclasses
import functools
import json
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from filit_jax.config import flatten, validate
from filit_jax.data.scenes import write_scenes
from filit_jax.experiment.recall import Exhibit, keeps_weights, recall
from filit_jax.experiment.stages import Stage, plan_stages
from filit_jax.files import write_atomically
from filit_jax.model.file import load, save
from filit_jax.model.model import Model
from filit_jax.training import devices
from filit_jax.training.learning import grow, learn
from filit_jax.training.pretraining import train
from filit_jax.training.workdir import check_unchanged, claim, fingerprint

logger = logging.getLogger(__name__)

# These change where things lie or how they run. The folders count through their fingerprints, so
# that more can be added to a finished run.
_FREE = (
    "runtime.",
    "data.root",
    "data.tfds_dir",
    "data.download",
    "perceptual.weights",
    "tasks.pictures",
    "tasks.folders",
    "tasks.prefixes",
)


@dataclasses.dataclass(frozen=True)
class Results:
    """What an experiment wrote, and what its forgetting check found."""

    last_model: str
    sheet: str
    compared_pictures: int
    changed_pictures: int
    older_weights_identical: bool

    @property
    def forgot(self) -> bool:
        """Whether anything that an earlier stage drew or held has changed."""
        return self.changed_pictures > 0 or not self.older_weights_identical

    def summary(self) -> str:
        """Returns a few lines for people."""
        weights = "are identical" if self.older_weights_identical else "DIFFER"
        return (
            f"Forgetting: {self.changed_pictures} of {self.compared_pictures} earlier pictures "
            f"changed; older weights {weights}.\n"
            f"Picture: {self.sheet}\nModel:   {self.last_model}"
        )


def _write_json(path: Path, content: Any) -> None:
    write_atomically(path, json.dumps(content, indent=2).encode())


def _record(config: ConfigDict, stages: list[Stage], workdir: Path) -> None:
    """Saves the settings and the split, unless models made under others are already there."""
    settings = {
        k: v
        for k, v in flatten(config).items()
        if not k.startswith(_FREE) and not k.endswith("_every")
    }
    settings |= {
        f"the fingerprint of stage {n}'s data": fingerprint(s.train) for n, s in enumerate(stages)
    }
    path = workdir / "settings.json"
    if path.exists() and any(workdir.glob("models/*.safetensors")):
        stored = json.loads(path.read_bytes())
        check_unchanged(workdir, stored, settings)
        settings = stored | settings
    _write_json(path, settings)
    split = [
        {
            "name": s.name,
            "train": [p.name for p in s.train.pairs],
            "test": [p.name for p in s.test.pairs],
        }
        for s in stages
    ]
    _write_json(workdir / "split.json", {"seed": config.seed, "stages": split})


def _made_once(path: Path, make: Callable[[], Model]) -> Model:
    """Returns the model at `path` in every process, making it first if the writer has none."""
    size = path.stat().st_size if devices.is_writer() and path.exists() else 0
    size = int(devices.from_writer(np.int32(size)))
    if not size:
        model = make()
        if devices.is_writer():
            save(model, path)
        return model
    logger.info("%s is already there.", path)
    content = devices.from_writer(
        np.fromfile(path, np.uint8) if devices.is_writer() else np.zeros(size, np.uint8)
    )
    if devices.is_writer():
        return load(path)
    with tempfile.TemporaryDirectory() as folder:
        content.astype(np.uint8).tofile(Path(folder, path.name))
        return load(Path(folder, path.name))


def run(config: ConfigDict, workdir: Path) -> Results | None:
    """Runs the experiment in `workdir`, from wherever it stopped. Only the writer gets results."""
    validate(config)
    writer = devices.is_writer()
    with contextlib.ExitStack() as stack:
        if writer:
            stack.enter_context(claim(workdir))
        root = config.data.root
        if config.data.scenes:
            root = (
                str(workdir / "data")
                if writer
                else stack.enter_context(tempfile.TemporaryDirectory())
            )
            write_scenes(Path(root), config.data.scenes, config.seed)
        base, *tasks = stages = plan_stages(config, root)
        if writer:
            _record(config, stages, workdir)

        logger.info(
            "The base: %d photos, %d classes.", len(base.train), len(base.train.classes) - 1
        )
        path = workdir / "models" / "base.safetensors"
        model = _made_once(path, lambda: train(base.train, config, workdir=workdir / "base"))
        exhibits = [Exhibit.of("The base", base, config.tasks.pictures, None, model)]
        kept = True
        for number, task in enumerate(tasks, 1):
            caption = f"Task {number}: {task.name}, from {len(task.train)} photos"
            logger.info("%s.", caption)
            path = workdir / "models" / f"task{number:02d}.safetensors"
            grown = _made_once(path, functools.partial(learn, model, task.train, config))
            untaught = grow(model, grown.class_info[len(model.classes) :], config.seed)
            exhibits.append(Exhibit.of(caption, task, config.tasks.pictures, untaught, grown))
            kept, model = kept and keeps_weights(model, grown), grown
        if not writer:
            return None
        sheet = workdir / "sheet.png"
        results = Results(str(path), str(sheet), *recall(exhibits, model, sheet), kept)
        _write_json(workdir / "results.json", dataclasses.asdict(results))
        return results
