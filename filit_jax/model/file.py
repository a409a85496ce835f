"""The model file: safetensors with JSON metadata. docs/formats.md describes it."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import jax
import safetensors
import safetensors.numpy
from flax import traverse_util

from filit_jax.data.classes import clean_name
from filit_jax.data.scale import Scale
from filit_jax.errors import FilitError
from filit_jax.files import write_atomically
from filit_jax.model.model import ClassInfo, Model, Perceptual
from filit_jax.model.tensors import digest, named
from filit_jax.nets.discriminator import DiscriminatorLayout
from filit_jax.nets.generator import GeneratorLayout

FORMAT = 1
# One key, because safetensors orders several at random and equal models should be equal files.
_KEY = "filit_jax"


def _classes_hash(model: Model) -> str:
    """Covers what the base's hash leaves out: the added rows, and every class's record."""
    added = jax.tree.map(lambda table: table[model.base_rows :], model.modulation)
    return digest(added, [dataclasses.asdict(info) for info in model.class_info])


def save(model: Model, path: str | Path) -> None:
    """Writes `model` to `path`, whole or not at all."""
    header = {
        "kind": "model",
        "format": FORMAT,
        **model.architecture(),
        "classes": [dataclasses.asdict(info) for info in model.class_info],
        "base_hash": model.base_hash,
        "classes_hash": _classes_hash(model),
    }
    content = safetensors.numpy.save(named(model.tensors()), {_KEY: json.dumps(header)})
    write_atomically(Path(path).expanduser(), content)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}


def _read(path: Path) -> Model:
    with safetensors.safe_open(path, "numpy") as file:
        if _KEY not in (file.metadata() or {}):
            raise FilitError(f"{path}: a safetensors file, but not a filit_jax model.")
        header = json.loads(file.metadata()[_KEY])
        if header["format"] > FORMAT:
            raise FilitError(
                f"{path}: format {header['format']} is newer than this release, which reads up to "
                f"{FORMAT}. Upgrade filit_jax."
            )
        if header["kind"] != "model":
            raise FilitError(f"{path}: a filit_jax file, but not a model.")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    model = Model(
        GeneratorLayout(**_with_tuples(header["generator"])),
        DiscriminatorLayout(**_with_tuples(header["discriminator"])),
        Scale(**header["scale"]),
        Perceptual(**_with_tuples(header["perceptual"])),
        tuple(ClassInfo(**_with_tuples(info)) for info in header["classes"]),
        **traverse_util.unflatten_dict(tensors, sep="/"),
    )
    for name in model.classes:
        clean_name(name, path)
    for table in jax.tree.leaves(model.modulation):
        if len(table) != len(model.classes):
            raise FilitError(
                f"{path}: its metadata lists {len(model.classes)} classes, but its tables have "
                f"{len(table)} rows."
            )
    if (model.base_hash, _classes_hash(model)) != (header["base_hash"], header["classes_hash"]):
        raise FilitError(f"{path}: damaged or edited; its tensors and metadata do not agree.")
    return model


def load(path: str | Path) -> Model:
    """Reads a model, and checks it against its hashes."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FilitError(f"{path}: there is no such model file.")
    try:
        return _read(path)
    except OSError as error:
        raise FilitError(f"{path}: cannot be read: {error}.") from error
    except safetensors.SafetensorError as error:
        raise FilitError(f"{path}: cut short, or not a safetensors file ({error}).") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FilitError(f"{path}: its metadata or tensors are damaged ({error!r}).") from error
