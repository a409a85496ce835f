"""FILIT's losses: Eqs. 2 to 5 of the supplement, weighted as in OASIS and CLADE.

    logits     D(x) before its softmax, float32 [B, H, W, 1 + N]; channel 0 is "fake"
    y          the label map, int32 [B, H, W]; 0 is unlabelled, and class n is channel n + 1
    weights    of each pixel, [B, H, W] or a scalar

Under `jax.pmap`, each returns one device's share: the mean over devices is the batch's loss.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from filit_jax.nets.ops import Ops

Weights = jax.Array | float


def class_balance(
    y: jax.Array, num_classes: int, axis_name: str | None = None, ops: Ops = Ops()
) -> jax.Array:
    """Returns OASIS's [B, H, W] weights, under which every class in the batch counts the same.

    Unlabelled pixels get 0. If any pixel is labelled, the weights average 1 over all devices.
    """
    share = ops.count(y, num_classes) / y.size
    if axis_name:
        share = jax.lax.pmean(share, axis_name)
    present = (share > 0).at[0].set(False)
    return jnp.where(present, 1 / jnp.where(present, present.sum() * share, 1), 0)[y]


def cross_entropy(
    logits: jax.Array, channels: jax.Array | int, weights: Weights = 1.0
) -> jax.Array:
    """The weighted mean of -log softmax(logits)[channel], with a channel for each pixel."""
    chosen = jnp.arange(logits.shape[-1]) == jnp.asarray(channels)[..., None]
    log_probability = jnp.where(chosen, logits, 0).sum(-1) - jax.nn.logsumexp(logits, axis=-1)
    return -(weights * log_probability).mean()


def adversarial_real(real_logits: jax.Array, y: jax.Array, weights: Weights = 1.0) -> jax.Array:
    """Eq. 2, the first term of L_D: each pixel of a photo is to be given its class."""
    return cross_entropy(real_logits, y + 1, weights)


def adversarial_fake(fake_logits: jax.Array, weights: Weights = 1.0) -> jax.Array:
    """Eq. 2, the second term of L_D: each pixel of a fake is to be called fake."""
    return cross_entropy(fake_logits, 0, weights)


def adversarial_generator(
    fake_logits: jax.Array, y: jax.Array, weights: Weights = 1.0
) -> jax.Array:
    """Eq. 2, L_G: each pixel of a fake is to be given its class."""
    return cross_entropy(fake_logits, y + 1, weights)


def perceptual(
    phi_real: Sequence[jax.Array], phi_fake: Sequence[jax.Array], level_weights: Sequence[float]
) -> jax.Array:
    """Eq. 3, L_vgg: the weighted sum, over feature maps phi, of their mean absolute difference."""
    gaps = [jnp.abs(a - b).mean(dtype=jnp.float32) for a, b in zip(phi_real, phi_fake, strict=True)]
    return jnp.dot(jnp.stack(gaps), jnp.array(level_weights), precision="highest")


def labelmix_mask(key: jax.Array, y: jax.Array, num_classes: int) -> jax.Array:
    """Returns the binary label bl of Eq. 4, bool [B, H, W, 1], from one coin for each class."""
    # A key for each class, so that the coins do not depend on how far the tables are padded.
    coins = jax.vmap(lambda row: jax.random.bernoulli(jax.random.fold_in(key, row)))
    return coins(jnp.arange(num_classes))[y][..., None]


def labelmix(real: jax.Array, fake: jax.Array, bl: jax.Array) -> jax.Array:
    """LM(x, x_hat, bl) of Eq. 4, for images or for logits."""
    return jnp.where(bl, real, fake)


def consistency(
    mixed_logits: jax.Array,
    real_logits: jax.Array,
    fake_logits: jax.Array,
    bl: jax.Array,
    weights: Weights = 1.0,
) -> jax.Array:
    """Eq. 4, L_con: the mean squared gap between a mixed image's logits and the mix of logits."""
    gap = mixed_logits - labelmix(real_logits, fake_logits, bl)
    return (weights * jnp.square(gap).mean(-1)).mean()


def generator_objective(L_G: jax.Array, L_vgg: jax.Array, lambda_vgg: float) -> jax.Array:
    """Eq. 5, the terms that the generator minimises."""
    return L_G + lambda_vgg * L_vgg


def discriminator_objective(L_D: jax.Array, L_con: jax.Array, lambda_con: float) -> jax.Array:
    """Eq. 5, the terms that the discriminator minimises."""
    return L_D + lambda_con * L_con
