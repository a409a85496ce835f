"""How fast each of a new class's rows learns, as multiples of `learn.g_rate`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax

from filit_jax.nets.region_features import is_line_entry, is_noise_entry, is_oriented_entry

# A row that few pixels read must move further to have an effect.
_TABLES = {"embedding": 24, "affine": 8, "palette": 0}
_OBJECT_EDGES_AND_PLACES = 48
# A material would learn where its shots happen to be lighter or redder.
_MATERIAL_EDGES_AND_PLACES = 10
# A material is little but its response to noise.
_MATERIAL_NOISE = 7
# An object would imitate its shots' fine detail with noise.
_OBJECT_NOISE = 3
_OBJECT_FINE_NOISE = 0.6
_FINE_STRIDE = 4
# Up to this stride, stripes on an object look like hatching, so it learns none.
_HATCHING_STRIDE = 2
# The rates fall with the inverse square root of the step, from about this one on.
_DECAY_STEPS = 40


def _object_rates(table: jax.Array, stride: int) -> np.ndarray:
    """Returns [E, 1]: an object's rate for each entry of a table [K, E, C] at `stride`."""
    of_noise = _OBJECT_FINE_NOISE if stride <= _FINE_STRIDE else _OBJECT_NOISE
    rates = np.where(is_noise_entry(table), of_noise, _OBJECT_EDGES_AND_PLACES)
    if stride <= _HATCHING_STRIDE:
        rates = np.where(is_oriented_entry(table), 0, rates)
    # At any stride, straight lines would cross a rounded object as bands.
    return np.where(is_line_entry(table), 0, rates)


def task_rates(strides: Sequence[int], materials: jax.Array) -> optax.GradientTransformation:
    """Scales the updates of K new rows, of which bool `materials` [K] marks the materials.

    `strides` are the generator's.
    """
    stride_of = {f"input{i}": stride for i, stride in enumerate(strides)}

    def scaled(path: tuple, update: jax.Array) -> jax.Array:
        layer, table = path[-2].key, path[-1].key
        if table != "entries":
            return update * _TABLES[table]
        of_materials = np.where(is_noise_entry(update), _MATERIAL_NOISE, _MATERIAL_EDGES_AND_PLACES)
        of_objects = _object_rates(update, stride_of[layer])
        return update * jnp.where(materials[:, None, None], of_materials, of_objects)

    return optax.chain(
        optax.stateless(lambda updates, _: jax.tree.map_with_path(scaled, updates)),
        optax.scale_by_schedule(lambda step: (1 + step / _DECAY_STEPS) ** -0.5),
    )
