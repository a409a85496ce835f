"""Showing how far long work has come: a bar in a terminal or a notebook, lines in a log."""

import contextlib
import datetime
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from rich import progress
from rich.console import Console

from filit_jax import notebook
from filit_jax.runtime import is_silent_process

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
# Work that ends sooner than this shows nothing.
_SECONDS_BEFORE_BAR = 1
_SECONDS_BETWEEN_LINES = 15


class ProgressBar(contextlib.AbstractContextManager):
    """Reports on `steps`.

    Attributes:
      seconds_left: an estimate, once there are two steps to time.
    """

    def __init__(self, title: str, steps: range, first_note: str = "") -> None:
        self._title = title
        self._steps = steps
        self.seconds_left: float | None = None
        self._first_step_ended = self._last_shown = time.monotonic()
        self._inline: Callable[[Any], None] | None = None
        self._console = Console(stderr=True, force_jupyter=False)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "{task.fields[note]}",
            console=self._console,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task(title, total=steps.stop, completed=steps.start, note="")
        if first_note:
            self._show(steps.start, first_note)

    def __exit__(self, *error: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def update(self, done: int, values: dict[str, float] | None = None) -> None:
        """Notes that the steps up to `done` have ended. `values` always get a line in a log."""
        now = time.monotonic()
        timed_steps = done - self._steps.start - 1
        note = ""
        if timed_steps:
            seconds = (now - self._first_step_ended) / timed_steps
            self.seconds_left = seconds * (self._steps.stop - done)
            left = datetime.timedelta(seconds=math.ceil(self.seconds_left))
            note = f"{seconds:.2f} s each, {left} left"
        else:
            self._first_step_ended = now  # The first step includes compilation, so is not timed.

        self._bar.update(self._task, completed=done, note=note)
        waited = now - self._last_shown
        if self._console.is_terminal or notebook.in_notebook():
            if waited > _SECONDS_BEFORE_BAR or (self._inline and done == self._steps.stop):
                self._show(done, note)
        elif values or waited > _SECONDS_BETWEEN_LINES:
            terms = [f"{name} {value:.3f}" for name, value in (values or {}).items() if value]
            logger.info(
                "%s %d/%d  %s", self._title, done, self._steps.stop, " ".join([*terms, note])
            )
            self._last_shown = now

    def _show(self, done: int, note: str) -> None:
        self._last_shown = time.monotonic()
        if notebook.in_notebook():
            self._inline = self._inline or notebook.live_output()
            self._inline(notebook.progress_html(self._title, done, self._steps.stop, note))
        elif self._console.is_terminal and not is_silent_process():
            self._bar.update(self._task, note=note)
            self._bar.start()


def track(title: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yields the items, and reports on them if they take long."""
    with ProgressBar(title, range(len(items))) as bar:
        for done, item in enumerate(items, 1):
            yield item
            bar.update(done)
