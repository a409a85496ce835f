"""Initial weights, drawn by NumPy.

Compiling a JAX random generator for each of some hundred weights takes half a minute on a CPU. So
an initialiser here also labels its result with its distribution, and `draw` traces a module's
`init` only to read those labels and shapes.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import struct
from flax.core import meta


class _Normal(struct.PyTreeNode, meta.AxisMetadata):
    value: Any
    mean: float = struct.field(pytree_node=False)
    deviation: float = struct.field(pytree_node=False)

    def unbox(self) -> Any:
        return self.value

    def replace_boxed(self, val: Any) -> "_Normal":
        return self.replace(value=val)

    def add_axis(self, index: int, params: dict) -> "_Normal":
        return self

    def remove_axis(self, index: int, params: dict) -> "_Normal":
        return self


def normal(deviation: float, mean: float = 0.0) -> Callable[..., Any]:
    """Returns a Flax initialiser of normally distributed weights."""
    return lambda key, shape, dtype=None: _Normal(
        mean + deviation * jax.random.normal(key, shape), mean, deviation
    )


def draw(init: Callable[[jax.Array], Any], random: np.random.Generator) -> dict:
    """Returns the variables of `init(key)` as NumPy arrays. Any not made by `normal` are zero."""

    def values(leaf: Any) -> np.ndarray:
        if not isinstance(leaf, _Normal):
            return np.zeros(leaf.shape, leaf.dtype)
        return leaf.mean + leaf.deviation * random.standard_normal(leaf.value.shape, np.float32)

    shapes = jax.eval_shape(lambda: init(jax.random.key(0)))
    return jax.tree.map(values, dict(shapes), is_leaf=meta.is_axis_metadata)


def zeros(init: Callable[..., Any], *arguments: Any) -> Any:
    """Returns NumPy zeros in the shape of `init(*arguments)`, without compiling it."""
    shapes = jax.eval_shape(init, *arguments)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
