"""The training loop. It knows a step function, and nothing of what that trains."""

import contextlib
import dataclasses
import functools
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from filit_jax.errors import Diverged, FilitError, Interrupted
from filit_jax.progress import ProgressBar
from filit_jax.training import devices

_PROFILED_STEPS = (3, 8)  # After compilation and warm-up.


@dataclasses.dataclass(frozen=True)
class Callback:
    """Is called in every process, after each `every` steps and after the last.

    Attributes:
      every: 0 for only the last step.
      call: gets the steps done, the state in NumPy (only ever a finite one), and the seconds left.
      at_start: it is also called before the first step.
      at_signal: it is also called on SIGTERM or Ctrl-C, which then wait for it.
    """

    every: int
    call: Callable[[int, Any, float | None], None]
    at_start: bool = False
    at_signal: bool = False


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
        if devices.is_out_of_memory(error):
            raise FilitError(
                f"Out of memory. Lower {section}.batch_size, or set runtime.remat=true and "
                "runtime.micro_batch=1."
            ) from error
        raise


def _diverged(what: str, step: int, section: str) -> Diverged:
    return Diverged(
        f"{what} not finite at step {step}, so training stopped. Nothing saved was overwritten.\n"
        f"Try a lower {section}.g_rate and {section}.d_rate."
    )


def _finite_losses(pending: list[Any], done: int, section: str) -> list[Any]:
    """Waits for the clu collections of the steps up to `done`, and checks them."""
    collections = jax.device_get(pending)
    for step, collection in enumerate(collections, done - len(pending) + 1):
        if not np.isfinite(jax.tree.leaves(collection)).all():
            raise _diverged("The loss is", step, section)
    return collections


def _means(collections: list[Any]) -> dict[str, float]:
    merged = functools.reduce(lambda a, b: a.merge(b), collections)
    return {name: float(value) for name, value in merged.compute().items()}


def run(
    step_function: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    batches: Iterable[Any],
    steps: range,
    *,
    section: str,
    log_every: int,
    log: Callable[[int, dict[str, float]], None] | None = None,
    callbacks: Sequence[Callback] = (),
    profile: Path | None = None,
) -> Any:
    """Runs `steps`, and returns the last state as NumPy arrays.

    Args:
      step_function: maps a state and a batch with a device axis to a state and a clu collection.
      state: a pytree of NumPy arrays, the same in every process.
      batches: this process's share of one batch for each step.
      steps: the steps still to do, counted from 0.
      section: the name of the run's settings, for messages.
      log: gets the mean losses since its last call.
      profile: a folder for a profiler trace of a few steps.

    Raises:
      Interrupted: after a signal, once the callbacks for it have run.
      Diverged: if a loss or a weight is not finite.
      FilitError: if memory runs out.
    """

    def is_due(every: int) -> bool:
        return done == steps.stop or (every > 0 and done % every == 0)

    with (
        _deferred_signals(any(callback.at_signal for callback in callbacks)) as signals,
        _explained_memory_errors(section),
        ProgressBar(section, steps, "compiling") as bar,
        contextlib.ExitStack() as profiler,
    ):
        for callback in callbacks:
            if callback.at_start:
                callback.call(steps.start, state, None)
        placed = devices.replicate(state)
        pending = []
        for done, batch in enumerate(devices.prefetch(batches), steps.start + 1):
            if profile and done - steps.start == _PROFILED_STEPS[0]:
                profiler.enter_context(jax.profiler.trace(profile))
            placed, losses = step_function(placed, batch)
            pending.append(losses)
            devices.pace(losses)
            if profile and done - steps.start == _PROFILED_STEPS[1]:
                jax.block_until_ready(placed)
                profiler.close()

            # Several processes must stop at the same step, and can agree only when they wait.
            can_stop = is_due(log_every) or devices.is_alone()
            stop = can_stop and devices.from_each(bool(signals)).any()
            due = [c for c in callbacks if (c.at_signal if stop else is_due(c.every))]
            means = None
            if is_due(log_every) or stop:
                means = _means(_finite_losses(pending, done, section))
                pending = []
                if log:
                    log(done, means)
            bar.update(done, means)
            if due or done == steps.stop:
                _finite_losses(pending, done, section)
                state = devices.to_host(placed)
                if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
                    raise _diverged("A weight is", done, section)
            for callback in due:
                callback.call(done, state, bar.seconds_left)
            if stop:
                message = f"Stopped and saved at step {done}. Run the same command to go on."
                raise Interrupted(message, signals[0] if signals else signal.SIGTERM)
    return state
