"""Finding the perceptual network's weights, and making sure that they are a model's own."""

import dataclasses
from pathlib import Path

from filit_jax.errors import FilitError
from filit_jax.files import cache_folder, real_path, write_atomically
from filit_jax.nets.perceptual import Perceptual
from filit_jax.tensors import digest
from filit_jax.weights import resnet, vgg
from filit_jax.weights.hub import is_file_name

_HUB_NAMES = vgg.HUB_NAMES | {"resnet18": resnet.HUB_NAME}


def _note(perceptual: Perceptual) -> Path:
    """Where this machine notes a local weight file's path, which a shared model must not reveal."""
    return cache_folder("weights") / digest(
        {}, [perceptual.network, perceptual.source, perceptual.sha256]
    )


def with_source(perceptual: Perceptual, source: str = "") -> Perceptual:
    """Returns the record with where its weights come from: a hub name or a file. It loads none."""
    if perceptual.network == "pyramid":
        return perceptual
    source = source or _HUB_NAMES[perceptual.network]
    if not is_file_name(source):
        return dataclasses.replace(perceptual, source=source)
    perceptual = dataclasses.replace(perceptual, source=Path(source).name)
    write_atomically(_note(perceptual), bytes(real_path(source)))
    return perceptual


def load_perceptual(perceptual: Perceptual, source: str = "") -> tuple[Perceptual, dict]:
    """Returns the record with its weights' hash, and the weights.

    Args:
      perceptual: a model's record.
      source: a hub name or a file to read instead of the recorded one. It must hold the same
        weights, since the model's prototypes mean nothing under any others.
    """
    if perceptual.network == "pyramid":
        return perceptual, {}
    if not source and "/" in perceptual.source:
        source = perceptual.source
    elif not source:
        note = _note(perceptual)
        source = note.read_text(errors="surrogateescape") if note.exists() else ""
        if not Path(source).is_file():
            raise FilitError(
                f"The model was trained with {perceptual.network} from a file named "
                f"{perceptual.source!r}. Set perceptual.weights to that file."
            )
    levels = len(perceptual.level_weights)
    if perceptual.network == "resnet18":
        params = resnet.load_resnet(source, levels)
    else:
        params = vgg.load_vgg(perceptual.network, source, levels)
    loaded = dataclasses.replace(perceptual, sha256=digest(params))
    if perceptual.sha256 not in ("", loaded.sha256):
        raise FilitError(
            f"{source}: not the {perceptual.network} weights that the model was trained with."
        )
    if is_file_name(source):
        write_atomically(_note(loaded), bytes(real_path(source)))
    return loaded, params
