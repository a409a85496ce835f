"""The `filit` command. Each subcommand parses, calls and prints, and imports JAX only when run."""

import sys

import typer

from filit_jax.cli import (
    check,
    classes,
    demo,
    evaluate,
    export,
    generate,
    info,
    learn,
    paint,
    train,
)
from filit_jax.cli.reporting import reported

app = typer.Typer(
    help="Turn label maps into photos, and learn new classes from a few shots.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(demo.demo, check.check, train.train, learn.learn, generate.generate),
    *(evaluate.evaluate, info.info),
    *(classes.pack, classes.add, classes.forget, classes.blend, classes.verify),
    *(paint.paint, export.export),
):
    app.command()(command)


def main() -> None:
    """Runs the command in `sys.argv`."""
    with reported():
        app(sys.argv[1:], prog_name="filit")
