"""A running job's state on disk, through Orbax. Only the job's writer process uses this."""

import contextlib
import json
import logging
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from filit_jax.errors import FilitError
from filit_jax.model.tensors import digest
from filit_jax.training.workdir import check_unchanged

logger = logging.getLogger(__name__)

FORMAT = 1
_KEPT = 2


def _by_name(state: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(state)
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): np.asarray(leaf)
        for path, leaf in leaves
    }


@contextlib.contextmanager
def _checkpointer() -> Iterator[ocp.Checkpointer]:
    # The state is the same in every process, so one saves it and no shared disk is needed. Orbax's
    # newer API cannot do that: its saves begin with a collective over all processes.
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(active_processes={0})}
    # Orbax logs a traceback for each failure that it also raises.
    chatter = logging.getLogger("absl")
    level, hook = chatter.level, sys.unraisablehook

    def unless_echo(report: Any) -> None:
        if str(report.exc_value) != "Event loop is closed":
            hook(report)

    chatter.setLevel(logging.CRITICAL)
    sys.unraisablehook = unless_echo
    try:
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**alone), **alone) as checkpointer:
            yield checkpointer
        # After a failure the hook stays, since each read or write that was still pending then
        # raises that error, at some later time and from a thread of its own.
        sys.unraisablehook = hook
    finally:
        chatter.setLevel(level)


class Checkpoints:
    """The two newest states of a work directory, each with the settings it was trained under."""

    def __init__(self, workdir: Path) -> None:
        self._folder = workdir.resolve() / "checkpoints"

    def _steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())

    def _tidy(self) -> None:
        for path in self._folder.glob("*.orbax-checkpoint-tmp*"):
            shutil.rmtree(path, ignore_errors=True)

    def _discard(self, step: int) -> None:
        # Renamed first, so that a crash cannot leave half a checkpoint under a step's name.
        path = self._folder / str(step)
        path.rename(path.with_suffix(".orbax-checkpoint-tmp-old"))
        self._tidy()

    def save(self, step: int, state: Any, settings: dict[str, Any]) -> None:
        """Writes a pytree of NumPy arrays. Older states go only once the new one is whole."""
        tensors, path = _by_name(state), self._folder / str(step)
        settings = json.loads(json.dumps(settings))
        about = {"format": FORMAT, "settings": settings, "sha256": digest(tensors, settings)}
        self._tidy()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with _checkpointer() as checkpointer:
                checkpointer.save(path, {"state": tensors, "about": json.dumps(about)})
        except Exception as error:  # TensorStore reports a full disk as a ValueError.
            self._tidy()
            raise FilitError(
                f"{path}: cannot be written; is the disk full? Earlier checkpoints are untouched.\n"
                f"{str(error)[:200]}"
            ) from error
        for old in self._steps()[:-_KEPT]:
            self._discard(old)

    def restore(self, like: Any, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
        """Returns the newest sound state, shaped `like`, and its settings; None if there is none.

        Raises:
          FilitError: if it was trained under other `settings`, or every checkpoint is damaged.
        """
        # Writes that were still pending when a save failed can outlast that save's own tidying.
        self._tidy()
        damaged = []
        for step in reversed(self._steps()):
            path = self._folder / str(step)
            loaded = _load(path)
            if loaded is None:
                damaged.append(step)
                continue
            tensors, stored = loaded
            check_unchanged(self._folder.parent, stored, settings)
            for bad in damaged:
                logger.warning(
                    "The checkpoint of step %d is damaged. Going back to step %d.", bad, step
                )
                self._discard(bad)
            leaves = [np.asarray(tensors[name]) for name in _by_name(like)]
            return jax.tree.unflatten(jax.tree.structure(like), leaves), stored
        if damaged:
            raise FilitError(
                f"{self._folder}: every checkpoint is damaged. Remove it to start afresh."
            )
        return None


def _load(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    try:
        with _checkpointer() as checkpointer:
            stored = checkpointer.restore(path)
        about, tensors = json.loads(stored["about"]), stored["state"]
        newer = about["format"] > FORMAT
        sound = newer or about["sha256"] == digest(tensors, about["settings"])
    except MemoryError:
        raise
    except Exception:  # Orbax has a different error for each file that can be damaged.
        return None
    if newer:
        raise FilitError(f"{path}: written by a newer release. Upgrade filit_jax.")
    return (tensors, about["settings"]) if sound else None
