"""How fast FILIT learns its tasks with and without transfer, at the paper's rates and the run's."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from filit_jax.config import override, preset
from filit_jax.data.views import spread
from filit_jax.evaluation.observation import Part, kid_scores, pooled
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.methods import FILIT, plan_of
from filit_jax.experiment.scoring import Scorebook
from filit_jax.experiment.search import with_rates_times
from filit_jax.experiment.stages import Stage
from filit_jax.files import read_json_object, write_json
from filit_jax.model.model import Model
from filit_jax.training import devices
from filit_jax.training.task import learn_task
from filit_jax.training.trainer import Plan, Progress

logger = logging.getLogger(__name__)

CURVES = "transfer.json"
_MAPS_PER_TASK = 20
# Early steps are where a start can matter, so the points lie ever further apart.
_STEPS = (0, *(10 << doublings for doublings in range(20)))


def _learn_watching(plan: Plan, model: Model, stage: Stage) -> dict[int, Model]:
    """Returns the model at each of `_STEPS`, and at the task's end."""
    models = {}

    def keep(progress: Progress) -> None:
        if progress.step in (*_STEPS, progress.steps):
            models[progress.step] = progress.model

    learned = learn_task(dataclasses.replace(plan, watch=keep), model, stage.train)
    return models or {0: learned}


def _points(
    scorebook: Scorebook, tasks: Sequence[Stage], models: Sequence[dict[int, Model]]
) -> list[dict[str, Any]]:
    """Scores the new classes on all tasks' test maps, each drawn during its own task."""
    evaluator = dataclasses.replace(scorebook.evaluator, segmenter=None, export=None)
    tests = [task.test.select(spread(len(task.test), _MAPS_PER_TASK)) for task in tasks]
    real = pooled([evaluator.observe(test, None, "photos", thorough=False) for test in tests])
    points = []
    for step in sorted(set(models[0]).intersection(*models)):
        drawn = [
            evaluator.observe(test, by_step[step], f"step {step}", thorough=False)
            for test, by_step in zip(tests, models, strict=True)
        ]
        fake = pooled(drawn)
        points.append(
            {"step": step} | kid_scores(real.of(Part.NEW_PIXELS), fake.of(Part.NEW_PIXELS))
        )
    return points


def measure_curves(
    chain: Chain, tasks: Sequence[Stage], config: ConfigDict, scorebook: Scorebook | None
) -> None:
    """Adds the missing curves to the scorebook's folder. Every process calls it.

    Args:
      chain: FILIT's, with its base trained.
      scorebook: the writer's.
    """
    paper = preset("paper").learn
    base = chain.base()
    factor = chain.task_factor()
    curves = read_json_object(scorebook.folder / CURVES) if scorebook else {}
    done = devices.json_from_writer(list(curves))
    for rates, transfer in itertools.product(("the paper's", "this run's"), (True, False)):
        name = f"{'With' if transfer else 'Without'} transfer, at {rates} rates"
        if name in done:
            continue
        logger.info("%s:", name)
        own = override(config, [f"learn.transfer={transfer}"])
        if rates == "the paper's":
            own.learn.update(g_rate=paper.g_rate, d_rate=paper.d_rate)
        model = base
        models = []
        for task in tasks:
            plan = plan_of(FILIT, own, model)
            plan = plan if rates == "the paper's" else with_rates_times(plan, factor)
            models.append(_learn_watching(plan, model, task))
            model = models[-1][max(models[-1])]
        if scorebook:
            points = _points(scorebook, tasks, models)
            curves[name] = {"rates": rates, "transfer": transfer, "points": points}
            write_json(scorebook.folder / CURVES, curves)
        devices.wait_for_all()
