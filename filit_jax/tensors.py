"""Nested weights as named tensors, and their hash."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util


def named(tree: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Flattens nested dicts of arrays to C-ordered ones named "a/b/c"."""
    # safetensors writes an array's memory as it lies, and so would scramble a transposed one.
    flat = traverse_util.flatten_dict(dict(tree), sep="/")
    return {name: np.asarray(tensor, order="C") for name, tensor in flat.items()}


def take_rows(tables: dict, rows: Any) -> dict:
    """Indexes every table along its class axis."""
    return jax.tree.map(lambda table: table[rows], tables)


def put_rows(tables: dict, rows: Any, values: dict) -> dict:
    """Returns copies of the tables with `values` in the place of `rows`."""

    def put(table: np.ndarray, new: np.ndarray) -> np.ndarray:
        table = np.array(table)
        table[rows] = new
        return table

    return jax.tree.map(put, tables, values)


def row_size(tables: dict) -> int:
    """Returns how many numbers one class has in all the tables."""
    return sum(math.prod(table.shape[1:]) for table in jax.tree.leaves(tables))


def picture_hash(picture: np.ndarray, salt: str = "") -> bytes:
    """Returns the SHA-256 of `salt` and of a picture's shape and pixels."""
    return hashlib.sha256(f"{salt}{picture.shape}".encode() + picture.tobytes()).digest()


def digest(tree: Mapping[str, Any], facts: Any = None) -> str:
    """Returns the SHA-256 of JSON `facts` and of every tensor's name, shape, type and bytes."""
    total = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, tensor in sorted(named(tree).items()):
        total.update(json.dumps([name, tensor.shape, tensor.dtype.name]).encode())
        total.update(tensor.data)
    return total.hexdigest()
