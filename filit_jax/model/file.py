"""The model file. docs/formats.md describes it."""

import dataclasses
from pathlib import Path

from filit_jax.data.scale import Scale
from filit_jax.model import container
from filit_jax.model.model import Model
from filit_jax.model.tensors import digest, take_rows
from filit_jax.nets.discriminator import DiscriminatorLayout
from filit_jax.nets.generator import GeneratorLayout
from filit_jax.nets.perceptual import Perceptual
from filit_jax.starter import find_model


def hashes(model: Model) -> dict[str, str]:
    """Returns the base's hash, and one of the added rows and every class's record."""
    added = take_rows(model.modulation, slice(model.base_rows, None))
    records = [dataclasses.asdict(info) for info in model.class_info]
    return {"base_hash": model.base_hash, "classes_hash": digest(added, records)}


def save(model: Model, path: str | Path) -> None:
    """Writes `model` to `path`, whole or not at all."""
    classes = [dataclasses.asdict(info) for info in model.class_info]
    header = {**model.architecture(), "classes": classes, **hashes(model)}
    container.write(path, "model", header, model.tensors())


def load(path: str | Path) -> Model:
    """Reads a model, and checks it against its hashes. "starter" is the one that ships."""
    with container.read(find_model(path), "model") as (header, tensors):
        model = Model(
            GeneratorLayout(**container.with_tuples(header["generator"])),
            DiscriminatorLayout(**container.with_tuples(header["discriminator"])),
            Scale(**header["scale"]),
            Perceptual(**container.with_tuples(header["perceptual"])),
            container.class_records(header, tensors, path),
            **tensors,
        )
        if any(header[name] != value for name, value in hashes(model).items()):
            raise container.disagreement(path)
        return model
