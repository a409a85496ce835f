"""Pre-training a base: every weight, on all of its classes."""

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from filit_jax.config import resolve, step_count
from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.scale import Scale
from filit_jax.data.views import open_views
from filit_jax.errors import FilitError
from filit_jax.model.model import ClassInfo, Model
from filit_jax.nets.discriminator import DiscriminatorLayout, initial_discriminator
from filit_jax.nets.generator import GeneratorLayout, initial_generator
from filit_jax.training import devices, loop, transfer
from filit_jax.training.perception import load_perceptual, name_perceptual
from filit_jax.training.step import (
    Constants,
    Recipe,
    State,
    initial_state,
    make_recipe,
    parallel_statistics,
    parallel_step,
)
from filit_jax.training.workdir import claim, training_settings

logger = logging.getLogger(__name__)


def initial_model(dataset: Dataset, config: ConfigDict) -> Model:
    """Returns an untrained base with a row for each of the data's classes."""
    generator = GeneratorLayout(**config.generator)
    discriminator = DiscriminatorLayout(**config.discriminator)
    rows, seen = len(dataset.classes), dataset.pixels.sum(axis=0) > 0
    random = np.random.default_rng(config.seed)
    return Model(
        generator,
        discriminator,
        Scale(**config.scale),
        name_perceptual(config.perceptual),
        tuple(ClassInfo(name, seen=bool(s)) for name, s in zip(dataset.classes, seen, strict=True)),
        **initial_generator(random, generator, rows),
        discriminator=initial_discriminator(random, discriminator, rows),
        prototypes=np.zeros((rows, 0), np.float32),
    )


def starting_point(
    model: Model, config: ConfigDict, perceptual: dict
) -> tuple[Recipe, State, Constants]:
    """Returns what the step needs to train all of `model`."""
    rows = len(model.classes)
    recipe = make_recipe(
        model, config.train, config.runtime, rows, ema_decay=config.train.ema_decay
    )
    g = {"params": model.params, "modulation": model.modulation}
    d, vectors = model.discriminator["params"], model.discriminator["vectors"]
    state = initial_state(recipe, g, d, model.batch_stats, vectors, (np.ones(rows, bool),) * 2)
    return recipe, state, Constants({}, {}, perceptual, np.uint32(config.seed), np.int32(rows))


def _snapshot(
    model: Model, recipe: Recipe, crops: Crops, batch_size: int, count: int, state: State
) -> Model:
    """Returns the model that `state` stands for, with statistics measured for its very weights."""
    g = state.g_average or state.g
    variables = devices.replicate({**g, "batch_stats": state.batch_stats})
    with crops.batches(batch_size, range(count), devices.shard()) as batches:
        statistics = [
            devices.to_host(parallel_statistics(recipe)(variables, batch, np.int32(index)))
            for index, batch in enumerate(devices.prefetch(batches))
        ]
    return dataclasses.replace(
        model,
        **g,
        batch_stats=jax.tree.map(lambda *values: np.mean(values, 0), *statistics),
        discriminator={"params": state.d, "vectors": state.vectors},
    )


def _resume(
    checkpoints: Any, state: State, settings: dict[str, Any], wanted: int
) -> tuple[State, int]:
    """Returns the writer's newest state, or `state`, and the run's batch size, in every process."""
    restored = checkpoints.restore(state, settings) if checkpoints else None
    recorded = 0
    if restored:
        state, recorded = restored[0], restored[1]["global batch"]
        logger.info("Resuming from step %d.", state.step)
    state, recorded = devices.from_writer((state, np.int32(recorded)))
    if recorded % jax.device_count():
        raise FilitError(
            f"The run's batch of {recorded} cannot be split over {jax.device_count()} devices."
        )
    return state, int(recorded) or devices.global_batch_size(wanted)


def train(
    dataset: Dataset,
    config: ConfigDict | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    workdir: str | Path | None = None,
) -> Model:
    """Trains a base on all of the data's classes.

    Args:
      dataset: from `read_dataset`.
      config: from `preset`; by default "cpu".
      steps: in place of `config.train.steps`. With 0, the model is only initialised.
      seed: in place of `config.seed`.
      workdir: for checkpoints, logs and previews. A run that was begun there is resumed.
    """
    config = resolve(config, "train", steps, seed)
    model = initial_model(dataset, config)
    if step_count(config.train, len(dataset), 1) == 0:
        return model
    with contextlib.ExitStack() as stack:
        # Imported here because they are slow to load, and an untrained model needs neither.
        from filit_jax.training.checkpoints import Checkpoints
        from filit_jax.training.journal import Journal

        folder = Path(workdir).expanduser() if workdir is not None and devices.is_writer() else None
        if folder:
            stack.enter_context(claim(folder))
        checkpoints = Checkpoints(folder / "checkpoints") if folder else None
        perceptual, weights = load_perceptual(model.perceptual, config.perceptual.weights)
        model = dataclasses.replace(model, perceptual=perceptual)
        settings = training_settings(dataset, config) | {
            "the perceptual weights' hash": perceptual.sha256
        }
        recipe, state, constants = starting_point(model, config, weights)
        state, batch_size = _resume(checkpoints, state, settings, config.train.batch_size)
        remaining = range(int(state.step), step_count(config.train, len(dataset), batch_size))
        if remaining.start > remaining.stop:
            raise FilitError(
                f"{workdir}: already at step {remaining.start}, past {remaining.stop}."
            )

        views = stack.enter_context(open_views(dataset, model.scale))
        crops = Crops(
            views, model.scale.size, config.seed, flip_table(dataset) if config.train.flip else None
        )
        snapshot = functools.partial(
            _snapshot, model, recipe, crops, batch_size, config.train.statistics_batches
        )
        journal = Journal(folder, config, model, views, remaining.start) if folder else None
        if journal:
            stack.callback(journal.close)

        def save(step: int, state: State) -> None:
            if checkpoints:
                checkpoints.save(step, state, settings | {"global batch": batch_size})

        def preview(step: int, state: State) -> None:
            if step < remaining.stop:
                current = snapshot(state)  # Every process takes part in this.
                if journal:
                    journal.preview(step, current)

        hooks = loop.Hooks(config.runtime.log_every)
        if workdir is not None:
            hooks = loop.Hooks(
                config.runtime.log_every,
                journal.losses if journal else None,
                config.train.checkpoint_every,
                save,
                config.train.preview_every,
                preview,
                folder / "tensorboard" if folder and config.runtime.profile else None,
            )
        if remaining:
            step, constants = parallel_step(recipe), devices.replicate(constants)
            with crops.batches(
                batch_size, remaining, devices.shard(), config.runtime.workers
            ) as batches:
                state = loop.run(
                    lambda s, b: step(s, constants, b), state, batches, remaining, "train", hooks
                )

        model = snapshot(state)
        if journal and config.train.preview_every:
            journal.preview(remaining.stop, model)
        shown = (views[index] for index in transfer.representatives(dataset))
        prototypes = transfer.prototypes(
            shown, len(model.classes), model.scale.size, perceptual, weights
        )
        return dataclasses.replace(model, prototypes=devices.from_writer(prototypes))
