"""`filit generate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.errors import FilitError
from filit_jax.starter import find_layouts


def generate(
    model: options.ModelFile,
    labels: Annotated[
        Path,
        typer.Argument(metavar="LABELS", help='A label map, a folder, a zip, or "street-layouts".'),
    ],
    out: Annotated[Path, typer.Option(help="The folder to write pictures to.")],
    classes: Annotated[
        Path | None, typer.Option(help="The maps' class list, if it does not lie with them.")
    ] = None,
    prefix: options.Prefix = None,
    seed: options.Seed = None,
    variations: Annotated[
        int | None, typer.Option(min=1, help="Draw each map with this many seeds, as NAME_0.png...")
    ] = None,
    native: Annotated[
        bool, typer.Option("--native", help="Draw at each map's own resolution.")
    ] = False,
    precision: Annotated[str, typer.Option(help="auto, float32 or bfloat16.")] = "auto",
) -> None:
    """Draw a picture of each label map."""
    from filit_jax import runtime

    runtime.tune_process()

    from filit_jax.data.reading import read_label_maps
    from filit_jax.model.file import load
    from filit_jax.model.folders import FolderPainter

    maps = read_label_maps(find_layouts(labels), classes=classes, prefix=prefix)
    painter = FolderPainter(load(model), maps, out, seed or 0, variations, native, precision)
    written = failed = 0
    for label_map in maps.maps:
        try:
            written += len(painter.draw(label_map))
        except FilitError as error:
            print(f"error: {error}", file=sys.stderr)
            failed += 1
    print(f"{len(maps.maps)} read, {written} written, {failed} failed.")
    if failed:
        raise typer.Exit(1)
