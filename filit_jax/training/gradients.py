"""Both players' losses on a batch, and their gradients."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from filit_jax.nets.critic import Critic, judged, standardise_like
from filit_jax.nets.discriminator import (
    Discriminator,
    normalise_spectrally,
)
from filit_jax.nets.generator import Generator, draw_noise
from filit_jax.training import losses
from filit_jax.training.devices import AXIS
from filit_jax.training.recipe import Recipe
from filit_jax.training.state import Constants, State

Batch = dict[str, Any]


def example_keys(key: jax.Array, size: int) -> jax.Array:
    """Returns a key for each of this device's `size` examples, whatever the number of devices."""
    places = jax.lax.axis_index(AXIS) * size + jnp.arange(size)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, places)


def draw_batch(
    recipe: Recipe, variables: dict, batch: Batch, key: jax.Array
) -> tuple[jax.Array, dict]:
    """Returns this device's fakes, and the batch statistics that the generator now holds."""
    labels = batch["labels"]
    size, height, width = labels.shape
    generator = Generator(
        recipe.generator, recipe.rows, recipe.compute, recipe.live_statistics, AXIS
    )
    noise = draw_noise(example_keys(key, size), recipe.generator, height, width)
    if "lighting" in batch:
        told = batch["lighting"][:, : recipe.generator.noise_size]
        noise = noise._replace(vector=noise.vector.at[:, : told.shape[1]].set(told))
    fakes, changed = generator.apply(
        variables, labels, batch["positions"], noise, mutable=["batch_stats"]
    )
    return fakes, changed["batch_stats"]


class _Verdicts(NamedTuple):
    """What was drawn; that with the photo standing in; and what the three judges make of it."""

    drawn: jax.Array
    fake: jax.Array
    levels: list[jax.Array]
    logits: jax.Array
    scores: list[jax.Array]


def gradients(
    recipe: Recipe, state: State, constants: Constants, batch: Batch
) -> tuple[dict, dict, State, dict[str, jax.Array]]:
    """Returns both players' gradients, the state with new statistics, and the losses' terms.

    All are means over the devices. One fake, and one pass of each network over it, serve both
    players, which is why the chain rule is spelled out.
    """
    labels, real = batch["labels"], batch["photos"] / 127.5 - 1
    if recipe.anchor_weight:
        labels = jnp.where(labels >= constants.first_new, labels, 0)
    key = jax.random.fold_in(jax.random.key(constants.seed), state.step)
    noise_key, coin_key = jax.random.split(key)
    live = jnp.arange(1 + recipe.rows) <= constants.classes
    counted = labels > 0 if recipe.labelled_only else jnp.ones_like(labels, bool)
    even = losses.mask_weights(counted, AXIS)
    balanced = losses.balanced_weights(labels, recipe.rows, AXIS)
    mask = losses.labelmix_mask(coin_key, labels, recipe.rows)

    def draw(g: dict) -> tuple[jax.Array, dict]:
        variables = {**constants.g, **g, "batch_stats": state.batch_stats}
        return draw_batch(recipe, variables, batch, noise_key)

    def discriminate(weights: dict, images: jax.Array) -> Any:
        network = Discriminator(recipe.discriminator, recipe.rows, recipe.compute)
        return network.apply({"params": weights}, images)

    def perceive(images: jax.Array) -> list[jax.Array]:
        return recipe.perceptual.features(constants.perceptual, images, recipe.compute)

    def criticise(weights: dict, levels: list[jax.Array]) -> Any:
        if not recipe.critic_weight:
            return []
        levels = standardise_like(judged(levels), judged(real_levels), AXIS)
        critic = Critic(recipe.rows, recipe.compute)
        return critic.apply({"params": weights["critic"]}, levels, labels)

    def judge(weights: dict, drawn: jax.Array) -> _Verdicts:
        fake = jnp.where(counted[..., None], drawn, real)
        levels = perceive(fake)
        return _Verdicts(
            drawn, fake, levels, discriminate(weights, fake), criticise(weights, levels)
        )

    real_levels = perceive(real)
    drawn, pull_g, batch_stats = jax.vjp(draw, state.g, has_aux=True)
    weights, pull_d, vectors = jax.vjp(
        lambda d: normalise_spectrally({**constants.d, **d}, state.vectors), state.d, has_aux=True
    )
    verdicts, pull_verdicts = jax.vjp(judge, weights, drawn)

    def g_loss(verdicts: _Verdicts) -> tuple[jax.Array, dict]:
        drawn, fake, levels, logits, scores = verdicts
        adversarial = losses.cross_entropy(logits, labels + 1, balanced, live)
        critic = losses.critic_loss(scores, True, counted, AXIS)
        distance = losses.perceptual_distance(real_levels, levels, recipe.perceptual.level_weights)
        if recipe.perceptual.halve:
            distance += losses.detail_distance(real, fake)
        spill = jnp.float32(0)
        if recipe.anchor_weight:
            spill = (~counted[..., None] * jnp.abs(drawn - draw(constants.g_start)[0])).mean()
        # Both come of counted pixels alone, so a small object would otherwise hardly weigh in them.
        distance, spill = jnp.stack([distance, spill]) * jax.lax.pmax(even.max(), AXIS)
        terms = {
            "g_adversarial": adversarial,
            "g_perceptual": distance,
            "g_critic": critic,
            "g_spill": spill,
        }
        total = adversarial + recipe.perceptual_weight * distance
        total += recipe.critic_weight * critic + recipe.anchor_weight * spill
        return total, terms

    def d_loss(weights: dict, verdicts: _Verdicts) -> tuple[jax.Array, dict]:
        _, fake, _, logits, scores = verdicts
        if recipe.labelmix_weight:
            both = jnp.concatenate([real, jnp.where(mask, real, fake)])
            real_logits, mixed = jnp.split(discriminate(weights, both), 2)
            mix = losses.labelmix_consistency(mixed, real_logits, logits, mask, even, live)
        else:
            real_logits, mix = discriminate(weights, real), jnp.float32(0)
        on_real = losses.cross_entropy(real_logits, labels + 1, balanced, live)
        on_fake = losses.cross_entropy(logits, 0, even, live)
        critic = losses.critic_loss(criticise(weights, real_levels), True, counted, AXIS)
        critic += losses.critic_loss(scores, False, counted, AXIS)
        terms = {"d_real": on_real, "d_fake": on_fake, "d_labelmix": mix, "d_critic": critic}
        return on_real + on_fake + recipe.labelmix_weight * mix + critic, terms

    to_verdicts, g_terms = jax.grad(g_loss, has_aux=True)(verdicts)
    (g_grads,) = pull_g(pull_verdicts(to_verdicts)[1])
    (to_weights, to_verdicts), d_terms = jax.grad(d_loss, (0, 1), has_aux=True)(weights, verdicts)
    (d_grads,) = pull_d(jax.tree.map(jnp.add, to_weights, pull_verdicts(to_verdicts)[0]))
    g_grads, d_grads, terms = jax.lax.pmean((g_grads, d_grads, g_terms | d_terms), AXIS)
    return (
        g_grads,
        d_grads,
        dataclasses.replace(state, batch_stats=batch_stats, vectors=vectors),
        terms,
    )
