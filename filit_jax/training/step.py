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
from flax import struct
from ml_collections import ConfigDict

from filit_jax.model.model import Model
from filit_jax.nets.compute import Compute, choose_compute
from filit_jax.nets.discriminator import Discriminator, DiscriminatorLayout, normalise_spectrally
from filit_jax.nets.generator import Generator, GeneratorLayout, draw_noise
from filit_jax.nets.perceptual import perceive
from filit_jax.training import losses
from filit_jax.training.devices import AXIS, replicate, to_host
from filit_jax.training.optimisers import adam

Batch = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything that is compiled into the step. Equal recipes share one program.

    Attributes:
      rows: the tables' length, padding included.
      live_statistics: normalise by the batch rather than by the stored statistics.
      labelled_only: unlabelled pixels count in no loss, and the photo stands in for them.
      decay_steps: steps over which both rates fall to zero, or 0 for constant rates.
      ema_decay: of the moving average of the generator's weights, or 0 for none.
    """

    generator: GeneratorLayout
    discriminator: DiscriminatorLayout
    rows: int
    compute: Compute
    perceptual_network: str
    level_weights: tuple[float, ...]
    perceptual_weight: float
    labelmix_weight: float
    g_rate: float
    d_rate: float
    beta2: float
    live_statistics: bool = True
    labelled_only: bool = False
    decay_steps: int = 0
    ema_decay: float = 0.0

    def optimisers(self, trainable: np.ndarray) -> tuple[optax.GradientTransformation, ...]:
        """Returns the generator's and the discriminator's, given bool [rows] of rows to train."""
        # The "fake" channel belongs to the base, as row 0 does.
        channels = np.concatenate([trainable[:1], trainable])
        return (
            adam(self.g_rate, self.beta2, self.decay_steps, "modulation", trainable),
            adam(self.d_rate, self.beta2, self.decay_steps, "head", channels),
        )


def make_recipe(
    model: Model, section: ConfigDict, runtime: ConfigDict, rows: int, **mode: Any
) -> Recipe:
    """Gathers a recipe from a model, the `train` or `learn` settings, and the fields in `mode`."""
    return Recipe(
        model.generator_layout,
        model.discriminator_layout,
        rows,
        choose_compute(runtime.precision, runtime.remat),
        model.perceptual.network,
        model.perceptual.level_weights,
        section.perceptual_weight,
        section.labelmix_weight,
        section.g_rate,
        section.d_rate,
        section.beta2,
        **mode,
    )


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
    """What a step only reads: frozen parts, perceptual weights, the seed and the class count."""

    g: dict
    d: dict
    perceptual: dict
    seed: Any
    classes: Any


_TERMS = ("g_adversarial", "g_perceptual", "d_real", "d_fake", "d_labelmix")
Losses = clu_metrics.Collection.create(**{n: clu_metrics.Average.from_output(n) for n in _TERMS})


def initial_state(
    recipe: Recipe,
    g: dict,
    d: dict,
    batch_stats: dict,
    vectors: dict,
    trainable: tuple[np.ndarray, np.ndarray],
) -> State:
    """Starts training the parts `g` and `d`, in the table rows and head rows marked `trainable`."""
    g_optimiser = jax.jit(recipe.optimisers(trainable[0])[0].init)(g)
    d_optimiser = jax.jit(recipe.optimisers(trainable[1])[1].init)(d)
    average = g if recipe.ema_decay else None
    return to_host(
        State(np.int32(0), g, d, average, batch_stats, vectors, g_optimiser, d_optimiser)
    )


def draw_batch(
    recipe: Recipe, variables: dict, batch: Batch, key: jax.Array
) -> tuple[jax.Array, dict]:
    """Returns this device's fakes, and the batch statistics that the generator now holds."""
    labels = batch["labels"]
    size, height, width = labels.shape
    # Keyed by the place in the global batch, so that the device count does not change the noise.
    places = jax.lax.axis_index(AXIS) * size + jnp.arange(size)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, places)
    generator = Generator(
        recipe.generator, recipe.rows, recipe.compute, recipe.live_statistics, AXIS
    )
    fakes, changed = generator.apply(
        variables,
        labels,
        batch["positions"],
        draw_noise(keys, recipe.generator, height, width),
        mutable=["batch_stats"],
    )
    return fakes, changed["batch_stats"]


def gradients(
    recipe: Recipe, state: State, constants: Constants, batch: Batch
) -> tuple[dict, dict, State, dict[str, jax.Array]]:
    """Returns both players' gradients, the state with new statistics, and the losses' terms.

    All are means over the devices. One fake, and one pass of the discriminator over it, serve both
    players, which is why the chain rule is spelled out.
    """
    labels, real = batch["labels"], batch["photos"] / 127.5 - 1
    key = jax.random.fold_in(jax.random.key(constants.seed), state.step)
    noise_key, coin_key = jax.random.split(key)
    live = jnp.arange(1 + recipe.rows) <= constants.classes
    counted = labels > 0 if recipe.labelled_only else jnp.ones_like(labels, bool)
    even = losses.mask_weights(counted, AXIS)
    balanced = losses.balanced_weights(labels, recipe.rows, AXIS)
    mask = losses.labelmix_mask(coin_key, labels, recipe.rows)

    def draw(g: dict) -> tuple[jax.Array, dict]:
        variables = {**constants.g, **g, "batch_stats": state.batch_stats}
        fake, statistics = draw_batch(recipe, variables, batch, noise_key)
        return jnp.where(counted[..., None], fake, real), statistics

    def discriminate(weights: dict, images: jax.Array) -> Any:
        network = Discriminator(recipe.discriminator, recipe.rows, recipe.compute)
        return network.apply({"params": weights}, images)

    def features(images: jax.Array) -> list[jax.Array]:
        network, levels = recipe.perceptual_network, len(recipe.level_weights)
        return perceive(network, constants.perceptual, images, levels, recipe.compute)

    fake, pull_g, batch_stats = jax.vjp(draw, state.g, has_aux=True)
    weights, pull_d, vectors = jax.vjp(
        lambda d: normalise_spectrally({**constants.d, **d}, state.vectors), state.d, has_aux=True
    )
    fake_logits, pull_logits = jax.vjp(discriminate, weights, fake)

    def g_loss(fake: jax.Array, fake_logits: jax.Array) -> tuple[jax.Array, dict]:
        adversarial = losses.cross_entropy(fake_logits, labels + 1, balanced, live)
        distance = losses.perceptual_distance(features(real), features(fake), recipe.level_weights)
        # Only counted pixels differ, so a small object would otherwise hardly weigh in the mean.
        distance *= jax.lax.pmax(even.max(), AXIS)
        terms = {"g_adversarial": adversarial, "g_perceptual": distance}
        return adversarial + recipe.perceptual_weight * distance, terms

    def d_loss(weights: dict, fake_logits: jax.Array) -> tuple[jax.Array, dict]:
        both = jnp.concatenate([real, jnp.where(mask, real, fake)])
        real_logits, mixed_logits = jnp.split(discriminate(weights, both), 2)
        on_real = losses.cross_entropy(real_logits, labels + 1, balanced, live)
        on_fake = losses.cross_entropy(fake_logits, 0, even, live)
        mix = losses.labelmix_consistency(mixed_logits, real_logits, fake_logits, mask, even, live)
        terms = {
            "d_real": on_real,
            "d_fake": on_fake,
            "d_labelmix": mix,
        }
        return on_real + on_fake + recipe.labelmix_weight * mix, terms

    (to_fake, to_logits), g_terms = jax.grad(g_loss, (0, 1), has_aux=True)(fake, fake_logits)
    (g_grads,) = pull_g(to_fake + pull_logits(to_logits)[1])
    (to_weights, to_logits), d_terms = jax.grad(d_loss, (0, 1), has_aux=True)(weights, fake_logits)
    (d_grads,) = pull_d(jax.tree.map(jnp.add, to_weights, pull_logits(to_logits)[0]))
    g_grads, d_grads, terms = jax.lax.pmean((g_grads, d_grads, g_terms | d_terms), AXIS)
    return (
        g_grads,
        d_grads,
        dataclasses.replace(state, batch_stats=batch_stats, vectors=vectors),
        terms,
    )


def train_step(
    recipe: Recipe, state: State, constants: Constants, batch: Batch
) -> tuple[State, clu_metrics.Collection]:
    """Updates both players once, from one device's share of a batch.

    `batch` holds uint8 "photos" [B, H, W, 3], int32 "labels" [B, H, W] and float32 "positions"
    [B, H, W, 2].
    """
    g_grads, d_grads, state, terms = gradients(recipe, state, constants, batch)
    # The masks that count are those in the optimisers' state.
    g_optimiser, d_optimiser = recipe.optimisers(np.zeros(recipe.rows, bool))
    g_updates, g_state = g_optimiser.update(g_grads, state.g_optimiser)
    d_updates, d_state = d_optimiser.update(d_grads, state.d_optimiser)
    g = optax.apply_updates(state.g, g_updates)
    average = None
    if recipe.ema_decay:
        # The ramp keeps the random first weights out of a short run's average.
        rate = 1 - jnp.minimum(recipe.ema_decay, state.step / (state.step + 10))
        average = jax.tree.map(lambda old, new: old + rate * (new - old), state.g_average, g)
    state = dataclasses.replace(
        state,
        step=state.step + 1,
        g=g,
        d=optax.apply_updates(state.d, d_updates),
        g_average=average,
        g_optimiser=g_state,
        d_optimiser=d_state,
    )
    return state, Losses.single_from_model_output(**terms)


@functools.lru_cache(maxsize=4)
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


@functools.lru_cache(maxsize=4)
def parallel_statistics(recipe: Recipe) -> Callable[[dict, Batch, Any], dict]:
    """Returns a function from the generator's variables, a batch and a seed to its statistics."""

    def statistics(variables: dict, batch: Batch, seed: jax.Array) -> dict:
        return draw_batch(recipe, variables, batch, jax.random.key(seed))[1]

    return jax.pmap(statistics, axis_name=AXIS, in_axes=(None, 0, None), out_axes=None)
