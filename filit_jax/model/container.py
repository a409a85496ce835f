"""What model files and packs have in common: safetensors with a JSON header of a known kind."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import safetensors
import safetensors.numpy
from flax import traverse_util

from filit_jax.data.classes import rows_by_name
from filit_jax.errors import FilitError
from filit_jax.files import local_path, write_atomically
from filit_jax.messages import some
from filit_jax.model import records
from filit_jax.model.class_info import ClassInfo, check_names
from filit_jax.outputs import FileKind, Outputs
from filit_jax.tensors import named

FORMATS = {"model": 2, "pack": 2, "baseline": 1}
# One key, because safetensors orders several at random and equal models should be equal files.
_KEY = "filit_jax"
# safetensors allows 100 MB, of which the tensors' names and shapes take less than 1 MB.
_MAX_HEADER_BYTES = 99_000_000


class OtherKindError(FilitError):
    """A pack was given for a model, or a model for a pack."""


def check_output(
    outputs: Outputs,
    path: str | Path,
    kind: str,
    classes: Sequence[str] | None = None,
    size: int = 0,
) -> Path:
    """Returns where to write a "model" or a "pack", or raises FilitError if it must not be.

    Args:
      classes: those of the new file, once they are known. Unless forced, it replaces no file that
        has learned others.
      size: the new file's bytes, where that is worth checking ahead.
    """
    file_kind = FileKind(f"a {kind}", lambda file: _learned_classes(file, kind) is not None)
    target = outputs.file(path, file_kind, size)
    if classes is not None and not outputs.force:
        learned = _learned_classes(target, kind) or []
        rows = rows_by_name(learned, classes)
        if lost := [repr(name) for name, row in zip(learned, rows, strict=True) if row < 0]:
            raise FilitError(
                f"{path}: has learned {some(lost)}, which the new {kind} lacks. "
                "Give the output another name, or replace it with --force."
            )
    return target


def _learned_classes(path: Path, kind: str) -> list[str] | None:
    """Returns the trained classes of a file of this `kind`, or None for any other file."""
    try:
        with _opened(path, kind) as (header, _):
            return [str(info["name"]) for info in header["classes"] if info.get("seen", True)]
    except FilitError:
        return None


def encode_header(kind: str, header: dict[str, Any]) -> dict[str, str]:
    """Returns a file's safetensors metadata, or raises FilitError if no file can hold it."""
    metadata = {_KEY: json.dumps({"kind": kind, "format": records.lowest_format(header), **header})}
    if len(json.dumps(metadata)) > _MAX_HEADER_BYTES:
        raise FilitError(
            f"The {kind}'s class names would take over {_MAX_HEADER_BYTES:,} bytes of its file. "
            "Use fewer classes or shorter names."
        )
    return metadata


def write(path: Path, kind: str, header: dict[str, Any], tensors: dict) -> None:
    """Writes a tree of arrays and its header, whole or not at all."""
    write_atomically(path, safetensors.numpy.save(named(tensors), encode_header(kind, header)))


@contextlib.contextmanager
def _opened(path: Path, kind: str) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yields the header and the open file."""
    try:
        if not path.is_file():
            raise FilitError(f"{path}: there is no such {kind} file.")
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
            yield header, file
    except OSError as error:
        raise FilitError(f"{path}: cannot be read: {error}.") from error
    except safetensors.SafetensorError as error:
        raise FilitError(f"{path}: cut short, or not a safetensors file ({error}).") from error
    except records.UnknownFieldError as error:
        raise FilitError(
            f"{path}: has the field {error.args[0]!r}, which this release lacks. Upgrade filit_jax."
        ) from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise FilitError(f"{path}: its metadata or tensors are damaged ({error!r}).") from error


@contextlib.contextmanager
def read(path: str | Path, kind: str) -> Iterator[tuple[dict[str, Any], dict]]:
    """Yields the header and the tree of arrays. A missing or wrong field counts as damage."""
    with _opened(local_path(path), kind) as (header, file):
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        yield header, traverse_util.unflatten_dict(tensors, sep="/")


def class_records(header: dict[str, Any], tensors: dict, path: str | Path) -> tuple[ClassInfo, ...]:
    """Returns the header's classes, which must have clean names and a row each."""
    infos = tuple(records.from_header(ClassInfo, info) for info in header["classes"])
    check_names(infos, path)
    for table in jax.tree.leaves(tensors["modulation"]):
        if len(table) != len(infos):
            raise FilitError(
                f"{path}: its metadata lists {len(infos)} classes, but its tables have "
                f"{len(table)} rows."
            )
    return infos


def disagreement(path: str | Path) -> FilitError:
    """The error for a file that fails its own hash."""
    return FilitError(f"{path}: damaged or edited; its tensors and metadata do not agree.")
