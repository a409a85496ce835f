"""A pre-training run's checkpoints and journal. Every process calls; only the writer writes."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from filit_jax.data.views import Views
from filit_jax.errors import FilitError
from filit_jax.files import local_path
from filit_jax.model.model import Drawer
from filit_jax.outputs import Outputs, lock_folder
from filit_jax.training import devices
from filit_jax.training.checkpoints import Checkpoints
from filit_jax.training.journal import Journal
from filit_jax.training.loop import Hooks
from filit_jax.training.workdir import WORKDIR

logger = logging.getLogger(__name__)


class Job:
    """Keeps a run in `workdir`, or keeps nothing if that is None."""

    def __init__(
        self, workdir: Path | None, outputs: Outputs | None, stack: contextlib.ExitStack
    ) -> None:
        self._kept, self._stack = workdir is not None, stack
        self._folder = workdir if devices.is_writer() else None
        self._journal: Journal | None = None
        self._settings: dict[str, Any] = {}
        if self._folder and outputs:
            stack.enter_context(outputs.claim(self._folder, WORKDIR))
        elif self._folder:
            stack.enter_context(lock_folder(self._folder))

    def resume(self, state: Any, settings: dict[str, Any], batch_size: int) -> tuple[Any, int]:
        """Returns the newest state, or `state`, and the run's global batch size."""
        recorded = 0
        if self._folder and (found := Checkpoints(self._folder).restore(state, settings)):
            state, recorded = found[0], found[1]["global batch"]
            logger.info("Resuming from step %d.", state.step)
        state, recorded = devices.from_writer((state, np.int32(recorded)))
        if recorded % jax.device_count():
            raise FilitError(
                f"The run's batch of {recorded} cannot be split over {jax.device_count()} devices."
            )
        batch_size = int(recorded) or devices.global_batch_size(batch_size)
        self._settings = settings | {"global batch": batch_size}
        return state, batch_size

    def hooks(self, config: ConfigDict) -> Hooks:
        """Returns the loop's hooks for checkpoints alone."""
        save = self._save if self._kept else None
        return Hooks(config.runtime.log_every, save_every=config.train.checkpoint_every, save=save)

    def begin(
        self,
        config: ConfigDict,
        weights: dict,
        views: Views,
        steps: range,
        snapshot: Callable[[Any], Drawer],
    ) -> Hooks:
        """Opens the journal, and returns the loop's hooks.

        `weights` are listed in the journal, and `snapshot` makes a model of a state.
        """
        if not self._kept:
            return Hooks(config.runtime.log_every)
        if self._folder:
            self._journal = Journal(self._folder, config, weights, views, steps.start)
            self._stack.callback(self._journal.close)

        def preview(step: int, state: Any) -> None:
            if step < steps.stop:  # The last one is drawn with the finished model.
                self.preview(step, snapshot(state))

        return dataclasses.replace(
            self.hooks(config),
            log=self._journal.losses if self._journal else None,
            preview_every=config.train.preview_every,
            preview=preview,
            profile=self._folder / "tensorboard"
            if self._folder and config.runtime.profile
            else None,
        )

    def _save(self, step: int, state: Any) -> None:
        if self._folder:
            Checkpoints(self._folder).save(step, state, self._settings)

    def preview(self, step: int, model: Drawer) -> None:
        """Draws a preview sheet."""
        if self._journal:
            self._journal.preview(step, model)


@contextlib.contextmanager
def open_job(workdir: str | Path | None, outputs: Outputs | None = None) -> Iterator[Job]:
    """Yields the job in `workdir`, which no other may use meanwhile.

    `outputs` checks a folder that a user chose. One inside an experiment or the cache needs none.
    """
    with contextlib.ExitStack() as stack:
        yield Job(None if workdir is None else local_path(workdir), outputs, stack)
