"""The model file. docs/formats.md describes it."""

from os import PathLike
from pathlib import Path
from typing import Any

from filit_jax.data.scale import Scale
from filit_jax.errors import FilitError, require_type
from filit_jax.files import local_path
from filit_jax.messages import quoted
from filit_jax.model import container, records
from filit_jax.model.class_info import check_names
from filit_jax.model.model import Model
from filit_jax.nets import Discriminator, Generator, ProjectedDiscriminator, StyledGenerator
from filit_jax.nets.network import Network
from filit_jax.nets.perceptual import Perceptual
from filit_jax.outputs import Outputs
from filit_jax.pretrained import find_model
from filit_jax.tensors import digest, take_rows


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


def save(model: Model | str | Path, path: str | Path, *, force: bool = False) -> None:
    """Writes `model` to `path`, whole or not at all.

    Without `force`, it replaces only a model that has learned no class that this one lacks.
    """
    model = as_model(model)
    target = container.check_output(Outputs(force=force), path, "model", model.classes)
    container.write(target, "model", _description(model) | hashes(model), model.tensors())


def load(path: str | Path, *networks: type[Network]) -> Model:
    """Reads a model, and checks it against its hashes. "outdoors" and "starter" name shipped ones.

    A model with a network of your own needs that class among `networks`.
    """
    with container.read(find_model(local_path(path)), "model") as (header, tensors):

        def network(part: str, default: type[Network]) -> Any:
            kinds = default, StyledGenerator, ProjectedDiscriminator, *networks
            known = {kind.__name__: kind for kind in kinds}
            name = header[part].get(records.CLASS_KEY, default.__name__)
            if name not in known:
                raise FilitError(
                    f"{path}: its {part} is a {quoted(name)}. Open it in Python, with that class: "
                    "filit_jax.load(path, TheClass)."
                )
            return records.from_header(known[name], header[part])

        tensors = {"modulation": {}, "batch_stats": {}} | tensors  # A baseline may have neither.
        model = Model(
            network("generator", Generator),
            network("discriminator", Discriminator),
            records.from_header(Scale, header["scale"]),
            records.from_header(Perceptual, header["perceptual"]),
            container.class_records(header, tensors, path),
            d_variables={"vectors": {}} | tensors.pop("discriminator"),
            **tensors,
            stored_fields={part: tuple(header[part]) for part in records.ARCHITECTURE_FIELDS},
        )
        if any(header[name] != value for name, value in _hashes(model, header["classes"]).items()):
            raise container.disagreement(path)
        return model


def as_model(model: Model | str | Path) -> Model:
    """Returns `model`, which it loads if it is a path or a shipped model's name."""
    if isinstance(model, str | PathLike):
        return load(model)
    require_type(model, Model, "load")
    return model
