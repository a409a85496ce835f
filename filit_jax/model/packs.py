"""Class packs: some added classes' rows, in a small file that fits any model of the same base."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from filit_jax.errors import FilitError
from filit_jax.model import container
from filit_jax.model.model import ClassInfo, Model
from filit_jax.model.tensors import digest, take_rows


@dataclasses.dataclass(frozen=True, eq=False)
class Pack:
    """Classes with their rows, for the base whose `Model.base_hash` is `base_hash`."""

    base_hash: str
    class_info: tuple[ClassInfo, ...]
    modulation: dict = dataclasses.field(repr=False)

    @property
    def classes(self) -> list[str]:
        """The names, in row order."""
        return [info.name for info in self.class_info]


def pack(model: Model, names: Sequence[str]) -> Pack:
    """Returns a pack of the added classes `names`."""
    rows = model.rows_of(names)
    for row in rows:
        if not model.class_info[row].added:
            raise FilitError(
                f"{model.classes[row]!r} is a base class, so every model of this base has it."
            )
    return Pack(
        model.base_hash,
        tuple(model.class_info[row] for row in rows),
        take_rows(model.modulation, rows),
    )


def add(model: Model, pack: Pack) -> Model:
    """Returns `model` with the pack's classes, which it draws as their own model did."""
    if pack.base_hash != model.base_hash:
        raise FilitError(
            f"The pack is for the base {pack.base_hash[:16]!r}, "
            f"but the model's is {model.base_hash[:16]!r}."
        )
    # A pack comes from someone else, and its hash only shows that it arrived as it was sent.
    expected = take_rows(model.modulation, [0] * len(pack.classes))
    donors = {None, *model.classes[: model.base_rows]}
    if (
        jax.tree.map(lambda t: (t.shape, t.dtype), pack.modulation)
        != jax.tree.map(lambda t: (t.shape, t.dtype), expected)
        or not all(np.isfinite(table).all() for table in jax.tree.leaves(pack.modulation))
        or not all(info.added and info.donor in donors for info in pack.class_info)
    ):
        raise FilitError("The pack is damaged: its rows are not ones that this base can have.")
    return model.with_classes(pack.class_info, pack.modulation)


def _header(pack: Pack) -> dict[str, Any]:
    facts = {
        "base_hash": pack.base_hash,
        "classes": [dataclasses.asdict(i) for i in pack.class_info],
    }
    return facts | {"classes_hash": digest(pack.modulation, facts)}


def save_pack(pack: Pack, path: str | Path) -> None:
    """Writes `pack` to `path`, whole or not at all."""
    container.write(path, "pack", _header(pack), {"modulation": pack.modulation})


def load_pack(path: str | Path) -> Pack:
    """Reads a pack, and checks it against its hash."""
    with container.read(path, "pack") as (header, tensors):
        loaded = Pack(
            header["base_hash"], container.class_records(header, tensors, path), **tensors
        )
        if _header(loaded)["classes_hash"] != header["classes_hash"]:
            raise container.disagreement(path)
        return loaded
