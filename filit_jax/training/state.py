"""What a training step changes and what it only reads, and how they begin."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from filit_jax.model.model import Model
from filit_jax.nets import initial
from filit_jax.nets.compute import Compute
from filit_jax.nets.critic import Critic, judged
from filit_jax.nets.discriminator import (
    initial_vectors,
)
from filit_jax.training.devices import to_host
from filit_jax.training.recipe import Recipe


@struct.dataclass
class State:
    """What a step changes. `g` and `d` hold only the parts being trained."""

    step: Any
    g: dict
    d: dict
    g_average: dict | None
    batch_stats: dict
    vectors: dict
    g_optimiser: Any
    d_optimiser: Any


@struct.dataclass
class Constants:
    """What a step only reads: frozen parts, perceptual weights, the seed and the class count.

    For an anchor, it also reads the first new row and the trained parts as they began.
    """

    g: dict
    d: dict
    perceptual: dict
    seed: Any
    classes: Any
    first_new: Any = None
    g_start: Any = None


def _initial_critic(recipe: Recipe, constants: Constants, size: int) -> tuple[dict, dict]:
    def init(key: jax.Array) -> Any:
        images, labels = jnp.zeros((1, size, size, 3)), jnp.zeros((1, size, size), jnp.int32)
        levels = recipe.perceptual.features(constants.perceptual, images, Compute())
        return Critic(recipe.rows, Compute()).init(key, judged(levels), labels)

    random = np.random.default_rng([constants.seed, 1])
    params = initial.draw(init, random)["params"]
    return params, initial_vectors(random, params)


def initial_state(
    recipe: Recipe,
    model: Model,
    constants: Constants,
    g: dict,
    d: dict,
    trainable: tuple[np.ndarray, np.ndarray],
) -> State:
    """Starts training the parts `g` and `d`, in the table rows and head rows marked `trainable`.

    A critic, if the recipe has one, starts afresh as the part "critic" of `d`.
    """
    vectors = model.discriminator["vectors"]
    if recipe.critic_weight:
        critic, its_vectors = _initial_critic(recipe, constants, model.scale.size)
        d, vectors = d | {"critic": critic}, vectors | {"critic": its_vectors}
    g_optimiser = jax.jit(recipe.optimisers(trainable[0])[0].init)(g)
    d_optimiser = jax.jit(recipe.optimisers(trainable[1])[1].init)(d)
    average = g if recipe.ema_decay else None
    return to_host(
        State(np.int32(0), g, d, average, model.batch_stats, vectors, g_optimiser, d_optimiser)
    )
