"""The search over learning rates. Every system gets the same one, and no test photo is in it."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from filit_jax import buckets
from filit_jax.data.dataset import Dataset, joined
from filit_jax.data.scale import Scale
from filit_jax.errors import Diverged, FilitError
from filit_jax.evaluation.evaluator import Evaluator
from filit_jax.evaluation.observation import FEWEST_FOR_KID, Part, kid_scores
from filit_jax.experiment.methods import plan_of
from filit_jax.experiment.stages import Stage, classes_after
from filit_jax.files import read_json_object, write_json
from filit_jax.model.model import Model
from filit_jax.training import devices
from filit_jax.training.pretraining import initial_model, pretrain
from filit_jax.training.task import learn_task
from filit_jax.training.trainer import Plan

logger = logging.getLogger(__name__)

# Each factor's KID, under names such as "filit base" and "filit tasks".
TRIALS = "search.json"


def with_schedule(plan: Plan, **changes: float) -> Plan:
    """Returns the plan with some fields of its `Schedule` replaced."""
    return dataclasses.replace(plan, schedule=dataclasses.replace(plan.schedule, **changes))  # type: ignore[arg-type]


def with_rates_times(plan: Plan, factor: float) -> Plan:
    """Multiplies both players' rates."""
    schedule = plan.schedule
    return with_schedule(plan, g_rate=factor * schedule.g_rate, d_rate=factor * schedule.d_rate)


def best_factor(trials: dict[str, float | None]) -> float:
    """Returns the factor with the lowest KID. A run that diverged has None."""
    kids = {factor: math.inf if kid is None else kid for factor, kid in trials.items()}
    return float(min(kids, key=kids.__getitem__))


def _held_out(data: Dataset, count: int, seed: int) -> tuple[Dataset, Dataset]:
    """Returns the photos to train on, and `count` others to validate on."""
    validation, rest = np.split(np.random.default_rng(seed).permutation(len(data)), [count])
    return data.select(np.sort(rest)), data.select(np.sort(validation))


class RateSearch:
    """Chooses among `search.rate_factors`, and keeps each trial's KID in `TRIALS`.

    Every process calls its methods. Only the writer needs the `evaluator`.
    """

    def __init__(
        self,
        config: ConfigDict,
        stages: Sequence[Stage],
        workdir: Path,
        evaluator: Evaluator | None,
    ) -> None:
        self._config = config
        self._stages = stages
        self._path = workdir / TRIALS
        self._evaluator = evaluator
        if len(config.search.rate_factors) == 1:
            return
        if not FEWEST_FOR_KID <= config.search.photos < len(stages[0].train):
            raise FilitError(
                f"search.photos must be from {FEWEST_FOR_KID} to below the base's "
                f"{len(stages[0].train)} photos."
            )
        if stages[1:] and sum(len(stage.train) // 2 for stage in stages[1:]) < FEWEST_FOR_KID:
            raise FilitError("The tasks have too few shots to validate a search over rates on.")

    def base_factor(self, system: str) -> float:
        """Trains short bases, and scores them on photos that are held out of the base's."""
        config = self._config

        def trial(factor: float) -> float | None:
            photos, validation = _held_out(self._stages[0].train, config.search.photos, config.seed)
            plan = with_schedule(plan_of(system, config), steps=config.search.steps)
            model = initial_model(plan.method, photos, Scale(**config.scale), config.seed)
            return self._kid(pretrain(with_rates_times(plan, factor), model, photos), validation)

        return self._choose(f"{system} base", trial)

    def task_factor(self, system: str, base: Callable[[], Model]) -> float:
        """Learns all tasks from half of their shots, and scores the last model on the others."""
        config = self._config

        def trial(factor: float) -> float | None:
            model = base()
            validation = []
            for stage in self._stages[1:]:
                shots, others = _held_out(stage.train, len(stage.train) // 2, config.seed)
                plan = with_rates_times(plan_of(system, config, model), factor)
                # As many steps as with all the shots, also where the config counts epochs.
                plan = with_schedule(plan, steps=plan.schedule.step_count(len(stage.train)))
                model = learn_task(plan, model, shots)
                validation.append(others)
            return self._kid(model, joined(validation, classes_after(self._stages)[-1]))

        return self._choose(f"{system} tasks", trial)

    def _kid(self, model: Model, validation: Dataset) -> float | None:
        """The KID of whole pictures, plus that of the new classes if the photos show any."""
        if self._evaluator is None:
            return None
        real = self._evaluator.observe(validation, None, "validation photos", thorough=False)
        fake = self._evaluator.observe(validation, model, "validation maps", thorough=False)
        parts = Part.WHOLE, Part.NEW_PIXELS
        return sum(kid_scores(real.of(part), fake.of(part))["kid"] or 0 for part in parts)

    def _choose(self, name: str, trial: Callable[[float], float | None]) -> float:
        factors = self._config.search.rate_factors
        if len(factors) == 1:
            return factors[0]
        kids = devices.json_from_writer(read_json_object(self._path).get(name, {}))
        for factor in factors:
            if str(factor) in kids:
                continue
            logger.info("%s: trying %g times the rates.", name, factor)
            try:
                kid = trial(factor)
            except Diverged:
                kid = None
            devices.wait_for_all()
            kids[str(factor)] = devices.json_from_writer(kid)
            if devices.is_writer():
                write_json(self._path, read_json_object(self._path) | {name: kids})
                buckets.commit()
        return best_factor({str(factor): kids[str(factor)] for factor in factors})
