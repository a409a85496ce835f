"""`filit paint`."""

import contextlib
import importlib.util
import logging
import sys
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say
from filit_jax.errors import FilitError
from filit_jax.pretrained import DEFAULT_MODEL

logger = logging.getLogger(__name__)

_MODEL = Path(DEFAULT_MODEL)
_KEEP = Path("filit-classes")


def paint(
    model: Annotated[
        Path, typer.Argument(metavar="[MODEL]", help="A model file, or a shipped model's name.")
    ] = _MODEL,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    layouts: Annotated[
        Path | None, typer.Option(metavar="LABELS", help="Label maps to start drawings from.")
    ] = None,
    keep: Annotated[
        Path, typer.Option(help="New classes are saved here as packs, and loaded at the start.")
    ] = _KEEP,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
    settings: options.Settings = None,
    force: options.Force = False,
) -> None:
    """Paint with a model's classes and teach it more, in a local page. MODEL is not changed."""
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise FilitError("The studio needs its extra. In a clone, run: pip install '.[studio]'")
    from filit_jax import runtime

    config = options.some_settings(settings, "paint", options.LEARN_KEYS)
    outputs = options.outputs(force, layouts, models=[model], config=config)
    try:
        outputs.folder(keep)
    except FilitError as error:
        if keep != _KEEP:
            raise
        # Painting needs no folder, so a read-only current one does not stop the studio.
        logger.warning("%s Download each class that you teach, or name a --keep.", error)
    runtime.tune_process()

    from filit_jax.api.settings import learn_preset
    from filit_jax.model.file import load
    from filit_jax.studio.server import serving
    from filit_jax.studio.session import Session

    loaded = load(model)
    config = options.some_settings(settings, "paint", options.LEARN_KEYS, learn_preset(loaded))
    session = Session(loaded, config, keep, layouts, outputs)
    with serving(session, port) as address, contextlib.suppress(KeyboardInterrupt):
        say(f"Painting at {address} (Ctrl-C stops it).")
        if browser and sys.stdout.isatty():
            webbrowser.open(address)
        # Training runs on the main thread, because `tune_process` speeds up only its allocations.
        session.teach_forever()
