"""Pre-training a baseline and teaching it a task, with FILIT's data, steps, batches and loop."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from filit_jax.baselines.layers import SPECTRAL, Mode
from filit_jax.baselines.model import Baseline
from filit_jax.baselines.step import Contest, parallel_statistics, parallel_step
from filit_jax.baselines.system import System
from filit_jax.config import step_count
from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.scale import Scale
from filit_jax.data.shots import shot_views
from filit_jax.data.views import open_views
from filit_jax.nets import initial
from filit_jax.nets.compute import Compute, choose_compute
from filit_jax.nets.discriminator import initial_vectors, normalise_spectrally
from filit_jax.training import devices, learning, loop
from filit_jax.training.job import open_job
from filit_jax.training.perception import load_perceptual, name_perceptual
from filit_jax.training.pretraining import measured_statistics
from filit_jax.training.state import Constants, State
from filit_jax.training.workdir import training_settings


def initial_weights(system: System, classes: int, size: int, seed: Any) -> tuple[dict, dict]:
    """Returns an untrained generator's variables and a discriminator's params, in NumPy."""
    mode, random = Mode(system.rows(classes), Compute()), np.random.default_rng(seed)
    labels, images = np.zeros((1, size, size), np.int32), np.zeros((1, size, size, 3), np.float32)
    generator, discriminator = system.generator(mode), system.discriminator(mode)
    g = initial.draw(lambda key: generator.init(key, labels, images[..., :2], key[None]), random)
    return g, initial.draw(lambda key: discriminator.init(key, images, labels), random)["params"]


def _spectral_vectors(weights: dict) -> dict:
    # All of the U-Net discriminator's kernels are normalised, and elsewhere those marked by name.
    marked = {
        path: leaf
        for path, leaf in traverse_util.flatten_dict(weights).items()
        if path[0] == "unet" or path[-2].endswith(SPECTRAL)
    }
    return initial_vectors(np.random.default_rng(0), traverse_util.unflatten_dict(marked))


def _prepare(
    system: System, config: ConfigDict, classes: int, frozen: dict
) -> tuple[Contest, Constants]:
    """`frozen` is empty in pre-training."""
    perceptual, weights = name_perceptual(config.perceptual), dict[str, Any]()
    if system.uses_vgg:
        perceptual, weights = load_perceptual(perceptual, config.perceptual.weights)
    compute = choose_compute(config.runtime.precision, config.runtime.remat)
    mode = Mode(system.rows(classes), compute, live=not frozen)
    decay = config.learn.ema_decay if frozen else config.train.ema_decay or system.ema_decay
    constants = Constants(frozen, {}, weights, np.uint32(config.seed), np.int32(classes))
    return Contest(system, mode, perceptual, decay), constants


def _first_state(
    contest: Contest, g: dict, d: dict, statistics: dict, vectors: dict, trainable: np.ndarray
) -> State:
    for_g, for_d = contest.optimisers((1.0, 1.0), trainable)
    moments = jax.jit(for_g.init)(g), initial.zeros(for_d.init, d)
    average = g if contest.ema_decay else None
    return devices.to_host(State(np.int32(0), g, d, average, statistics, vectors, *moments))


def _bound_step(contest: Contest, constants: Constants, *rates: float) -> Callable:
    fixed = devices.replicate((constants, np.array(rates, np.float32)))
    return lambda state, batch: parallel_step(contest)(state, *fixed, batch)


def train(system: System, dataset: Dataset, config: ConfigDict, workdir: Path | None) -> Baseline:
    """Trains all of `system` on all of the data's classes, resuming any run in `workdir`."""
    scale, classes, own = (
        Scale(**config.scale),
        list(dataset.classes),
        config.baselines[system.settings],
    )
    g, d = initial_weights(system, len(classes), scale.size, config.seed)
    statistics, vectors = (
        g.pop("batch_stats", {}),
        {"g": _spectral_vectors(g), "d": _spectral_vectors(d)},
    )
    contest, constants = _prepare(system, config, len(classes), {})
    state = _first_state(contest, g, d, statistics, vectors, np.ones(contest.mode.rows, bool))
    settings = training_settings(dataset, config) | {"the system": repr(system), **own}
    with open_job(workdir) as job, open_views(dataset, scale) as views:
        state, batch_size = job.resume(state, settings, config.train.batch_size)
        todo = range(int(state.step), step_count(config.train, len(dataset)))
        crops = Crops(
            views, scale.size, config.seed, flip_table(dataset) if config.train.flip else None
        )

        def snapshot(state: State) -> Baseline:
            g = devices.to_host(_settled(state.g_average or state.g, state.vectors["g"]))
            measured = state.batch_stats and measured_statistics(
                parallel_statistics(contest),
                g | {"batch_stats": state.batch_stats},
                crops,
                batch_size,
                config.train.statistics_batches,
            )
            stored, d = (
                system.end_task({}, g, len(classes)),
                {"params": state.d, "vectors": state.vectors["d"]},
            )
            return Baseline(system, scale, classes, (len(classes),), stored, measured, d)

        hooks = job.begin(config, {"generator": g, "discriminator": d}, views, todo, snapshot)
        if todo:
            step = _bound_step(contest, constants, own.g_rate, own.d_rate)
            with crops.batches(
                batch_size, todo, devices.shard(), config.runtime.workers
            ) as batches:
                state = loop.run(step, state, batches, todo, "train", hooks)
        model = snapshot(state)
        if config.train.preview_every:
            job.preview(todo.stop, model)
        return model


@jax.jit
def _settled(weights: dict, vectors: dict) -> dict:
    """Applies the spectral norm for good. The vectors were the live weights', not the average's."""
    vectors = jax.lax.fori_loop(0, 20, lambda _, v: normalise_spectrally(weights, v)[1], vectors)
    return normalise_spectrally(weights, vectors)[0]


def learn(model: Baseline, dataset: Dataset, config: ConfigDict) -> Baseline:
    """Returns `model` after a task of the shots' classes that it lacks, by its system's own way."""
    system, first, own = model.system, len(model.classes), config.baselines[model.system.settings]
    classes = model.classes + learning.new_classes(model.classes, dataset)
    shots, new_rows = dataset.in_rows_of(classes), tuple(range(first, len(classes)))
    fresh_g, fresh_d = initial_weights(system, len(classes), model.scale.size, [config.seed, first])
    g, frozen = system.begin_task(model.generator, fresh_g, first)
    # A discriminator that sees one-hot maps may need more input channels.
    d = jax.tree.map(
        lambda old, new: np.pad(
            old, [(0, b - a) for a, b in zip(old.shape, new.shape, strict=True)]
        ),
        model.discriminator["params"],
        fresh_d,
    )
    contest, constants = _prepare(system, config, len(classes), frozen)
    vectors = {"g": {}, "d": model.discriminator.get("vectors", {})}
    trainable = np.isin(np.arange(contest.mode.rows), new_rows)
    state = _first_state(contest, g, d, model.batch_stats, vectors, trainable)

    views = shot_views(shots, new_rows, model.scale, config.learn.zoom)
    flips = flip_table(shots) if config.learn.flip else None
    crops = Crops(views, model.scale.size, config.seed, flips, focus=new_rows)
    # Rows alone are trained at the rate that FILIT's are.
    rates = config.learn if system.learns_rows else own
    step = _bound_step(contest, constants, rates.g_rate, own.d_rate)
    state = learning.run_task(step, state, crops, len(shots), config)
    return dataclasses.replace(
        model,
        classes=classes,
        ends=(*model.ends, len(classes)),
        generator=system.end_task(model.generator, state.g_average or state.g, len(classes)),
        discriminator={"params": state.d, "vectors": state.vectors["d"]},
    )


def sizes(system: System, size: int, ends: list[int]) -> list[int]:
    """Returns the generator's parameter count after stages that end with these many classes."""
    stored: dict = {}
    counts, fresh = [], initial_weights(system, ends[-1], size, 0)[0]
    fresh.pop("batch_stats", None)
    for first, classes in zip([0, *ends], ends, strict=False):
        trained = system.begin_task(stored, fresh, first)[0] if stored else fresh
        stored = system.end_task(stored, trained, classes)
        counts.append(system.size(stored))
    return counts
