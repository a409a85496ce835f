"""One run of a method on a model: its first state, its step, and the model that a state is."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from filit_jax.data.pipeline import Crops
from filit_jax.data.views import View
from filit_jax.model.model import Model
from filit_jax.nets import initial
from filit_jax.nets.network import Mode
from filit_jax.nets.platforms import choose_ops
from filit_jax.nets.spectral_norm import initial_vectors, normalise_spectrally
from filit_jax.training import devices, memory
from filit_jax.training.loop import Callback
from filit_jax.training.method import Method
from filit_jax.training.options import Runtime, Schedule
from filit_jax.training.state import Constants, State
from filit_jax.training.step import Batch, ExtraLoss, StepConfig, parallel_statistics, parallel_step

WATCH_EVERY = 5


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far a run has come.

    Attributes:
      example: a training photo and its label map, in the model's rows.
      seconds_left: an estimate, once there is one.
    """

    step: int
    steps: int
    example: View
    seconds_left: float | None
    _make_model: Callable[[], Model]

    @functools.cached_property
    def model(self) -> Model:
        """The model as it stands. In pre-training, asking for it measures its batch statistics."""
        return self._make_model()


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that a run needs, but for its model and its data.

    Attributes:
      perceptual_params: the weights of `method.perceptual`.
      watch: is called before the first step and after every fifth, and may raise to stop.
    """

    method: Method
    schedule: Schedule
    runtime: Runtime
    perceptual_params: dict
    extra_losses: Mapping[str, ExtraLoss] = dataclasses.field(default_factory=dict)
    watch: Callable[[Progress], None] | None = None


class Trainer:
    """Trains the classes of `model` from the row `first_new` on; from 0, it is pre-training."""

    def __init__(self, plan: Plan, model: Model, first_new: int) -> None:
        self._plan = plan
        self._model = model
        self._first_new = first_new
        schedule = plan.schedule
        self._parts = parts = plan.method.partition(model, first_new, schedule.seed)
        runtime = plan.runtime
        ops = choose_ops(
            runtime.precision, train=True, remat=runtime.remat, few_steps=first_new > 0
        )
        ops = dataclasses.replace(ops, micro_batch=runtime.micro_batch)
        mode = Mode(parts.num_rows, ops, parts.train_statistics, devices.AXIS)
        extra_losses = tuple(plan.extra_losses.items())
        self.config = StepConfig(plan.method, mode, schedule.ema_decay, extra_losses)
        self._fitted: StepConfig | None = None
        self.constants = Constants(
            g=parts.frozen_g,
            d=parts.frozen_d,
            perceptual=plan.perceptual_params,
            seed=np.uint32(schedule.seed),
            rates=(np.float32(schedule.g_rate), np.float32(schedule.d_rate)),
            num_classes=np.int32(len(model.classes)),
            first_added=np.int32(model.base_rows),
            first_new=np.int32(first_new),
            g_start=parts.g if parts.keep_start else None,
        )

    def initial_state(self) -> State:
        """Returns the state before the first step, in NumPy."""
        g, d = self._parts.g, self._parts.d
        # A model stores its generator with the spectral norm applied, so a task needs none.
        spectral = {} if self._first_new else g
        random = np.random.default_rng(0)
        g_vectors = initial_vectors(random, spectral, self._model.generator.is_spectral)
        return State(
            step=np.int32(0),
            g=g,
            d=d,
            g_ema=g if self.config.ema_decay else None,
            batch_stats=self._model.batch_stats,
            vectors={"g": g_vectors, "d": self._parts.d_vectors},
            g_optimiser=initial.zeros(lambda: self.config.optimisers(self.constants)[0].init(g)),
            d_optimiser=initial.zeros(lambda: self.config.optimisers(self.constants)[1].init(d)),
        )

    @functools.cached_property
    def _placed_constants(self) -> Constants:
        return devices.replicate(self.constants)

    def step(self, state: State, batch: Batch) -> tuple[State, Any]:
        """Returns the next state and the losses. Both arguments are on the devices."""
        if self._fitted is None:
            self._fitted = memory.fit(self.config, state, self._placed_constants, batch)
        return parallel_step(self._fitted)(state, self._placed_constants, batch)

    def model_of(self, state: State, crops: Crops, batch_size: int) -> Model:
        """Returns the model that a state in NumPy stands for."""
        g = state.g_ema or state.g
        if state.vectors["g"]:
            g = devices.to_host(_spectrally_normalised(g, state.vectors["g"]))
        model = self._plan.method.merge(self._model, g, state, self._first_new)
        if not (self._parts.train_statistics and state.batch_stats):
            return model
        variables = self._plan.method.generator_variables(g, self._parts.frozen_g)
        variables = devices.replicate(variables | {"batch_stats": state.batch_stats})
        measure = parallel_statistics(self.config)
        count = self._plan.schedule.statistics_batches
        with crops.batches(batch_size, range(count), devices.shard()) as batches:
            statistics = [
                devices.to_host(measure(variables, self._placed_constants, batch, np.int32(index)))
                for index, batch in enumerate(devices.prefetch(batches))
            ]
        batch_stats = jax.tree.map(lambda *values: np.mean(values, 0), *statistics)
        return dataclasses.replace(model, batch_stats=batch_stats)

    def watcher(self, crops: Crops, batch_size: int, steps: int, example: View) -> list[Callback]:
        """Returns the loop's callback for the plan's `watch`, if it has one."""
        watch = self._plan.watch
        if watch is None:
            return []

        def report(step: int, state: State, seconds_left: float | None) -> None:
            make_model = functools.partial(self.model_of, state, crops, batch_size)
            watch(Progress(step, steps, example, seconds_left, make_model))

        return [Callback(WATCH_EVERY, report, at_start=True)]


@jax.jit
def _spectrally_normalised(weights: dict, vectors: dict) -> dict:
    """Returns `weights` with the spectral norm applied, as a model stores them."""
    # The vectors were estimated for the trained weights, so an average needs more iterations.
    vectors = jax.lax.fori_loop(0, 20, lambda _, v: normalise_spectrally(weights, v)[1], vectors)
    return normalise_spectrally(weights, vectors)[0]
