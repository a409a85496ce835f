"""Removing, mixing and comparing classes. A class is nothing but its rows, so none of it trains."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from filit_jax.data.classes import class_key, clean_name, rows_by_name, union
from filit_jax.errors import FilitError
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.file import as_model
from filit_jax.model.model import Model
from filit_jax.tensors import digest, take_rows


def _added_rows(model: Model, names: Sequence[str]) -> list[int]:
    rows = model.rows_of(names)
    for row in rows:
        if not model.class_info[row].added:
            raise FilitError(
                f"{model.classes[row]!r} is a base class. What it taught is spread through the "
                "shared weights, so only training a base without it can erase it."
            )
    return rows


def influenced(model: Model, names: Sequence[str]) -> list[str]:
    """Returns the other classes that were blended from, trained on from or learned beside `names`.

    A class that was learned beside more than its record lists may have been, so it is included.
    """
    rows = set(_added_rows(model, names))
    keys = {class_key(model.classes[row]) for row in rows}
    others = (info for row, info in enumerate(model.class_info) if row not in rows)
    return [
        info.name
        for info in others
        if info.learned_beside_more
        or keys & set(map(class_key, info.learned_beside + info.blended_from + info.continues))
    ]


def forget(model: Model | str | Path, names: Sequence[str]) -> Model:
    """Returns `model` without the rows of the added classes `names`, and without those names."""
    model = as_model(model)
    rows = set(_added_rows(model, names))
    keys = {class_key(model.classes[row]) for row in rows}
    kept = [row for row in range(len(model.classes)) if row not in rows]
    records = tuple(model.class_info[row].naming_only(lambda key: key not in keys) for row in kept)
    return dataclasses.replace(
        model, class_info=records, modulation=take_rows(model.modulation, kept)
    )


def blend(
    model: Model | str | Path, first: str, second: str, name: str, weight: float = 0.5
) -> Model:
    """Adds a class `name` whose rows lie `weight` of the way from `first`'s to `second`'s."""
    model = as_model(model)
    if not 0 <= weight <= 1:
        raise FilitError(f"The weight is {weight}, but must be from 0 to 1.")
    rows = [*model.rows_of([first]), *model.rows_of([second])]
    parents = [model.class_info[row] for row in rows]
    nearer = parents[weight > 0.5]
    record = ClassInfo(
        clean_name(name, "The blend's name"),
        added=True,
        seen=all(parent.seen for parent in parents),
        donor=nearer.donor if nearer.added else nearer.name,
        blended_from=tuple(dict.fromkeys(n for p in parents for n in (p.name, *p.blended_from))),
        continues=tuple(dict.fromkeys(n for p in parents for n in p.continues)),
        learned_beside_more=any(parent.learned_beside_more for parent in parents),
    )
    # Inherited, so that erasing a class names everything that carries a trace of it.
    record = record.beside(list(dict.fromkeys(n for p in parents for n in p.learned_beside)))
    shares = np.array([[1 - weight, weight]], np.float32)
    mixed = jax.tree.map(lambda table: np.tensordot(shares, table[rows], 1), model.modulation)
    return model.with_classes([record], mixed)


class Comparison(NamedTuple):
    """Class names, by how two models draw them."""

    identical: list[str]
    different: list[str]
    only_first: list[str]
    only_second: list[str]


def compare(first: Model | str | Path, second: Model | str | Path) -> Comparison:
    """Sorts the classes by whether every number that draws them is the same in both models."""
    first = as_model(first)
    second = as_model(second)

    def shared(model: Model) -> str:
        facts = [model.architecture()[part] for part in ("generator", "scale")]
        return digest({"params": model.params, "batch_stats": model.batch_stats}, facts)

    same_base = shared(first) == shared(second)
    only_second = union(first.classes, second.classes)[len(first.classes) :]
    result = Comparison([], [], [], list(only_second))
    for row, other in enumerate(rows_by_name(first.classes, second.classes)):
        name = first.class_info[row].name
        if other < 0:
            result.only_first.append(name)
            continue
        ours = digest(take_rows(first.modulation, [row]))
        theirs = digest(take_rows(second.modulation, [other]))
        (result.identical if same_base and ours == theirs else result.different).append(name)
    return result
