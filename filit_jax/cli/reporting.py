"""How a command speaks: its log on standard error, and mistakes without a traceback."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from filit_jax.errors import FilitError, Interrupted


def _in_cluster() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if _in_cluster() and sys.modules["jax"].process_index():
            return
        label = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, because the progress bar replaces it while it is drawn.
        print(label + record.getMessage(), file=sys.stderr, flush=True)


def _unless_echo(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    # Once a checkpoint has failed and that is reported, each of its pending reads and writes raises
    # this from a thread of its own.
    if error.args != ("Event loop is closed",):
        sys.__excepthook__(kind, error, trace)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Prints the package's log, and turns a FilitError into a message and an exit status."""
    logger, handler = logging.getLogger("filit_jax"), _Lines()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.excepthook = _unless_echo
    try:
        yield
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(128 + stop.signal_number)
    except FilitError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        if _in_cluster():
            os._exit(
                1
            )  # An orderly exit would wait for the others, which are waiting for this one.
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
