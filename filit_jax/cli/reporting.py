"""A command's output: its log on standard error, and mistakes without a traceback."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

from filit_jax.errors import FilitError, Interrupted
from filit_jax.messages import for_terminal
from filit_jax.runtime import in_cluster, is_silent_process


def say(text: object) -> None:
    """Prints a result. Commands print through this, since users' names may hold escapes."""
    print(for_terminal(text), flush=True)


def say_error(error: object) -> None:
    """Prints a mistake on standard error."""
    print(for_terminal(f"error: {error}"), file=sys.stderr, flush=True)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if is_silent_process():
            return
        label = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, because the progress bar replaces it while it is drawn.
        print(for_terminal(label + record.getMessage()), file=sys.stderr, flush=True)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Prints the package's log, and turns a mistake into a message and an exit status."""
    logger = logging.getLogger("filit_jax")
    handler = _Lines()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(128 + stop.signal_number)
    except (FilitError, OSError) as error:
        if not isinstance(error, OSError):
            say_error(error)
        elif error.filename:
            say_error(f"{error.filename}: {error.strerror}.")
        else:
            raise
        if in_cluster():
            # An orderly exit would wait for the others, which are waiting for this one.
            os._exit(1)
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
