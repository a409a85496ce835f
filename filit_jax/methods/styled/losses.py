"""The styled recipe's own losses. The adversarial and the perceptual one are shared with FILIT."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from filit_jax.nets.layers import subsample
from filit_jax.nets.ops import Ops


def gram_matrix(features: jax.Array, ops: Ops = Ops()) -> jax.Array:
    """Maps [B, H, W, C] to [B, C, C]: how much each two channels fire together, wherever."""
    pixels = features.reshape(len(features), -1, features.shape[-1])
    products = jnp.einsum(
        "bpc,bpd->bcd", pixels, pixels, precision=ops.precision, preferred_element_type=jnp.float32
    )
    return products / pixels.shape[1]


def texture(
    phi_real: Sequence[jax.Array], phi_fake: Sequence[jax.Array], ops: Ops = Ops()
) -> jax.Array:
    """The mean L1 distance between Gram matrices (Gatys et al., 2015), over the feature maps.

    The perceptual loss prefers a blur to stripes in the wrong place. This one does not.
    """
    pairs = zip(phi_real, phi_fake, strict=True)
    gaps = [jnp.abs(gram_matrix(a, ops) - gram_matrix(b, ops)).mean() for a, b in pairs]
    return jnp.stack(gaps).mean()


def colour(real: jax.Array, fake: jax.Array, y: jax.Array, num_classes: int, ops: Ops) -> jax.Array:
    """The L1 distance between each class's mean colours in [B, H, W, 3] images, by area."""
    gaps = ops.average_pool(ops.average_pool(fake - real))
    members = jax.nn.one_hot(subsample(y, 4), num_classes)
    sums = jnp.einsum("bhwn,bhwc->bnc", members, gaps, precision=ops.precision)
    return jnp.abs(sums).sum() / gaps.size
