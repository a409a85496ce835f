"""The baselines' training step. As in FILIT's, one fake serves both players."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import optax

from filit_jax.baselines.layers import Mode
from filit_jax.baselines.system import System, Turn
from filit_jax.nets.discriminator import normalise_spectrally
from filit_jax.nets.perceptual import Perceptual
from filit_jax.training.devices import AXIS
from filit_jax.training.gradients import Batch, example_keys
from filit_jax.training.optimisers import adam
from filit_jax.training.state import Constants, State
from filit_jax.training.step import loss_report, updated


@dataclasses.dataclass(frozen=True)
class Contest:
    """Everything that is compiled into the step."""

    system: System
    mode: Mode
    perceptual: Perceptual
    ema_decay: float

    def optimisers(self, rates: Any, trainable: Any) -> tuple[optax.GradientTransformation, ...]:
        """Returns both players', given their rates and bool [rows] of class rows to train."""
        beta1, beta2 = self.system.betas
        return tuple(adam(rate, beta2, "modulation", trainable, beta1) for rate in rates)

    def turn(self, batch: Batch, key: jax.Array, perceptual_params: dict) -> Turn:
        """Returns this device's share of a step."""
        shared, own = jax.random.split(key)
        labels, real = batch["labels"], batch["photos"] / 127.5 - 1
        inputs = labels, batch["positions"], real, shared, example_keys(own, len(labels))
        return Turn(self.system, self.mode, *inputs, self.perceptual, perceptual_params)


def gradients(
    contest: Contest, state: State, constants: Constants, batch: Batch
) -> tuple[tuple[dict, dict], State, dict[str, jax.Array]]:
    """Returns both players' gradients, the state with new statistics, and the losses' terms."""
    system, key = contest.system, jax.random.fold_in(jax.random.key(constants.seed), state.step)
    turn = contest.turn(batch, key, constants.perceptual)
    d, pull_d, d_vectors = jax.vjp(
        lambda d: normalise_spectrally(d, state.vectors["d"]), state.d, has_aux=True
    )

    def g_loss(trained: dict) -> tuple[Any, Any]:
        g, vectors = normalise_spectrally(
            system.variables(trained, constants.g), state.vectors["g"]
        )
        terms, fakes, statistics = system.g_terms(turn, g | {"batch_stats": state.batch_stats}, d)
        return sum(terms.values()), (terms, fakes, statistics, vectors)

    def d_loss(d: dict) -> tuple[Any, Any]:
        terms = system.d_terms(turn, d, fakes)
        return sum(terms.values()), terms

    g_grads, (g_terms, fakes, statistics, g_vectors) = jax.grad(g_loss, has_aux=True)(state.g)
    to_d, d_terms = jax.grad(d_loss, has_aux=True)(d)
    grads, terms = jax.lax.pmean(((g_grads, *pull_d(to_d)), g_terms | d_terms), AXIS)
    vectors = {"g": g_vectors, "d": d_vectors}
    return grads, dataclasses.replace(state, batch_stats=statistics, vectors=vectors), terms


@functools.lru_cache(maxsize=4)
def parallel_step(contest: Contest) -> Any:
    """Returns a step over all devices, of a state, constants, the two rates and a batch."""

    def step(state: State, constants: Constants, rates: Any, batch: Batch) -> tuple[State, Any]:
        grads, state, terms = gradients(contest, state, constants, batch)
        # The mask that counts is the one in the optimiser's state.
        optimisers = contest.optimisers(rates, np.zeros(contest.mode.rows, bool))
        return updated(state, grads, optimisers, contest.ema_decay), loss_report(terms)

    return jax.pmap(step, AXIS, in_axes=(None, None, None, 0), out_axes=None, donate_argnums=0)


@functools.lru_cache(maxsize=4)
def parallel_statistics(contest: Contest) -> Any:
    """Returns a function from the generator's variables, a batch and a seed to its statistics."""

    def statistics(variables: dict, batch: Batch, seed: jax.Array) -> dict:
        return contest.turn(batch, jax.random.key(seed), {}).draw(variables)[1]

    return jax.pmap(statistics, AXIS, in_axes=(None, 0, None), out_axes=None)
