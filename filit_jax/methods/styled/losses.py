"""The styled recipe's losses."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from filit_jax.methods.filit import losses as filit_losses
from filit_jax.nets.layers import subsample
from filit_jax.nets.ops import Ops, windows

# A plain surface invents nothing, so a part that is missing must weigh more.
_MISSING_SHARE = 0.75
_ROUGHNESS_SIZES = 3


def adversarial(scores: Sequence[jax.Array], counted: jax.Array, as_real: bool) -> jax.Array:
    """The logistic loss of each head's logits [B, h, w], averaged over the heads.

    A patch weighs as much as its share of the pixels that bool `counted` [B, H, W] marks.
    """
    terms = []
    for logits in scores:
        batch, height, width = logits.shape
        patches = counted.reshape(batch, height, -1, width, counted.shape[2] // width)
        weights = patches.mean((2, 4), dtype=jnp.float32)
        terms.append((weights * jax.nn.softplus(-logits if as_real else logits)).mean())
    return jnp.stack(terms).mean()


def perceptual(
    phi_real: Sequence[jax.Array],
    phi_fake: Sequence[jax.Array],
    counted: jax.Array,
    level_weights: Sequence[float],
) -> jax.Array:
    """FILIT's perceptual loss, with no gap outside the pixels of bool `counted` [B, H, W]."""
    masked = []
    for real, fake in zip(phi_real, phi_fake, strict=True):
        stride = counted.shape[1] // real.shape[1]
        masked.append(jnp.where(subsample(counted, stride)[..., None], fake, real))
    return filit_losses.perceptual(phi_real, masked, level_weights)


def texture(
    phi_real: Sequence[jax.Array],
    phi_fake: Sequence[jax.Array],
    counted: jax.Array,
    ops: Ops = Ops(),
) -> jax.Array:
    """The sum of `nearest_features` on the two deepest feature maps, within bool [B, H, W] pixels.

    The perceptual loss prefers a blur to a window in the wrong place. This one does not.
    """
    terms = []
    for real, fake in zip(phi_real[-2:], phi_fake[-2:], strict=True):
        stride = counted.shape[1] // real.shape[1]
        terms.append(nearest_features(real, fake, subsample(counted, stride), ops))
    return jnp.stack(terms).sum()


def nearest_features(
    phi_real: jax.Array, phi_fake: jax.Array, counted: jax.Array, ops: Ops = Ops()
) -> jax.Array:
    """The cosine distance from each feature vector to the nearest one of the other picture.

    This is a Chamfer distance, as in Kolkin et al. (2019). Each part of the photo must appear
    somewhere in the fake, and the fake must show nothing that the photo lacks.

    Args:
      phi_real, phi_fake: [B, h, w, C].
      counted: bool [B, h, w]. Other vectors are neither measured nor taken as the nearest.

    Returns:
      The mean over all vectors, with 0 for those that are not counted.
    """

    def directions(features: jax.Array) -> jax.Array:
        vectors = features.reshape(len(features), -1, features.shape[-1]).astype(jnp.float32)
        return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(-1, keepdims=True) + 1e-3)

    real = directions(phi_real)
    fake = directions(phi_fake)
    counted = counted.reshape(len(counted), -1)
    cosines = jnp.einsum("bpc,bqc->bpq", real, fake, precision=ops.precision)
    distances = jnp.where(counted[:, :, None] & counted[:, None], 1 - cosines, 2)
    missing = distances.min(2)
    invented = distances.min(1)
    return (counted * (_MISSING_SHARE * missing + (1 - _MISSING_SHARE) * invented)).mean()


def roughness(real: jax.Array, fake: jax.Array, counted: jax.Array, ops: Ops = Ops()) -> jax.Array:
    """The squared gap between the mean steps from pixel to pixel, in 4 directions and at 3 sizes.

    Cosines ignore contrast, so without this a zebra's stripes come out grey.

    Args:
      real, fake: [B, H, W, 3].
      counted: bool [B, H, W]. A picture weighs as much as its share of these pixels.
    """
    planes = jnp.stack([real.mean(-1), fake.mean(-1), counted.astype(real.dtype)], -1)
    terms = []
    for _ in range(_ROUGHNESS_SIZES):
        a, b, c, d = windows(planes, 2)
        inside = (a + b + c + d)[..., 2] == 4
        steps = jnp.abs(jnp.stack([a - b, a - c, a - d, b - c]))
        gaps = (inside * (steps[..., 0] - steps[..., 1])).sum((2, 3)) / (inside.sum((1, 2)) + 1)
        terms.append((jnp.square(gaps) * inside.mean((1, 2))).mean())
        planes = ops.average_pool(planes)
    return jnp.stack(terms).mean()


def colour(real: jax.Array, fake: jax.Array, y: jax.Array, num_classes: int, ops: Ops) -> jax.Array:
    """The L1 distance between each class's mean colours in [B, H, W, 3] images, by area."""
    gaps = ops.average_pool(ops.average_pool(fake - real))
    members = jax.nn.one_hot(subsample(y, 4), num_classes)
    sums = jnp.einsum("bhwn,bhwc->bnc", members, gaps, precision=ops.precision)
    return jnp.abs(sums).sum() / gaps.size
