"""Initial weights, sampled by NumPy.

Compiling a JAX random generator for each of some hundred weights takes half a minute on a CPU. So
an initialiser here also labels its result with its distribution, and `init_variables` traces a
module's `init` to read those labels and shapes. The weights of other initialisers are left to JAX.
"""

import copy
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import linen as nn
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


def init_variables(init: Callable[[jax.Array], Any], random: np.random.Generator) -> dict:
    """Returns the variables of `init(key)` as NumPy arrays.

    Those of `normal` come from `random`. All others get what their own initialisers give.
    """
    shapes: dict = {}

    def other_weights(key: jax.Array) -> dict:
        variables = dict(init(key))
        shapes.update(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), variables))
        # JAX compiles only what is returned, so neither `normal` nor the forward pass.
        return jax.tree.map(
            lambda leaf: None if isinstance(leaf, _Normal) else meta.unbox(leaf),
            variables,
            is_leaf=meta.is_axis_metadata,
        )

    def values(shape: Any, computed: jax.Array | None) -> np.ndarray:
        if not isinstance(shape, _Normal):
            return np.array(computed)
        return shape.mean + shape.deviation * random.standard_normal(shape.value.shape, np.float32)

    # From a copy, so that the weights of `normal` do not depend on whether there are others.
    seed = copy.deepcopy(random).integers(2**31, dtype=np.int32)
    others = jax.jit(lambda seed: other_weights(jax.random.key(seed)))(seed)
    return jax.tree.map(values, shapes, others, is_leaf=meta.is_axis_metadata)


def init_params(module: nn.Module, random: np.random.Generator, *inputs: Any) -> dict:
    """Returns the "params" of `init_variables`, for a module that is called with `inputs`."""
    return init_variables(lambda key: module.init(key, *inputs), random)["params"]


def zeros(init: Callable[..., Any], *arguments: Any) -> Any:
    """Returns NumPy zeros in the shape of `init(*arguments)`, without compiling it."""
    shapes = jax.eval_shape(init, *arguments)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
