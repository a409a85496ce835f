"""A job's folder: how it is recognised, and that it keeps the settings that it began with."""

import json
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from filit_jax.config import flatten
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.files import read_json_object, real_path
from filit_jax.model.tensors import digest
from filit_jax.outputs import LOCK_NAME, FolderKind, Outputs

_FINGERPRINT = "the data's fingerprint"


def _is_workdir(folder: Path) -> bool:
    """Whether a pre-training run made this folder, or its checkpoints were copied there."""
    sections = read_json_object(folder / "config.json").keys()
    if {"generator", "perceptual", "train", "learn"} <= sections:
        # A user's own copy of the settings has neither of these beside it.
        return (folder / LOCK_NAME).exists() or (folder / "parameters.txt").exists()
    notes = map(read_json_object, folder.glob("checkpoints/*/_strings.json"))
    return any(_FINGERPRINT in str(note.get("about")) for note in notes)


WORKDIR = FolderKind(
    "a training run",
    _is_workdir,
    ("config.json", "parameters.txt", "checkpoints", "previews", "tensorboard"),
)


def check_workdir(outputs: Outputs, workdir: Path, out: Path) -> None:
    """Refuses a work directory that must not be used, or that would be in the way of `out`."""
    folder, model = outputs.folder(workdir, WORKDIR), real_path(out)
    if folder.is_relative_to(model) or any(
        model.is_relative_to(folder / name) for name in WORKDIR.entries
    ):
        raise FilitError(f"{out}: the work directory needs that name. Give the model another.")


def fingerprint(dataset: Dataset) -> str:
    """Identifies data by its classes and its pairs' contents in order, wherever it lies."""
    pixels = dataset.pixels.sorted_indices()
    counts = {part: getattr(pixels, part).astype("int64") for part in ("data", "indices", "indptr")}
    return digest(counts, [dataset.classes, [pair.checksum for pair in dataset.pairs]])[:16]


def training_settings(dataset: Dataset, config: ConfigDict) -> dict[str, Any]:
    """Returns all that decides the state after a given step. The step count is not part of it."""
    free = ("steps", "epochs", "_every", "statistics_batches", "perceptual.weights")
    settings = {
        key: value
        for key, value in flatten(config).items()
        if key.startswith(
            ("seed", "scale.", "generator.", "discriminator.", "perceptual.", "train.")
        )
        and not key.endswith(free)
    }
    return settings | {_FINGERPRINT: fingerprint(dataset)}


def default_workdir(out: Path, dataset: Dataset, config: ConfigDict) -> Path:
    """Returns a folder beside `out` that the same job finds again, and that no other job would."""
    length = config.train.steps, config.train.epochs, config.perceptual.weights
    return (
        out.with_name(f"{out.stem}-runs")
        / digest({}, [training_settings(dataset, config), length])[:8]
    )


def check_unchanged(workdir: Path, stored: dict[str, Any], settings: dict[str, Any]) -> None:
    """Raises FilitError, naming the differences, unless `settings` agree with the `stored` ones."""
    changes = [
        f"{key} was {stored[key]} and is now {value}"
        for key, value in json.loads(json.dumps(settings)).items()
        if stored.get(key, value) != value
    ]
    if changes:
        raise FilitError(
            f"{workdir}: begun with other settings: {'; '.join(changes)}.\n"
            "Go back to those, or choose another work directory."
        )
