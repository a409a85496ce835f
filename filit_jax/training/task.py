"""A task: learning new classes from a few photos, in whichever way the method does."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.shots import shot_views
from filit_jax.model.file import check_storable
from filit_jax.model.model import Model
from filit_jax.training.driver import Driver
from filit_jax.training.new_classes import choose_classes, class_records
from filit_jax.training.trainer import Plan, Trainer

logger = logging.getLogger(__name__)


def learn_task(
    plan: Plan,
    model: Model,
    dataset: Dataset,
    classes: Sequence[str] | Mapping[str, str] | None = None,
) -> Model:
    """Returns `model` with more of the data's classes. `classes` is as for `filit_jax.learn`."""
    method = plan.method
    schedule = plan.schedule
    shots, names = choose_classes(model, dataset, classes)
    former_names = dict(zip(shots.classes, dataset.classes, strict=True))
    first_new = len(model.classes)
    new_rows = tuple(range(first_new, first_new + len(names)))
    shots = shots.in_rows_of(model.classes + names)
    shots = shots.select(np.flatnonzero(shots.pixels[:, first_new:].sum(axis=1)))
    for info, count in zip(model.class_info[1:], shots.pixels.sum(axis=0)[1:], strict=False):
        if count and not info.seen:
            logger.warning(
                "The base has %r but never saw it. Learn it under a new name.", info.name
            )

    views = shot_views(shots, new_rows, model.scale, schedule.zoom, method.close_ups)
    records = class_records(model, shots, former_names)
    grown = method.add_classes(model, records, views, plan.perceptual_params, schedule.seed)
    check_storable(grown)
    for info in grown.class_info[first_new:]:
        source = info.continues[0] if info.continues else info.donor
        logger.info("Learning %r, from %s.", info.name, repr(source) if source else "scratch")
    steps = schedule.step_count(len(shots), len(names))
    if not steps:
        return grown

    flips = flip_table(shots) if schedule.flip else None
    crops = Crops(views, model.scale.size, schedule.seed, flips, focus=new_rows)
    crops = method.adapt_crops(crops, grown)
    shown = (crops.views[index] for index in range(len(crops.views)))
    example = max(shown, key=lambda view: (view.labels >= first_new).mean())

    trainer = Trainer(plan, grown, first_new)
    driver = Driver(trainer.initial_state(), steps, schedule.batch_size)
    callbacks = trainer.watcher(crops, driver.batch_size, steps, example)
    runtime = dataclasses.replace(plan.runtime, workers=0)  # The few views are already decoded.
    state = driver.run(trainer.step, crops, schedule.section, runtime, callbacks)
    return trainer.model_of(state, crops, driver.batch_size)
