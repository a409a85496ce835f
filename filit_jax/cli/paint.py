"""`filit paint`."""

import contextlib
import importlib.util
import sys
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.errors import FilitError


def paint(
    model: options.ModelFile,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    layouts: Annotated[
        Path | None, typer.Option(metavar="LABELS", help="Label maps to start drawings from.")
    ] = None,
    keep: Annotated[
        Path, typer.Option(help="Each class that is taught is saved here, as a pack.")
    ] = Path("filit-classes"),
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
    settings: options.Settings = None,
) -> None:
    """Paint with a model's classes and teach it more, in a local page. MODEL is not changed."""
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise FilitError("The studio needs its extra. In a clone, run: pip install '.[studio]'")
    from filit_jax import runtime

    config = options.some_settings(settings, "paint", options.LEARN_KEYS)
    runtime.tune_process()

    from filit_jax.model.file import load
    from filit_jax.studio.server import serving
    from filit_jax.studio.session import Session

    session = Session(load(model), config, keep, layouts)
    with serving(session, port) as address, contextlib.suppress(KeyboardInterrupt):
        print(f"Painting at {address} (Ctrl-C stops it).", flush=True)
        if browser and sys.stdout.isatty():
            webbrowser.open(address)
        # On this thread, whose memory `tune_process` has made quick to reuse.
        session.teach_forever()
