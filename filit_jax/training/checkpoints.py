"""A running job's state on disk, through Orbax. Only the job's writer process uses this."""

import contextlib
import json
import logging
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from filit_jax.buckets import ORBAX_COMMIT_FILE
from filit_jax.errors import FilitError
from filit_jax.tensors import digest
from filit_jax.training.workdir import check_unchanged

logger = logging.getLogger(__name__)

FORMAT = 2
_KEPT = 2
# Format 1's names for the parts of a state. Its FILIT runs had only the discriminator's vectors.
_FORMAT_1_NAMES = ((r"^g_average-", "g_ema-"), (r"^vectors-(?![gd]-)", "vectors-d-"))


def _by_name(state: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(state)
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): np.asarray(leaf)
        for path, leaf in leaves
    }


@contextlib.contextmanager
def _without_orbax_tracebacks() -> Iterator[None]:
    """Orbax logs a traceback for each failure that it also raises."""
    orbax_logger = logging.getLogger("absl")
    asyncio_logger = logging.getLogger("asyncio")
    orbax_level = orbax_logger.level
    asyncio_level = asyncio_logger.level
    hook = sys.unraisablehook

    def unless_echo(report: Any) -> None:
        if str(report.exc_value) != "Event loop is closed":
            hook(report)

    orbax_logger.setLevel(logging.CRITICAL)
    asyncio_logger.setLevel(logging.CRITICAL)
    sys.unraisablehook = unless_echo
    try:
        yield
        # After a failure these two stay, since each read or write that was still pending then
        # reports that error, at some later time and from a thread of its own.
        asyncio_logger.setLevel(asyncio_level)
        sys.unraisablehook = hook
    finally:
        orbax_logger.setLevel(orbax_level)


class Checkpoints:
    """The two newest states of a work directory, each with the settings it was trained under."""

    def __init__(self, workdir: Path) -> None:
        self._folder = workdir.resolve() / "checkpoints"
        # The state is the same in every process, so one saves it and no shared disk is needed.
        # Orbax's newer API cannot do that: its saves begin with a collective over all processes.
        self._alone = ocp.options.MultiprocessingOptions(active_processes={0})

    def _handler(self) -> ocp.PyTreeCheckpointHandler:
        return ocp.PyTreeCheckpointHandler(multiprocessing_options=self._alone)

    def _manager(self) -> ocp.CheckpointManager:
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(_KEPT),
            create=False,
            enable_async_checkpointing=False,
            multiprocessing_options=self._alone,
            # In place of renaming a folder, which a mounted bucket cannot do.
            temporary_path_class=ocp.path.atomicity.CommitFileTemporaryPath,
        )
        return ocp.CheckpointManager(self._folder, options=options, item_handlers=self._handler())

    def _remove_unfinished(self) -> None:
        """Orbax writes a step's commit file last. Release 0.1.0 renamed a temporary folder."""
        for path in self._folder.glob("*"):
            uncommitted = path.name.isdecimal() and not (path / ORBAX_COMMIT_FILE).exists()
            if uncommitted and self._load(int(path.name)):
                with contextlib.suppress(OSError):  # Its hash shows that nothing else is missing.
                    (path / ORBAX_COMMIT_FILE).touch()
            elif uncommitted or ".orbax-checkpoint-tmp" in path.name:
                shutil.rmtree(path, ignore_errors=True)

    def _repair_metadata(self, step: int) -> None:
        """The manager saves nothing beside a step with damaged metadata, but does without any."""
        path = self._folder / str(step)
        try:
            _ = ocp.step.Metadata(step, path).commit_timestamp
        except Exception:  # JSON's decoder and Orbax each have errors of their own.
            (path / "_CHECKPOINT_METADATA").unlink(missing_ok=True)

    def save(self, step: int, state: Any, settings: dict[str, Any]) -> None:
        """Writes a pytree of NumPy arrays. Older states go only once the new one is whole."""
        tensors = _by_name(state)
        settings = json.loads(json.dumps(settings))
        about = {"format": FORMAT, "settings": settings, "sha256": digest(tensors, settings)}
        content = ocp.args.PyTreeSave({"state": tensors, "about": json.dumps(about)})
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with _without_orbax_tracebacks(), self._manager() as manager:
                manager.save(step, args=content, force=True)
        except Exception as error:  # TensorStore reports a full disk as a ValueError.
            self._remove_unfinished()
            raise FilitError(
                f"{self._folder / str(step)}: cannot be written; is the disk full? "
                f"Earlier checkpoints are untouched.\n{str(error)[:200]}"
            ) from error

    def restore(self, like: Any, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
        """Returns the newest sound state, shaped `like`, and its settings; None if there is none.

        Raises:
          FilitError: if it was trained under other `settings`, or every checkpoint is damaged.
        """
        self._remove_unfinished()
        # Not from the manager, which cannot list a step whose metadata is damaged.
        steps = [int(path.name) for path in self._folder.glob("*") if path.name.isdecimal()]
        for step in steps:
            self._repair_metadata(step)
        damaged: list[int] = []
        for step in sorted(steps, reverse=True):
            loaded = self._load(step)
            if loaded is None:
                damaged.append(step)
                continue
            tensors, stored = loaded
            check_unchanged(self._folder.parent, stored, settings)
            for bad in damaged:
                logger.warning(
                    "The checkpoint of step %d is damaged. Going back to step %d.", bad, step
                )
                shutil.rmtree(self._folder / str(bad))
            leaves = [np.asarray(tensors[name]) for name in _by_name(like)]
            return jax.tree.unflatten(jax.tree.structure(like), leaves), stored
        if damaged:
            raise FilitError(
                f"{self._folder}: every checkpoint is damaged. Remove it to start afresh."
            )
        return None

    def _load(self, step: int) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        path = self._folder / str(step)
        item = path / "default" if (path / "default").exists() else path  # Format 1 has no item.
        try:
            reader = ocp.Checkpointer(self._handler(), multiprocessing_options=self._alone)
            with _without_orbax_tracebacks(), reader:
                stored = reader.restore(item)
            about = json.loads(stored["about"])
            tensors = stored["state"]
            newer = about["format"] > FORMAT
            sound = newer or about["sha256"] == digest(tensors, about["settings"])
        except MemoryError:
            raise
        except Exception:  # Orbax has a different error for each file that can be damaged.
            return None
        if newer:
            raise FilitError(f"{path}: written by a newer release. Upgrade filit_jax.")
        if about["format"] == 1:
            for pattern, replacement in _FORMAT_1_NAMES:
                tensors = {re.sub(pattern, replacement, name): t for name, t in tensors.items()}
        return (tensors, about["settings"]) if sound else None
