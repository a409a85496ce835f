"""`filit export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say
from filit_jax.errors import FilitError


def export(
    model: options.ModelFile,
    out: Annotated[Path, typer.Option(help="The file to write. Its class list goes beside it.")],
    size: Annotated[
        str | None,
        typer.Option(metavar="WIDTHxHEIGHT", help="Of its maps; by default, the model's square."),
    ] = None,
    force: options.Force = False,
) -> None:
    """Write the generator as a serialised jax.export function, which runs without this package."""
    from filit_jax.data.writing import CLASS_LIST, class_list
    from filit_jax.files import write_atomically
    from filit_jax.model import export as exporting
    from filit_jax.model.file import load

    sides = re.fullmatch(r"\s*(\d{1,6})\s*[xX]\s*(\d{1,6})\s*", size or "")
    if size and not sides:
        raise FilitError(f"--size is written as 192x128, not {size!r}.")
    outputs = options.outputs(force, models=[model])
    target = outputs.file(out, exporting.EXPORT)
    listing = out.with_name(f"{out.name}.classes.txt")
    listing_target = outputs.file(listing, CLASS_LIST)
    loaded = load(model)
    width, height = map(int, sides.groups()) if sides else (loaded.scale.size,) * 2
    write_atomically(target, exporting.export(loaded, height, width))
    write_atomically(listing_target, class_list(loaded.classes))
    say(f"Wrote {out}, for maps of {width} x {height}, and {listing}.")
    say("JAX promises to run it for six months only, so keep the model too.")
