"""FILIT's losses (supplement, Eqs. 2 to 4), as OASIS and CLADE weight them.

Each returns one device's share, scaled so that the mean over devices is the whole batch's loss.
`labels` is int32 [B, H, W] with 0 for unlabelled. `logits` is float32 [B, H, W, 1 + rows] with
channel 0 for "fake", and `live` is bool [1 + rows]: false for channels that only pad the tables.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from filit_jax.nets.generator import subsample
from filit_jax.nets.resampling import resize

_DETAIL_WEIGHT = 5


def _mean_over_devices(x: jax.Array, axis_name: str | None) -> jax.Array:
    return x if axis_name is None else jax.lax.pmean(x, axis_name)


def balanced_weights(labels: jax.Array, rows: int, axis_name: str | None = None) -> jax.Array:
    """Returns [B, H, W] weights under which every class in the batch counts the same.

    Unlabelled pixels get 0. If any pixel is labelled, the weights average 1 over all devices.
    """
    share = _mean_over_devices(jnp.bincount(labels.ravel(), length=rows) / labels.size, axis_name)
    present = (share > 0).at[0].set(False)
    return jnp.where(present, 1 / jnp.where(present, present.sum() * share, 1), 0)[labels]


def mask_weights(mask: jax.Array, axis_name: str | None = None) -> jax.Array:
    """Returns [B, H, W] weights that turn a mean over all pixels into one over `mask`."""
    share = _mean_over_devices(mask.mean(dtype=jnp.float32), axis_name)
    return mask / jnp.where(share > 0, share, 1)


def cross_entropy(
    logits: jax.Array, targets: jax.Array | int, weights: jax.Array, live: jax.Array
) -> jax.Array:
    """The weighted mean cross-entropy to the channels `targets`: labels + 1, or 0 for "fake"."""
    chosen = jnp.arange(len(live)) == jnp.asarray(targets)[..., None]
    normaliser = jax.nn.logsumexp(jnp.where(live, logits, -jnp.inf), axis=-1)
    return (weights * (normaliser - jnp.where(chosen, logits, 0).sum(-1))).mean()


def labelmix_mask(key: jax.Array, labels: jax.Array, rows: int) -> jax.Array:
    """Tosses one coin for each class; returns bool [B, H, W, 1], true where the photo is used."""
    # A key for each class, so that the coins do not depend on how far the tables are padded.
    coins = jax.vmap(lambda row: jax.random.bernoulli(jax.random.fold_in(key, row)))
    return coins(jnp.arange(rows))[labels][..., None]


def labelmix_consistency(
    mixed: jax.Array,
    real: jax.Array,
    fake: jax.Array,
    mask: jax.Array,
    weights: jax.Array,
    live: jax.Array,
) -> jax.Array:
    """The mean squared gap between the logits of a mixed picture and the mix of its two logits."""
    gap = jnp.where(live, mixed - jnp.where(mask, real, fake), 0)
    return (weights * jnp.square(gap).sum(-1)).mean() / live.sum()


def perceptual_distance(
    real: Sequence[jax.Array], fake: Sequence[jax.Array], level_weights: Sequence[float]
) -> jax.Array:
    """The weighted sum, over feature maps, of their mean absolute difference."""
    gaps = [jnp.abs(a - b).mean(dtype=jnp.float32) for a, b in zip(real, fake, strict=True)]
    return jnp.dot(jnp.stack(gaps), jnp.array(level_weights), precision="highest")


def detail_distance(real: jax.Array, fake: jax.Array) -> jax.Array:
    """The weighted L1 distance of what halving [B, H, W, 3] pictures loses.

    A perceptual network that sees them halved is blind to that, and the generator would fill it
    with chequers.
    """
    gap = real - fake
    return _DETAIL_WEIGHT * jnp.abs(gap - resize(resize(gap, 0.5), 2)).mean()


def critic_loss(
    logits: Sequence[jax.Array], as_real: bool, counted: jax.Array, axis_name: str | None = None
) -> jax.Array:
    """The logistic loss of the critic's [B, h, w] logits, over patches whose centre is counted."""
    total = jnp.float32(0)
    for scale in logits:
        weights = mask_weights(subsample(counted, counted.shape[1] // scale.shape[1]), axis_name)
        total += (weights * jax.nn.softplus(-scale if as_real else scale)).mean()
    return total / max(1, len(logits))
