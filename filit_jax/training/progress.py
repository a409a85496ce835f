"""Showing how far training has come: a bar in a terminal or notebook, lines in a log."""

import contextlib
import datetime
import logging
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

from filit_jax import notebook
from filit_jax.training.devices import is_writer

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def progress_bar(
    title: str, steps: range
) -> Iterator[Callable[[int, dict[str, float] | None], None]]:
    """Yields a function to call with the steps done and, when they are known, the losses."""
    console = Console(stderr=True, force_jupyter=False)
    inline = notebook.live_output() if notebook.in_notebook() else None
    drawn = is_writer() and console.is_terminal and not inline
    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.fields[note]}",
    )
    with progress.Progress(
        *columns, console=console, disable=not drawn, refresh_per_second=2
    ) as bar:
        task = bar.add_task(title, total=steps.stop, completed=steps.start, note="compiling")
        began = 0.0
        if inline:
            inline(notebook.progress_html(title, steps.start, steps.stop, "compiling"))

        def show(done: int, losses: dict[str, float] | None) -> None:
            nonlocal began
            # The clock starts after the first step, which includes compilation.
            timed, note = done - steps.start - 1, ""
            if timed:
                seconds = (time.monotonic() - began) / timed
                left = datetime.timedelta(seconds=round(seconds * (steps.stop - done)))
                note = f"{seconds:.2f} s/step, {left} left"
            else:
                began = time.monotonic()
            bar.update(task, completed=done, note=note)
            if inline and (losses or done % 5 == 0):
                inline(notebook.progress_html(title, done, steps.stop, note))
            elif losses and not drawn:
                terms = " ".join(f"{name} {value:.3f}" for name, value in losses.items() if value)
                logger.info("%s %d/%d  %s  %s", title, done, steps.stop, terms, note)

        yield show
