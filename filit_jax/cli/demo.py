"""`filit demo`."""

from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say


def demo(
    out: Annotated[Path, typer.Option(help="For its data, models and picture.")] = Path("demo"),
    settings: options.Settings = None,
    force: options.Force = False,
) -> None:
    """Train on landscapes drawn by code, learn two classes, and check that nothing is forgotten."""
    from filit_jax import config as configs
    from filit_jax import runtime

    config = configs.override(configs.preset("demo"), settings or ())
    runtime.tune_process()

    from filit_jax.experiment import protocol

    results = protocol.run(config, out, force=force)
    if results:
        say(results.summary())
        raise typer.Exit(results.forgot)
