"""Arguments that several commands share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from filit_jax.errors import FilitError
from filit_jax.pretrained import find_model

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from filit_jax.outputs import Outputs

LEARN_KEYS = ("seed", "learn.", "runtime.", "perceptual.weights")

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="Photos with labels: a folder or a zip.")
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Write even where other files are in the way; never an input."),
]
ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help='A model file, "outdoors" or "starter".')
]
ModelOut = Annotated[Path, typer.Option("--out", help="The model file to write.")]
Prefix = Annotated[str | None, typer.Option(help="Read the data's classes as PREFIX/name.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Chooses all randomness. [default: 0]")]
Steps = Annotated[int | None, typer.Option(min=0, help="How many steps to train for.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]


def outputs(
    force: bool,
    *inputs: Path | None,
    models: Sequence[Path | None] = (),
    data: Path | None = None,
    config: "ConfigDict | None" = None,
) -> "Outputs":
    """Returns the guard of a command's outputs, given all that it reads.

    Args:
      inputs: any other files and folders.
      models: model files, or the names of shipped models.
      data: a data set.
      config: its settings may name weight files.
    """
    from filit_jax.outputs import Outputs

    paths = [*inputs, data, *(find_model(model) for model in models if model)]
    if config is not None:
        from filit_jax.config import input_files

        paths += input_files(config)
    return Outputs(*paths, force=force, data_files=lambda: _data_files(data) if data else ())


def _data_files(data: Path) -> Iterator[Path]:
    """Yields a data set's files. A JSON export's photos, or a class list, may lie outside it."""
    from filit_jax.readers.masks import MaskFile
    from filit_jax.readers.survey import Survey
    from filit_jax.readers.tree import File

    listing = Survey.of(data).listing
    yield from (photo.path for _, photo in listing.lone_photos)
    for item in listing.items:
        yield item.source
        if isinstance(item.photo, File):
            yield item.photo.path
        if isinstance(item.labels, MaskFile):
            yield Path(item.labels.legend.source)


def some_settings(
    settings: list[str] | None, command: str, keys: tuple[str, ...], preset: str = "cpu"
) -> "ConfigDict":
    """Returns a preset with `settings`, refusing those that begin with none of `keys`."""
    from filit_jax import config as configs

    config = configs.override(configs.preset(preset), settings or ())
    for setting in settings or ():
        if not setting.strip().startswith(keys):
            listed = ", ".join(f"{key}*" if key.endswith(".") else key for key in keys)
            raise FilitError(f"{setting}: {command} takes only {listed}.")
    configs.validate(config)
    return config
