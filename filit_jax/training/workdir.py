"""A job's folder: how it is recognised, and that it keeps the settings that it began with."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filit_jax import buckets
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.files import read_json_object, real_path
from filit_jax.locks import LOCK_NAME
from filit_jax.outputs import FolderKind, Outputs
from filit_jax.tensors import digest
from filit_jax.training import devices

logger = logging.getLogger(__name__)

FINGERPRINT = "the data's fingerprint"


def checkpoint_settings(folder: Path) -> dict[str, Any]:
    """Returns the settings of a work directory's checkpoints, if it has any, without Orbax."""
    for path in folder.glob("checkpoints/**/_strings.json"):
        with contextlib.suppress(KeyError, TypeError, ValueError):
            return dict(json.loads(read_json_object(path)["about"])["settings"])
    return {}


def _is_workdir(folder: Path) -> bool:
    """Whether a pre-training run made this folder, or its checkpoints were copied there."""
    sections = read_json_object(folder / "config.json").keys()
    if {"generator", "perceptual", "train", "learn"} <= sections:
        # A user's own copy of the settings has neither of these beside it.
        return (folder / LOCK_NAME).exists() or (folder / "parameters.txt").exists()
    return FINGERPRINT in checkpoint_settings(folder)


WORKDIR = FolderKind(
    "a training run",
    _is_workdir,
    ("config.json", "parameters.txt", "checkpoints", "previews", "tensorboard"),
)


@contextlib.contextmanager
def open_workdir(location: str | Path, kind: FolderKind) -> Iterator[Path]:
    """Yields a work directory's folder on this host, which for a bucket is the writer's copy.

    Every process calls it.
    """
    folder = buckets.place_of(location)
    with contextlib.ExitStack() as stack:
        if not buckets.is_bucket(location):
            _check_writer_has_run(folder, kind)
        elif devices.is_writer():
            stack.enter_context(buckets.working_copy(location, kind.entries))
        devices.wait_for_all()
        yield folder


def _check_writer_has_run(folder: Path, kind: FolderKind) -> None:
    """On a pod, process 0 may be another host after a restart, and would then begin again."""
    if devices.is_alone():
        return
    begun = devices.from_each(kind.recognises(folder))
    if not begun.any():
        logger.info("%s: holds no run, so one begins. Only process 0 writes there.", folder)
    elif not begun[0]:
        raise FilitError(
            f"{folder}: the run lies on the host of process {begun.argmax()}, and process 0 does "
            "not see it.\nCopy it to a work directory that every host sees, such as one on gs://."
        )


def check_workdir(outputs: Outputs, workdir: Path, out: Path) -> None:
    """Refuses a work directory that must not be used, or that would be in the way of `out`."""
    folder = outputs.folder(workdir, WORKDIR)
    model = real_path(out)
    if folder.is_relative_to(model) or any(
        model.is_relative_to(folder / name) for name in WORKDIR.entries
    ):
        raise FilitError(f"{out}: the work directory needs that name. Give the model another.")


def fingerprint(dataset: Dataset) -> str:
    """Identifies data by its classes and its pairs' contents in order, wherever it lies."""
    pixels = dataset.pixels.sorted_indices()
    counts = {part: getattr(pixels, part).astype("int64") for part in ("data", "indices", "indptr")}
    return digest(counts, [dataset.classes, [pair.checksum for pair in dataset.pairs]])[:16]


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
