"""The training step. Pre-training and learning classes differ only in what it is told to train."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from clu import metrics as clu_metrics

from filit_jax.training.devices import AXIS, replicate
from filit_jax.training.gradients import Batch, draw_batch, gradients
from filit_jax.training.recipe import Recipe
from filit_jax.training.state import Constants, State


@functools.cache
def _collection(names: tuple[str, ...]) -> Any:
    return clu_metrics.Collection.create(**{n: clu_metrics.Average.from_output(n) for n in names})


def loss_report(terms: dict[str, jax.Array]) -> clu_metrics.Collection:
    """Wraps a step's losses for the loop, which averages them between logs."""
    return _collection(tuple(terms)).single_from_model_output(**terms)


def updated(
    state: State,
    grads: tuple[dict, dict],
    optimisers: tuple[optax.GradientTransformation, ...],
    ema_decay: float,
) -> State:
    """Applies the generator's and the discriminator's gradients, and moves the average."""
    g_updates, g_state = optimisers[0].update(grads[0], state.g_optimiser)
    d_updates, d_state = optimisers[1].update(grads[1], state.d_optimiser)
    g = optax.apply_updates(state.g, g_updates)
    average = None
    if ema_decay:
        # The ramp keeps the random first weights out of a short run's average.
        rate = 1 - jnp.minimum(ema_decay, state.step / (state.step + 10))
        # As a subtraction, it keeps every bit of a row that stands still, negative zeros too.
        average = jax.tree.map(lambda old, new: old - rate * (old - new), state.g_average, g)
    return dataclasses.replace(
        state,
        step=state.step + 1,
        g=g,
        d=optax.apply_updates(state.d, d_updates),
        g_average=average,
        g_optimiser=g_state,
        d_optimiser=d_state,
    )


def train_step(
    recipe: Recipe, state: State, constants: Constants, batch: Batch
) -> tuple[State, clu_metrics.Collection]:
    """Updates both players once, from one device's share of a batch.

    `batch` holds uint8 "photos" [B, H, W, 3], int32 "labels" [B, H, W] and float32 "positions"
    [B, H, W, 2], and perhaps "lighting": see `Crops`.
    """
    g_grads, d_grads, state, terms = gradients(recipe, state, constants, batch)
    # The masks that count are those in the optimisers' state.
    optimisers = recipe.optimisers(np.zeros(recipe.rows, bool))
    return updated(state, (g_grads, d_grads), optimisers, recipe.ema_decay), loss_report(terms)


@functools.lru_cache(maxsize=8)
def parallel_step(recipe: Recipe) -> Any:
    """Returns `train_step` over all devices. The batch has a device axis; the state is donated."""
    return jax.pmap(
        functools.partial(train_step, recipe),
        axis_name=AXIS,
        in_axes=(None, None, 0),
        out_axes=None,
        donate_argnums=0,
    )


def bound_step(recipe: Recipe, constants: Constants) -> Callable[[State, Batch], Any]:
    """Returns the step as the loop takes it, with the constants placed on the devices."""
    step, constants = parallel_step(recipe), replicate(constants)
    return lambda state, batch: step(state, constants, batch)


@functools.lru_cache(maxsize=8)
def parallel_statistics(recipe: Recipe) -> Callable[[dict, Batch, Any], dict]:
    """Returns a function from the generator's variables, a batch and a seed to its statistics."""

    def statistics(variables: dict, batch: Batch, seed: jax.Array) -> dict:
        return draw_batch(recipe, variables, batch, jax.random.key(seed))[1]

    return jax.pmap(statistics, axis_name=AXIS, in_axes=(None, 0, None), out_axes=None)
