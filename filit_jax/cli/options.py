"""Arguments that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from filit_jax.errors import FilitError
from filit_jax.starter import find_model

if TYPE_CHECKING:
    from ml_collections import ConfigDict

LEARN_KEYS = ("seed", "learn.", "runtime.", "perceptual.weights")

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="Photos with labels: a folder or a zip.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help='A model file, or "starter".')]
ModelOut = Annotated[Path, typer.Option("--out", help="The model file to write.")]
Prefix = Annotated[str | None, typer.Option(help="Read the data's classes as PREFIX/name.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Chooses all randomness. [default: 0]")]
Steps = Annotated[int | None, typer.Option(min=0, help="How many steps to train for.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]


def check_writable(out: Path, *inputs: Path) -> None:
    """Refuses an output file that is an input or could not be written, before any work is done."""
    if out.is_dir():
        raise FilitError(f"{out}: is a folder. --out takes a file, such as model.safetensors.")
    if out.exists() and any(
        path.exists() and out.samefile(path) for path in map(find_model, inputs)
    ):
        raise FilitError(f"{out}: is a file being read. Give --out another name.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FilitError(f"{out}: cannot be written, since {folder} is not a writable folder.")


def some_settings(settings: list[str] | None, command: str, keys: tuple[str, ...]) -> "ConfigDict":
    """Returns the default config with `settings`, refusing those that begin with none of `keys`."""
    from filit_jax import config as configs

    config = configs.override(configs.preset(), settings or ())
    for setting in settings or ():
        if not setting.strip().startswith(keys):
            listed = ", ".join(key + "*" * key.endswith(".") for key in keys)
            raise FilitError(f"{setting}: {command} takes only {listed}.")
    configs.validate(config)
    return config
