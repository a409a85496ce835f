"""The `filit` command. Each subcommand parses, calls and prints, and imports JAX only when run."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import filit_jax
from filit_jax.cli import (
    check,
    classes,
    demo,
    doctor,
    evaluate,
    export,
    generate,
    info,
    learn,
    paint,
    train,
)
from filit_jax.cli.reporting import reported, say
from filit_jax.files import local_path


def _expanded(value: Any) -> Any:
    if isinstance(value, list):
        return [_expanded(each) for each in value]
    return local_path(value) if isinstance(value, Path) else value


def _with_local_paths(command: Callable[..., None]) -> Callable[..., None]:
    """Passes every path argument through `local_path`, before the command does anything."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(**{name: _expanded(value) for name, value in arguments.items()})

    return run


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"filit_jax {filit_jax.__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version.")


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    """Turn label maps into photos, and learn new classes from a few shots."""


for command in (
    *(demo.demo, check.check, train.train, learn.learn, generate.generate),
    *(evaluate.evaluate, info.info),
    *(classes.pack, classes.add, classes.forget, classes.blend, classes.verify),
    *(paint.paint, export.export, doctor.doctor),
):
    app.command()(_with_local_paths(command))


def main() -> None:
    """Runs the command in `sys.argv`."""
    with reported():
        app(sys.argv[1:], prog_name="filit")
