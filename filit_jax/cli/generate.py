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
    dataset: Annotated[
        bool, typer.Option("--dataset", help="Also write label maps and a manifest; resumable.")
    ] = False,
    onto: Annotated[
        Path | None,
        typer.Option(
            metavar="LABELS", help="Set each map's labelled pixels into one of these maps."
        ),
    ] = None,
) -> None:
    """Draw a picture of each label map."""
    from filit_jax import runtime

    runtime.tune_process()

    from filit_jax.model.file import load
    from filit_jax.model.folders import FolderPainter, PictureFolder
    from filit_jax.model.synthetic import SyntheticFolder
    from filit_jax.readers.reading import read_label_maps

    maps = read_label_maps(find_layouts(labels), classes=classes, prefix=prefix)
    scenes = read_label_maps(find_layouts(onto)) if onto else None
    loaded, how = load(model), {"native": native, "precision": precision}
    folder = SyntheticFolder(out, loaded, how) if dataset else PictureFolder(out)
    painter = FolderPainter(loaded, folder, seed or 0, variations, how, scenes)
    written = kept = failed = 0
    for label_map in maps.maps:
        try:
            for fresh in painter.draw(label_map, maps.classes):
                written, kept = written + fresh, kept + (not fresh)
        except FilitError as error:
            print(f"error: {error}", file=sys.stderr)
            failed += 1
    already = f"{kept} already there, " if kept else ""
    print(f"{len(maps.maps)} read, {written} written, {already}{failed} failed.")
    if failed:
        raise typer.Exit(1)
