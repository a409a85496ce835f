"""What model files and packs have in common: safetensors with a JSON header of a known kind."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import safetensors
import safetensors.numpy
from flax import traverse_util

from filit_jax.data.classes import clean_name
from filit_jax.errors import FilitError
from filit_jax.files import write_atomically
from filit_jax.model.model import ClassInfo
from filit_jax.model.tensors import named

FORMATS = {"model": 1, "pack": 1, "baseline": 1}
# One key, because safetensors orders several at random and equal models should be equal files.
_KEY = "filit_jax"


class OtherKindError(FilitError):
    """A pack was given for a model, or a model for a pack."""


def write(path: str | Path, kind: str, header: dict[str, Any], tensors: dict) -> None:
    """Writes a tree of arrays and its header, whole or not at all."""
    metadata = {_KEY: json.dumps({"kind": kind, "format": FORMATS[kind], **header})}
    write_atomically(Path(path).expanduser(), safetensors.numpy.save(named(tensors), metadata))


@contextlib.contextmanager
def read(path: str | Path, kind: str) -> Iterator[tuple[dict[str, Any], dict]]:
    """Yields the header and the tree of arrays. A missing or wrong field counts as damage."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FilitError(f"{path}: there is no such {kind} file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise FilitError(f"{path}: a safetensors file, but not a filit_jax {kind}.")
            header = json.loads(file.metadata()[_KEY])
            if header["kind"] != kind:
                raise OtherKindError(
                    f"{path}: a {header['kind']!r} file, where a {kind} is needed."
                )
            if header["format"] > FORMATS[kind]:
                raise FilitError(
                    f"{path}: format {header['format']} is newer than this release, which reads "
                    f"up to {FORMATS[kind]}. Upgrade filit_jax."
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        yield header, traverse_util.unflatten_dict(tensors, sep="/")
    except OSError as error:
        raise FilitError(f"{path}: cannot be read: {error}.") from error
    except safetensors.SafetensorError as error:
        raise FilitError(f"{path}: cut short, or not a safetensors file ({error}).") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FilitError(f"{path}: its metadata or tensors are damaged ({error!r}).") from error


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """Turns JSON's lists back into the tuples of a frozen record."""
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}


def class_records(header: dict[str, Any], tensors: dict, path: str | Path) -> tuple[ClassInfo, ...]:
    """Returns the header's classes, which must have printable names and a row each."""
    records = tuple(ClassInfo(**with_tuples(info)) for info in header["classes"])
    for record in records:
        for name in (record.name, *record.learned_beside, *record.blended_from):
            if clean_name(name, path) != name:
                raise ValueError(name)
    for table in jax.tree.leaves(tensors["modulation"]):
        if len(table) != len(records):
            raise FilitError(
                f"{path}: its metadata lists {len(records)} classes, but its tables have "
                f"{len(table)} rows."
            )
    return records


def disagreement(path: str | Path) -> FilitError:
    """The error for a file that fails its own hash."""
    return FilitError(f"{path}: damaged or edited; its tensors and metadata do not agree.")
