"""How fast each of a new class's rows learns, as multiples of `learn.g_rate`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax

from filit_jax.nets.region_features import is_noise_entry

# A row that few pixels read must move further to have an effect.
_TABLES = {"embedding": 24, "affine": 8, "palette": 0}
_OBJECT_EDGES_AND_PLACES = 48
# A material would learn where its shots happen to be lighter or redder.
_MATERIAL_EDGES_AND_PLACES = 10
# A material is little but its response to noise.
_MATERIAL_NOISE = 7
# An object would imitate its shots' fine detail with noise, which looks like hatching.
_OBJECT_NOISE = 3
_OBJECT_FINE_NOISE = 0.6
_FINE_STRIDE = 4
# The rates fall with the inverse square root of the step, from about this one on.
_DECAY_STEPS = 40


def task_rates(strides: Sequence[int], materials: jax.Array) -> optax.GradientTransformation:
    """Scales the updates of K new rows, of which bool `materials` [K] marks the materials.

    `strides` are the generator's.
    """
    fine_inputs = [f"input{i}" for i, stride in enumerate(strides) if stride <= _FINE_STRIDE]

    def scaled(path: tuple, update: jax.Array) -> jax.Array:
        layer, table = path[-2].key, path[-1].key
        if table != "entries":
            return update * _TABLES[table]
        of_objects = _OBJECT_FINE_NOISE if layer in fine_inputs else _OBJECT_NOISE
        of_noise = jnp.where(materials, _MATERIAL_NOISE, of_objects)[:, None, None]
        of_others = jnp.where(materials, _MATERIAL_EDGES_AND_PLACES, _OBJECT_EDGES_AND_PLACES)
        return update * jnp.where(is_noise_entry(update), of_noise, of_others[:, None, None])

    return optax.chain(
        optax.stateless(lambda updates, _: jax.tree.map_with_path(scaled, updates)),
        optax.scale_by_schedule(lambda step: (1 + step / _DECAY_STEPS) ** -0.5),
    )
