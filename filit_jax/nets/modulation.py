"""Semantically-adaptive normalisation and convolution: Eq. 1 and Fig. S3 of the supplement.

The symbols are the paper's:

    f          features, [B, H, W, C]
    y          each pixel's class, int32 [B, H, W] in [0, N)
    gamma      a scale for each class and channel, [N, C]
    beta       a shift for each class and channel, [N, C]
    F, b       the depthwise filter [3, 3, C] and the bias [C] that all classes share

Every platform runs these functions as they are written, and JAX differentiates them.
"""

import jax
import jax.numpy as jnp

from filit_jax.nets.ops import Ops


def guided_sampling(table: jax.Array, y: jax.Array, ops: Ops) -> jax.Array:
    """Fig. S3: gives each pixel its class's row. In an ablation, all classes share one row."""
    return table[0] if len(table) == 1 else ops.look_up(table, y)


def adaptive_norm(
    f: jax.Array,
    y: jax.Array,
    gamma: jax.Array,
    beta: jax.Array,
    ops: Ops,
    positional_gains: tuple[jax.Array, ...] | None = None,
) -> jax.Array:
    """Fig. S3, modulation in normalisation: gamma[y] * f + beta[y], of batch-normalised `f`.

    `positional_gains` are CLADE's (Tan et al., 2021): two [B, H, W, 1] factors, for gamma and for
    beta, that depend on where a pixel lies in its object.
    """
    dense_gamma = guided_sampling(gamma, y, ops)
    dense_beta = guided_sampling(beta, y, ops)
    if positional_gains:
        dense_gamma = ops.scale_pixels(dense_gamma, positional_gains[0])
        dense_beta = ops.scale_pixels(dense_beta, positional_gains[1])
    return (dense_gamma * f + dense_beta).astype(f.dtype)


def standardise(F: jax.Array) -> jax.Array:
    """Eq. 1: (F - mu(F)) / sigma(F), over each channel's nine weights."""
    centred = F - F.mean((0, 1))
    variance = jnp.square(centred).sum((0, 1)) / 8  # Fig. S3 takes the sample deviation.
    # The epsilon keeps the value and the gradient finite for a constant filter.
    return centred * jax.lax.rsqrt(variance + 1e-8)


def adaptive_convolution(
    f: jax.Array,
    y: jax.Array,
    gamma: jax.Array,
    beta: jax.Array,
    bias: jax.Array,
    F: jax.Array,
    b: jax.Array,
    ops: Ops,
) -> jax.Array:
    """Eq. 1: filters each pixel of `f` depthwise, with the filter and the bias of its own class.

        F_hat = gamma[y] * (F - mu(F)) / sigma(F) + beta[y]
        b_hat = b + bias[y]

    A convolution is linear in its filter, so the two terms of F_hat are applied one at a time.
    That gives Fig. S3's result without building a filter for every pixel.
    """
    through_gamma = guided_sampling(gamma, y, ops) * ops.depthwise(f, standardise(F))
    through_beta = guided_sampling(beta, y, ops) * ops.box_sum(f)
    b_hat = guided_sampling(b + bias, y, ops)
    return (through_gamma + through_beta + b_hat).astype(f.dtype)
