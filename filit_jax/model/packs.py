"""Class packs: some added classes' rows, in a small file that fits any model of the same base."""

import dataclasses
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from filit_jax.data.classes import class_key
from filit_jax.errors import FilitError, require_type
from filit_jax.model import container
from filit_jax.model.class_info import ClassInfo, check_names
from filit_jax.model.file import as_model
from filit_jax.model.model import Model
from filit_jax.outputs import Outputs
from filit_jax.tensors import digest, take_rows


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


def pack(model: Model | str | Path, names: Sequence[str]) -> Pack:
    """Returns a pack of the added classes `names`. It names no other added class."""
    model = as_model(model)
    rows = model.rows_of(names)
    if not rows:
        raise FilitError("A pack needs at least one class.")
    for row in rows:
        if not model.class_info[row].added:
            raise FilitError(
                f"{model.classes[row]!r} is a base class, so every model of this base has it."
            )
    infos = _naming_only([model.class_info[row] for row in rows], model.classes[: model.base_rows])
    return Pack(model.base_hash, infos, take_rows(model.modulation, rows))


def _naming_only(infos: Sequence[ClassInfo], others: Sequence[str]) -> tuple[ClassInfo, ...]:
    """Returns records that name only each other and the classes `others`."""
    keys = set(map(class_key, [*others, *(info.name for info in infos)]))
    return tuple(info.naming_only(lambda key: key in keys) for info in infos)


def add(model: Model | str | Path, pack: Pack | str | Path) -> Model:
    """Returns `model` with the pack's classes, which it draws as their own model did."""
    model = as_model(model)
    if isinstance(pack, str | PathLike):
        pack = load_pack(pack)
    require_type(pack, Pack, "load_pack")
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
    # Names of classes that the model lacks are dropped, as `forget` could never erase them.
    return model.with_classes(_naming_only(pack.class_info, model.classes), pack.modulation)


def _classes_hash(pack: Pack, classes: list[dict[str, Any]]) -> str:
    return digest(pack.modulation, {"base_hash": pack.base_hash, "classes": classes})


def save_pack(pack: Pack, path: str | Path, *, force: bool = False) -> None:
    """Writes `pack` to `path`, whole or not at all.

    Without `force`, it replaces only a pack that has no class that this one lacks.
    """
    require_type(pack, Pack, "pack")
    check_names(pack.class_info, "The pack")
    target = container.check_output(Outputs(force=force), path, "pack", pack.classes)
    classes = [info.header() for info in pack.class_info]
    header = {
        "base_hash": pack.base_hash,
        "classes": classes,
        "classes_hash": _classes_hash(pack, classes),
    }
    container.write(target, "pack", header, {"modulation": pack.modulation})


def load_pack(path: str | Path) -> Pack:
    """Reads a pack, and checks it against its hash."""
    with container.read(path, "pack") as (header, tensors):
        loaded = Pack(
            header["base_hash"], container.class_records(header, tensors, path), **tensors
        )
        if _classes_hash(loaded, header["classes"]) != header["classes_hash"]:
            raise container.disagreement(path)
        return loaded
