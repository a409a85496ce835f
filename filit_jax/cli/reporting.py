"""How a command speaks: its log on standard error, and mistakes without a traceback."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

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


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Prints the package's log, and turns a FilitError into a message and an exit status."""
    logger, handler = logging.getLogger("filit_jax"), _Lines()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(128 + stop.signal_number)
    except FilitError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        if _in_cluster():
            # An orderly exit would wait for the others, which are waiting for this one.
            os._exit(1)
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
