"""Switching off some of a class's region features, such as its response to noise."""

from collections.abc import Callable

import jax
import numpy as np


def muted(g: dict, rows: np.ndarray, is_entry: Callable[[jax.Array], np.ndarray]) -> dict:
    """Returns the generator's "modulation", in which some entries have no effect.

    Args:
      g: the generator's "params" and "modulation", on the host or on a device.
      rows: bool [N], the classes to change.
      is_entry: marks the entries of a table, as `region_features.is_noise_entry` does.
    """

    def change(path: tuple, table: jax.Array) -> jax.Array:
        if path[-1].key != "entries":
            return table
        # A class's entries are added to the shared ones, so their negatives cancel those.
        shared = g["params"][path[0].key]["entries"]
        marked = rows[:, None, None] & is_entry(table)
        return ~marked * table - marked * shared

    return jax.tree.map_with_path(change, g["modulation"])
