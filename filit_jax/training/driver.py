"""The resumable driver of any step function. Every process calls it; only the writer writes."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from filit_jax import buckets
from filit_jax.data.pipeline import Crops
from filit_jax.errors import FilitError
from filit_jax.locks import lock_folder, require_locks
from filit_jax.training import devices, loop
from filit_jax.training.options import Runtime, Workdir
from filit_jax.training.workdir import WORKDIR

if TYPE_CHECKING:
    from filit_jax.training.checkpoints import Checkpoints

logger = logging.getLogger(__name__)


class Driver:
    """Takes a state with a `step` field to `steps`, from the newest checkpoint if there is one.

    Attributes:
      state: in NumPy.
      batch_size: over all devices. A resumed run keeps the one that it began with.
    """

    def __init__(
        self,
        state: Any,
        steps: int,
        batch_size: int,
        workdir: Workdir | None = None,
        checkpoints: "Checkpoints | None" = None,
    ) -> None:
        self._workdir = workdir
        self._checkpoints = checkpoints
        recorded_batch = 0
        if workdir:
            if checkpoints and (found := checkpoints.restore(state, workdir.settings)):
                state, settings = found
                recorded_batch = settings["global batch"]
                logger.info("Resuming from step %d.", state.step)
            state, recorded_batch = devices.from_writer((state, np.int32(recorded_batch)))
            if state.step > steps:
                raise FilitError(f"{workdir.folder}: already at step {state.step}, past {steps}.")
        if recorded_batch % jax.device_count():
            raise FilitError(
                f"The run's batch of {recorded_batch} cannot be split over "
                f"{jax.device_count()} devices."
            )
        self.state = state
        self.steps = range(int(state.step), steps)
        self.batch_size = int(recorded_batch) or devices.global_batch_size(batch_size)

    def run(
        self,
        step: Callable[[Any, Any], tuple[Any, Any]],
        crops: Crops,
        section: str,
        runtime: Runtime,
        callbacks: Sequence[loop.Callback] = (),
        log: Callable[[int, dict[str, float]], None] | None = None,
    ) -> Any:
        """Runs the steps that are left, and returns the last state. See `loop.run`."""
        if not self.steps:
            return self.state
        profile = None
        if self._workdir:
            save = loop.Callback(self._workdir.checkpoint_every, self._save, at_signal=True)
            callbacks = [save, *callbacks]
            if runtime.profile and devices.is_writer():
                profile = self._workdir.folder / "tensorboard"
        shard = devices.shard()
        with crops.batches(self.batch_size, self.steps, shard, runtime.workers) as batches:
            return loop.run(
                step,
                self.state,
                batches,
                self.steps,
                section=section,
                log_every=runtime.log_every,
                log=log,
                callbacks=callbacks,
                profile=profile,
            )

    def _save(self, step: int, state: Any, seconds_left: float | None) -> None:
        if self._workdir and self._checkpoints:
            settings = self._workdir.settings | {"global batch": self.batch_size}
            require_locks()
            self._checkpoints.save(step, state, settings)
            buckets.commit()


@contextlib.contextmanager
def open_driver(
    state: Any, steps: int, batch_size: int, workdir: Workdir | None
) -> Iterator[Driver]:
    """Yields a driver that keeps its run in `workdir`, which no other may use meanwhile."""
    if workdir is None or not devices.is_writer():
        yield Driver(state, steps, batch_size, workdir)
        return
    # Orbax is slow to load, and a run without a work directory does not need it.
    from filit_jax.training.checkpoints import Checkpoints

    folder = workdir.folder
    with workdir.outputs.claim(folder, WORKDIR) if workdir.outputs else lock_folder(folder):
        yield Driver(state, steps, batch_size, workdir, Checkpoints(folder))
