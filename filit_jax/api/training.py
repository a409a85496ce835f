"""`filit_jax.train` and `filit_jax.learn`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from filit_jax import notebook
from filit_jax.api import settings
from filit_jax.config import input_files, preset, resolve, validate
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale
from filit_jax.errors import FilitError
from filit_jax.model.file import as_model, check_storable, hashes
from filit_jax.model.model import Model
from filit_jax.nets import Generator
from filit_jax.outputs import Outputs
from filit_jax.readers.reading import as_dataset
from filit_jax.tensors import digest
from filit_jax.training.pretraining import Scoring, initial_model, pretrain, warm_start
from filit_jax.training.step import ExtraLoss
from filit_jax.training.task import learn_task
from filit_jax.training.trainer import Plan, Progress
from filit_jax.training.workdir import WORKDIR, open_workdir
from filit_jax.weights.perceptual import load_perceptual


def train(
    dataset: Dataset | str | Path,
    config: ConfigDict | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    workdir: str | Path | None = None,
    start: Model | str | Path | None = None,
    test: Dataset | str | Path | None = None,
    generator: type[Generator] | None = None,
    losses: Mapping[str, ExtraLoss] | None = None,
    watch: Callable[[Progress], None] | None = None,
    force: bool = False,
) -> Model:
    """Trains a base on all of the data's classes.

    Args:
      dataset: a `Dataset`, or the path of one.
      config: from `preset`; by default "cpu", or "small" for FILIT's own generator.
      steps: in place of `config.train.steps`. With 0, the model is only initialised.
      seed: in place of `config.seed`.
      workdir: for checkpoints, logs and previews, on a disk or on gs://. A run that was begun
        there is resumed.
      start: a model whose architecture and weights to start from. Classes are matched by name.
      test: the photos that `config.train.score_every` scores against; by default, `dataset`'s.
      generator: a subclass of `nets.Generator`, such as one with another modulation.
      losses: further terms of the generator's loss, by name. Each maps the generated images,
        [B, H, W, 3] in [-1, 1], and the `StepInputs` to a weighted scalar.
      watch: is called before the first step and after every fifth, and may raise to stop.
      force: use a `workdir` that holds other files.
    """
    start = None if start is None else as_model(start)
    if config is None:
        config = preset("small" if generator else settings.train_preset(start))
    config = resolve(config, "train", steps, seed)
    dataset = as_dataset(dataset)
    with contextlib.nullcontext() if workdir is None else open_workdir(workdir, WORKDIR) as folder:
        if folder:
            config = settings.as_begun_in(folder, config)
            # Release 0.1.0 had none of these, so its checkpoints cannot be compared in them.
            if config.edition == 1 and (start or generator or losses):
                raise FilitError(
                    f"{folder}: begun from scratch, with FILIT's own generator and losses. "
                    "Choose another work directory."
                )
        if start is not None:
            config = settings.with_architecture_of(start, config)
            validate(config)
        method = settings.pretraining_of(_networks(config, start, generator), config.train)
        model = initial_model(method, dataset, Scale(**config.scale), config.seed)
        if start is not None:
            model = warm_start(model, start)
        check_storable(model)
        schedule = settings.schedule_of(config, "train")
        if not schedule.step_count(len(dataset)):
            return model

        outputs = Outputs(*input_files(config), force=force)
        perceptual, weights = load_perceptual(model.perceptual, config.perceptual.weights)
        model = dataclasses.replace(model, perceptual=perceptual)
        facts = _facts(model, start, losses or {})
        kept = settings.workdir_of(folder, dataset, config, facts, outputs) if folder else None
        scoring = _scoring(config, dataset if test is None else test, model.scale)
        plan = Plan(method, schedule, settings.runtime_of(config), weights, losses or {}, watch)
        return pretrain(plan, model, dataset, kept, scoring)


def _networks(
    config: ConfigDict, start: Model | None, generator: type[Generator] | None
) -> settings.Networks:
    if start is None:
        return settings.networks_of(config, generator)
    if generator not in (None, type(start.generator)):
        raise FilitError(
            f"The model to start from has a {type(start.generator).__name__}, "
            "so leave `generator` out."
        )
    return start.generator, start.discriminator, start.perceptual


def _facts(model: Model, start: Model | None, losses: Mapping[str, ExtraLoss]) -> dict[str, Any]:
    """Returns what a resumed run must share with its first part, besides settings and data."""
    return {
        "the extra losses": sorted(losses),
        "the starting model": "" if start is None else digest({}, hashes(start))[:16],
        "VGG's hash": model.perceptual.sha256,
        "the generator": type(model.generator).__name__,
    }


def _scoring(config: ConfigDict, photos: Dataset | str | Path, scale: Scale) -> Scoring | None:
    if not config.train.score_every:
        return None
    from filit_jax.api.evaluation import training_scorer  # Slow to load, and seldom used.

    return Scoring(config.train.score_every, training_scorer(as_dataset(photos), scale, config))


def learn(
    model: Model | str | Path,
    dataset: Dataset | str | Path,
    config: ConfigDict | None = None,
    *,
    classes: Sequence[str] | Mapping[str, str] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    donor: str | None = None,
    losses: Mapping[str, ExtraLoss] | None = None,
    watch: Callable[[Progress], None] | None = None,
) -> Model:
    """Returns `model` with more classes. All that it drew before, it draws the same.

    Args:
      model: a `Model`, which is left as it is, or a path or a shipped model's name.
      dataset: the shots, or their path. Classes are matched with the model's by name.
      config: from `preset`; by default "cpu" for a styled generator, and else "small". Only
        `seed`, `learn`, `runtime` and `perceptual.weights` are read.
      classes: the data's classes to learn, or a map from them to new names. By default, all that
        have pixels and that the model lacks. Other unknown classes count as unlabelled.
      steps: exactly this many, whatever the config. With 0, each class is only as it starts.
      seed: in place of `config.seed`.
      donor: the class that every new one starts from; by default, FILIT's generator takes the
        most alike base class, and the styled one a plain surface.
      losses: as for `train`.
      watch: as for `train`. In a notebook, it shows an example by default.
    """
    model = as_model(model)
    dataset = as_dataset(dataset)
    if config is None:
        config = preset(settings.learn_preset(model))
    config = resolve(config, "learn", steps, seed)
    if donor is not None:
        model.rows_of([donor])  # Refuses an unknown name before anything is downloaded.
    if not watch and notebook.in_notebook():
        watch = functools.partial(_show_inline, notebook.live_output())
    _, weights = load_perceptual(model.perceptual, config.perceptual.weights)
    method = settings.task_of(model, config.learn, donor)
    schedule = settings.schedule_of(config, "learn")
    plan = Plan(method, schedule, settings.runtime_of(config), weights, losses or {}, watch)
    return learn_task(plan, model, dataset, classes)


def _show_inline(update: Callable, progress: Progress) -> None:
    photo, labels = progress.example
    caption = f"A shot, its label map, and the picture after {progress.step} steps"
    update(notebook.show(photo, labels, progress.model.generate(labels), caption=caption))
