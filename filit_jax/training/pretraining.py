"""Pre-training a base: every weight, on all of its classes."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from filit_jax.data.classes import rows_by_name
from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.scale import Scale
from filit_jax.data.views import open_views
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.tensors import put_rows, take_rows
from filit_jax.training import devices
from filit_jax.training.driver import open_driver
from filit_jax.training.loop import Callback
from filit_jax.training.method import Method
from filit_jax.training.options import Workdir
from filit_jax.training.trainer import Plan, Trainer

logger = logging.getLogger(__name__)


def initial_model(method: Method, dataset: Dataset, scale: Scale, seed: int) -> Model:
    """Returns an untrained base, with a row for each class that the data declares."""
    pixels = dataset.pixels.sum(axis=0)
    classes = [ClassInfo(name, seen=bool(pixels[row])) for row, name in enumerate(dataset.classes)]
    random = np.random.default_rng(seed)
    num_rows = method.num_rows(len(classes))
    return Model(
        method.generator,
        method.discriminator,
        scale,
        method.perceptual,
        tuple(classes),
        **method.generator.initial_variables(num_rows, scale.size, random),
        d_variables=method.discriminator.initial_variables(num_rows, scale.size, random),
        prototypes=np.zeros((len(classes), 0), np.float32),
    )


def warm_start(fresh: Model, start: Model) -> Model:
    """Returns the untrained base `fresh` with the weights of `start`, which has its architecture.

    A class that `start` lacks keeps its fresh rows.
    """
    rows = rows_by_name(fresh.classes, start.classes)
    known = np.flatnonzero(rows >= 0)
    modulation = put_rows(fresh.modulation, known, take_rows(start.modulation, rows[known]))
    # The head has a channel for "fake", and then one for each base class.
    in_base = known[rows[known] < start.base_rows]
    channels = take_rows(start.d_variables["params"]["head"], np.r_[0, rows[in_base] + 1])
    head = put_rows(fresh.d_variables["params"]["head"], np.r_[0, in_base + 1], channels)
    d_variables = start.d_variables | {"params": start.d_variables["params"] | {"head": head}}
    return dataclasses.replace(
        fresh,
        params=start.params,
        modulation=modulation,
        batch_stats=start.batch_stats,
        d_variables=d_variables,
    )


@dataclasses.dataclass(frozen=True)
class Scoring:
    """Scores the model after each `every` steps, for the log."""

    every: int
    score: Callable[[Model], dict[str, float]]


def pretrain(
    plan: Plan,
    model: Model,
    dataset: Dataset,
    workdir: Workdir | None = None,
    scoring: Scoring | None = None,
) -> Model:
    """Trains all of `model` on data with its classes, resuming any run in `workdir`."""
    method = plan.method
    schedule = plan.schedule
    steps = schedule.step_count(len(dataset))
    with contextlib.ExitStack() as stack:
        views = stack.enter_context(open_views(dataset, model.scale))
        model = method.prepare_base(model, dataset, views, plan.perceptual_params)
        trainer = Trainer(plan, model, first_new=0)
        driver = stack.enter_context(
            open_driver(trainer.initial_state(), steps, schedule.batch_size, workdir)
        )
        flips = flip_table(dataset) if schedule.flip else None
        crops = Crops(views, model.scale.size, schedule.seed, flips)
        crops = method.adapt_crops(crops, model)

        run_logger = None
        if workdir and devices.is_writer():
            from filit_jax.training.run_logger import RunLogger  # TensorBoard is slow to load.

            run_logger = RunLogger(
                workdir.folder, workdir.config_json, model, views, driver.steps.start
            )
            stack.callback(run_logger.close)

        models: dict[int, Model] = {}

        def model_at(step: int, state: Any) -> Model:
            if step not in models:  # Several callbacks may want it, and it is slow to make.
                models.clear()
                models[step] = trainer.model_of(state, crops, driver.batch_size)
            return models[step]

        def preview(step: int, state: Any, seconds_left: float | None) -> None:
            current = model_at(step, state)
            if run_logger:
                run_logger.preview(step, current)

        def score(scoring: Scoring, step: int, state: Any, seconds_left: float | None) -> None:
            current = model_at(step, state)
            if devices.is_writer():
                scores = scoring.score(current)
                text = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
                logger.info("Step %d: %s", step, text)
                if run_logger:
                    run_logger.scalars("score", step, scores)
            devices.wait_for_all()

        callbacks = trainer.watcher(crops, driver.batch_size, steps, views[0])
        if workdir and workdir.preview_every:
            callbacks.append(Callback(workdir.preview_every, preview))
        if scoring:
            callbacks.append(Callback(scoring.every, functools.partial(score, scoring)))
        log = functools.partial(run_logger.scalars, "loss") if run_logger else None
        state = driver.run(trainer.step, crops, schedule.section, plan.runtime, callbacks, log)
        return model_at(steps, state)
