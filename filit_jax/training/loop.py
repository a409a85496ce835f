"""The training loop. It knows a step function, and nothing of what that trains."""

import contextlib
import dataclasses
import functools
import logging
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from filit_jax.errors import FilitError, Interrupted
from filit_jax.training import devices
from filit_jax.training.progress import progress_bar

logger = logging.getLogger(__name__)

_PROFILED_STEPS = (3, 8)  # After compilation and warm-up.


@dataclasses.dataclass(frozen=True)
class Hooks:
    """What the loop calls, in every process, with the number of steps done. 0 means never.

    Attributes:
      log: gets the mean losses since the last call.
      save: gets the state as NumPy arrays, only ever a finite one. It is also called at the end,
        and on SIGTERM or Ctrl-C.
      preview: gets the same.
      profile: a folder for a profiler trace of a few steps.
    """

    log_every: int
    log: Callable[[int, dict[str, float]], None] | None = None
    save_every: int = 0
    save: Callable[[int, Any], None] | None = None
    preview_every: int = 0
    preview: Callable[[int, Any], None] | None = None
    profile: Path | None = None


@contextlib.contextmanager
def _deferred_signals(defer: bool) -> Iterator[list[int]]:
    """Notes SIGTERM and Ctrl-C instead of dying of them. A second Ctrl-C is not deferred."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with contextlib.ExitStack() as stack:
        if defer and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note) or signal.SIG_DFL)
        yield received


@contextlib.contextmanager
def _explained_memory_errors(section: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError, ValueError) as error:
        text = str(error).lower()
        if (
            isinstance(error, MemoryError)
            or "resource_exhausted" in text
            or "out of memory" in text
        ):
            raise FilitError(
                f"Out of memory. Lower {section}.batch_size, or set runtime.remat=true."
            ) from error
        raise


def _diverged(what: str, step: int, section: str) -> FilitError:
    return FilitError(
        f"{what} not finite at step {step}, so training stopped. Nothing saved was overwritten.\n"
        f"Try a lower {section}.g_rate and {section}.d_rate."
    )


def _mean_losses(pending: list[Any], done: int, section: str) -> dict[str, float]:
    """Waits for the clu collections of the steps up to `done`, checks them and averages them."""
    collections = jax.device_get(pending)
    for step, collection in enumerate(collections, done - len(pending) + 1):
        if not np.isfinite(jax.tree.leaves(collection)).all():
            raise _diverged("The loss is", step, section)
    merged = functools.reduce(lambda a, b: a.merge(b), collections)
    return {name: float(value) for name, value in merged.compute().items()}


def run(
    step_function: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    batches: Iterable[Any],
    steps: range,
    section: str,
    hooks: Hooks,
) -> Any:
    """Runs `steps`, and returns the last state as NumPy arrays.

    Args:
      step_function: maps a state and a batch with a device axis to a state and a clu collection.
      state: a pytree of NumPy arrays, the same in every process.
      batches: this process's share of one batch for each step.
      steps: the steps still to do, counted from 0.
      section: of the settings, "train" or "learn", for messages.
      hooks: what to do along the way.

    Raises:
      Interrupted: after a signal, once the state is saved.
      FilitError: if a loss or a weight is not finite, or memory runs out.
    """
    with (
        _deferred_signals(hooks.save is not None) as signals,
        _explained_memory_errors(section),
        progress_bar(section, steps) as show,
        contextlib.ExitStack() as profiler,
    ):
        placed, pending = devices.replicate(state), []
        for done, batch in enumerate(devices.prefetch(batches), steps.start + 1):
            if hooks.profile and done - steps.start == _PROFILED_STEPS[0]:
                profiler.enter_context(jax.profiler.trace(hooks.profile))
            placed, losses = step_function(placed, batch)
            pending.append(losses)
            devices.pace(losses)
            if hooks.profile and done - steps.start == _PROFILED_STEPS[1]:
                jax.block_until_ready(placed)
                profiler.close()

            log, save, preview = (
                done == steps.stop or (every > 0 and done % every == 0)
                for every in (hooks.log_every, hooks.save_every, hooks.preview_every)
            )
            # Several processes must stop at the same step, and can agree only when they wait.
            stop = (log or devices.is_alone()) and devices.any_process(bool(signals))
            if not (log or save or preview or stop):
                show(done, None)
                continue
            means, pending = _mean_losses(pending, done, section), []
            show(done, means)
            if hooks.log:
                hooks.log(done, means)
            if save or preview or stop:
                state = devices.to_host(placed)
                if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
                    raise _diverged("A weight is", done, section)
            if hooks.save and (save or stop):
                hooks.save(done, state)
            if stop:
                message = f"Stopped and saved at step {done}. Run the same command to go on."
                raise Interrupted(message, signals[0] if signals else signal.SIGTERM)
            if hooks.preview and preview:
                hooks.preview(done, state)
    return state
