"""The model file. docs/formats.md describes it."""

from pathlib import Path
from typing import Any

from filit_jax.data.scale import Scale
from filit_jax.files import local_path
from filit_jax.model import container, records
from filit_jax.model.class_info import check_names
from filit_jax.model.model import Model, require_model
from filit_jax.model.tensors import digest, take_rows
from filit_jax.nets.discriminator import DiscriminatorLayout
from filit_jax.nets.generator import GeneratorLayout
from filit_jax.nets.perceptual import Perceptual
from filit_jax.outputs import Outputs
from filit_jax.starter import find_model


def _hashes(model: Model, classes: list[dict[str, Any]]) -> dict[str, str]:
    added = take_rows(model.modulation, slice(model.base_rows, None))
    return {"base_hash": model.base_hash, "classes_hash": digest(added, classes)}


def hashes(model: Model) -> dict[str, str]:
    """Returns the base's hash, and one of the added rows and every class's record."""
    return _hashes(model, [info.header() for info in model.class_info])


def _description(model: Model) -> dict[str, Any]:
    check_names(model.class_info, "The model")
    return {**model.architecture(), "classes": [info.header() for info in model.class_info]}


def check_storable(model: Model) -> None:
    """Raises FilitError if `model` could not be saved and opened again. Call it before training."""
    container.encode_header("model", _description(model))


def save(model: Model, path: str | Path, *, force: bool = False) -> None:
    """Writes `model` to `path`, whole or not at all.

    Without `force`, it replaces only a model that has learned no class that this one lacks.
    """
    require_model(model)
    target = container.check_output(Outputs(force=force), path, "model", model.classes)
    container.write(target, "model", _description(model) | hashes(model), model.tensors())


def load(path: str | Path) -> Model:
    """Reads a model, and checks it against its hashes. "starter" is the one that ships."""
    with container.read(find_model(local_path(path)), "model") as (header, tensors):
        model = Model(
            records.from_header(GeneratorLayout, header["generator"]),
            records.from_header(DiscriminatorLayout, header["discriminator"]),
            records.from_header(Scale, header["scale"]),
            records.from_header(Perceptual, header["perceptual"]),
            container.class_records(header, tensors, path),
            **tensors,
            stored_fields={part: tuple(header[part]) for part in records.ARCHITECTURE_FIELDS},
        )
        if any(header[name] != value for name, value in _hashes(model, header["classes"]).items()):
            raise container.disagreement(path)
        return model
