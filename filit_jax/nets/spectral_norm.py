"""Spectral normalisation (Miyato et al., 2018), as a function of a network's weights.

A step applies it once, however many passes it then makes through the network.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util


def _unit(vector: jax.Array) -> jax.Array:
    return vector * jax.lax.rsqrt(jnp.square(vector).sum() + 1e-24)


def normalise_spectrally(params: dict, vectors: dict) -> tuple[dict, dict]:
    """Divides kernels by their largest singular values.

    Args:
      params: a tree of weights.
      vectors: for each kernel [..., O] to normalise, the estimate [O] of its first singular vector.

    Returns:
      The normalised params, and the vectors after one more power iteration.
    """
    flat = traverse_util.flatten_dict(params, keep_empty_nodes=True)
    improved = {}
    for path, vector in traverse_util.flatten_dict(vectors).items():
        matrix = flat[path].reshape(-1, len(vector))
        left = jax.lax.stop_gradient(_unit(jnp.matmul(matrix, vector, precision="highest")))
        right = jnp.matmul(left, matrix, precision="highest")
        improved[path] = jax.lax.stop_gradient(_unit(right))
        flat[path] = flat[path] / (right * improved[path]).sum()
    return traverse_util.unflatten_dict(flat), traverse_util.unflatten_dict(improved)


def initial_vectors(
    random: np.random.Generator, params: dict, is_spectral: Callable[[str], bool]
) -> dict:
    """Returns a random vector for the kernel of each layer whose name `is_spectral`."""
    vectors = {
        path: random.standard_normal(kernel.shape[-1], np.float32)
        for path, kernel in traverse_util.flatten_dict(params).items()
        if path[-1] == "kernel" and is_spectral(path[-2])
    }
    return traverse_util.unflatten_dict(vectors)
