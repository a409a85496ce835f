"""A job's folder: one job at a time, and never under other settings than it began with."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from filit_jax.config import flatten
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.model.tensors import digest


@contextlib.contextmanager
def claim(workdir: Path) -> Iterator[None]:
    """Holds `workdir` against other jobs. The lock goes with the process, however that ends."""
    lock = filelock.FileLock(workdir / ".lock", blocking=False)
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise FilitError(f"{workdir}: another job is using this work directory.") from None
    except OSError as error:
        raise FilitError(f"{workdir}: cannot be written: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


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
    return settings | {"the data's fingerprint": fingerprint(dataset)}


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
