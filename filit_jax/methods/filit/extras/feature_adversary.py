"""Training against a `FeatureDiscriminator`. The settings and checkpoints call it the critic."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.methods.filit.extras.masking import mask_weights
from filit_jax.nets import initial
from filit_jax.nets.feature_discriminator import FeatureDiscriminator
from filit_jax.nets.layers import subsample
from filit_jax.nets.network import Mode
from filit_jax.nets.perceptual import Perceptual
from filit_jax.nets.spectral_norm import initial_vectors

PART = "critic"


def _coarser(levels: Sequence[jax.Array]) -> Sequence[jax.Array]:
    """Skips the largest feature map: the U-Net already covers fine detail."""
    return levels[1:] or levels


def _standardised(level: jax.Array, real: jax.Array, axis_name: str | None) -> jax.Array:
    """Brings each channel of [B, h, w, C] to about mean 0 and deviation 1 on the photos."""
    real = real.astype(jnp.float32)
    moments = real.mean((0, 1, 2)), jnp.square(real).mean((0, 1, 2))
    mean, square = jax.lax.pmean(moments, axis_name) if axis_name else moments
    variance = jnp.maximum(square - jnp.square(mean), 0)
    # The floor keeps a channel that these few photos hardly excite from drowning the others.
    return (level - mean) * jax.lax.rsqrt(variance + 0.1 * variance.mean() + 1e-4)


def scores(
    params: dict,
    levels: Sequence[jax.Array],
    real_levels: Sequence[jax.Array],
    y: jax.Array,
    mode: Mode,
) -> Any:
    """Returns logits [B, h, w] at a few sizes, for the perceptual features of some images."""
    pairs = zip(_coarser(levels), _coarser(real_levels), strict=True)
    inputs = [_standardised(level, real, mode.axis_name) for level, real in pairs]
    return FeatureDiscriminator(mode).apply({"params": params}, inputs, y)


def loss(
    logits: Sequence[jax.Array],
    as_real: bool,
    counted: jax.Array,
    axis_name: str | None = None,
    whole: jax.Array | None = None,
) -> jax.Array:
    """The logistic loss of `scores`, over the patches whose centre is in bool `counted`.

    `whole` is as for `mask_weights`.
    """
    whole = counted if whole is None else whole
    total = jnp.float32(0)
    for scale in logits:
        stride = counted.shape[1] // scale.shape[1]
        weights = mask_weights(subsample(counted, stride), axis_name, subsample(whole, stride))
        total += (weights * jax.nn.softplus(-scale if as_real else scale)).mean()
    return total / len(logits)


def initial_variables(
    perceptual: Perceptual, num_rows: int, size: int, seed: int
) -> tuple[dict, dict]:
    """Returns fresh params and spectral vectors. It is quick to train, so no model stores it."""
    network = FeatureDiscriminator(Mode(num_rows))
    levels: list[Any] = [np.zeros(shape, np.float32) for shape in perceptual.shapes(size)]
    labels = np.zeros((1, size, size), np.int32)
    random = np.random.default_rng([seed, 1])
    params = initial.init_params(network, random, _coarser(levels), labels)
    return params, initial_vectors(random, params, network.is_spectral)
