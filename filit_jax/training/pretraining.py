"""Pre-training a base: every weight, on all of its classes."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from filit_jax.config import input_files, resolve, step_count
from filit_jax.data.dataset import Dataset, require_dataset
from filit_jax.data.lighting import Lighting
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.scale import Scale
from filit_jax.data.views import open_views
from filit_jax.errors import FilitError
from filit_jax.files import local_path
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.file import check_storable
from filit_jax.model.model import Model
from filit_jax.nets.discriminator import DiscriminatorLayout, initial_discriminator
from filit_jax.nets.generator import GeneratorLayout, initial_generator
from filit_jax.outputs import Outputs
from filit_jax.training import devices, loop, transfer
from filit_jax.training.perception import load_perceptual, name_perceptual
from filit_jax.training.recipe import Recipe, make_recipe
from filit_jax.training.state import Constants, State, initial_state
from filit_jax.training.step import bound_step, parallel_statistics
from filit_jax.training.workdir import training_settings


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
    recipe = make_recipe(model, config.train, config.runtime, rows)
    g = {"params": model.params, "modulation": model.modulation}
    constants = Constants({}, {}, perceptual, np.uint32(config.seed), np.int32(rows))
    d, everything = model.discriminator["params"], np.ones(rows, bool)
    return recipe, initial_state(recipe, model, constants, g, d, (everything,) * 2), constants


def measured_statistics(
    measure: Callable[[dict, Any, Any], dict],
    variables: dict,
    crops: Crops,
    batch_size: int,
    count: int,
) -> dict:
    """Averages the batch statistics that `measure` finds for `variables`, over `count` batches."""
    variables = devices.replicate(variables)
    with crops.batches(batch_size, range(count), devices.shard()) as batches:
        statistics = [
            devices.to_host(measure(variables, batch, np.int32(index)))
            for index, batch in enumerate(devices.prefetch(batches))
        ]
    return jax.tree.map(lambda *values: np.mean(values, 0), *statistics)


def _snapshot(
    model: Model, recipe: Recipe, crops: Crops, batch_size: int, count: int, state: State
) -> Model:
    """Returns the model that `state` stands for, with statistics measured for its very weights."""
    g = state.g_average or state.g
    variables, measure = {**g, "batch_stats": state.batch_stats}, parallel_statistics(recipe)
    return dataclasses.replace(
        model,
        **g,
        batch_stats=measured_statistics(measure, variables, crops, batch_size, count),
        # Without the critic, which is quick to train again.
        discriminator={
            name: {part: trained[part] for part in model.discriminator[name]}
            for name, trained in (("params", state.d), ("vectors", state.vectors))
        },
    )


def train(
    dataset: Dataset,
    config: ConfigDict | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    workdir: str | Path | None = None,
    force: bool = False,
) -> Model:
    """Trains a base on all of the data's classes.

    Args:
      dataset: from `read_dataset`.
      config: from `preset`; by default "cpu".
      steps: in place of `config.train.steps`. With 0, the model is only initialised.
      seed: in place of `config.seed`.
      workdir: for checkpoints, logs and previews. A run that was begun there is resumed.
      force: use a `workdir` that holds other files.
    """
    require_dataset(dataset)
    workdir = None if workdir is None else local_path(workdir)
    config = resolve(config, "train", steps, seed)
    model = initial_model(dataset, config)
    check_storable(model)
    if step_count(config.train, len(dataset)) == 0:
        return model
    # Imported here because Orbax is slow to load, and an untrained model does not need it.
    from filit_jax.training.job import open_job

    outputs = Outputs(*input_files(config), force=force)
    with open_job(workdir, outputs) as job, open_views(dataset, model.scale) as views:
        perceptual, weights = load_perceptual(model.perceptual, config.perceptual.weights)
        model = dataclasses.replace(model, perceptual=perceptual)
        settings = training_settings(dataset, config) | {"VGG's hash": perceptual.sha256}
        recipe, state, constants = starting_point(model, config, weights)
        state, batch_size = job.resume(state, settings, config.train.batch_size)
        todo = range(int(state.step), step_count(config.train, len(dataset)))
        if todo.start > todo.stop:
            raise FilitError(f"{workdir}: already at step {todo.start}, past {todo.stop}.")

        flips = flip_table(dataset) if config.train.flip else None
        lighting = Lighting.of(views, len(model.classes)) if config.train.lighting else None
        crops = Crops(views, model.scale.size, config.seed, flips, lighting=lighting)
        snapshot = functools.partial(
            _snapshot, model, recipe, crops, batch_size, config.train.statistics_batches
        )
        overview = {
            "shared": model.params,
            "tables": model.modulation,
            "discriminator": model.discriminator["params"],
        }
        hooks = job.begin(config, overview, views, todo, snapshot)
        if todo:
            with crops.batches(
                batch_size, todo, devices.shard(), config.runtime.workers
            ) as batches:
                state = loop.run(
                    bound_step(recipe, constants), state, batches, todo, "train", hooks
                )

        model = snapshot(state)
        if config.train.preview_every:
            job.preview(todo.stop, model)
        shown = (views[index] for index in transfer.representatives(dataset))
        prototypes = transfer.prototypes(
            shown, len(model.classes), model.scale.size, perceptual, weights
        )
        return dataclasses.replace(model, prototypes=devices.from_writer(prototypes))
