"""`filit pack`, `add`, `forget`, `blend` and `verify`: the commands that move classes about."""

from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say
from filit_jax.errors import FilitError

Names = Annotated[
    list[str], typer.Option("--class", metavar="NAME", help="An added class; repeatable.")
]
# Lets `--class a b` mean what `--class a --class b` does.
MoreNames = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]


def pack(
    model: options.ModelFile,
    names: Names,
    out: Annotated[Path, typer.Option(help="The pack to write.")],
    more: MoreNames = None,
    force: options.Force = False,
) -> None:
    """Write learned classes to a small file, to share."""
    from filit_jax.model import container, packs

    container.check_output(options.outputs(force, models=[model]), out, "pack")
    packed = packs.pack(model, [*names, *(more or ())])
    packs.save_pack(packed, out, force=force)
    say(f"Wrote {out}: {', '.join(packed.classes)}; {out.stat().st_size:,} bytes.")


def add(
    model: options.ModelFile,
    paths: Annotated[list[Path], typer.Argument(metavar="PACK...", help="From `filit pack`.")],
    out: options.ModelOut,
    force: options.Force = False,
) -> None:
    """Add packs' classes to a model of the same base."""
    from filit_jax.model import container, packs
    from filit_jax.model.file import load, save

    container.check_output(options.outputs(force, *paths, models=[model]), out, "model")
    grown = base = load(model)
    for path in paths:
        loaded = packs.load_pack(path)
        try:
            grown = packs.add(grown, loaded)
        except FilitError as error:
            raise FilitError(f"{path}: {error}") from error
    save(grown, out, force=force)
    say(f"Wrote {out}, which adds {', '.join(grown.classes[len(base.classes) :])}.")


def forget(
    model: options.ModelFile,
    names: Names,
    out: options.ModelOut,
    more: MoreNames = None,
    force: options.Force = False,
) -> None:
    """Erase learned classes' rows and names."""
    from filit_jax.model import container, editing
    from filit_jax.model.file import load, save

    container.check_output(options.outputs(force, models=[model]), out, "model")
    loaded = load(model)
    names = [*names, *(more or ())]
    traces = editing.influenced(loaded, names)
    save(editing.forget(loaded, names), out, force=force)
    erased = [loaded.class_info[row].name for row in loaded.rows_of(names)]
    say(f"Wrote {out}, without {', '.join(erased)}.")
    if traces:
        say(f"Possibly influenced by what was erased, and kept: {', '.join(traces)}.")


def blend(
    model: options.ModelFile,
    first: Annotated[str, typer.Argument(metavar="NAME")],
    second: Annotated[str, typer.Argument(metavar="NAME")],
    name: Annotated[str, typer.Option(help="The new class's name.")],
    out: options.ModelOut,
    weight: Annotated[float, typer.Option(help="The second class's share, from 0 to 1.")] = 0.5,
    force: options.Force = False,
) -> None:
    """Mix two classes into a new one."""
    from filit_jax.model import container, editing
    from filit_jax.model.file import save

    container.check_output(options.outputs(force, models=[model]), out, "model")
    grown = editing.blend(model, first, second, name, weight)
    save(grown, out, force=force)
    say(f"Wrote {out}, which adds {grown.classes[-1]}.")


def verify(
    first: options.ModelFile,
    second: Annotated[Path, typer.Argument(metavar="MODEL2", help="Another model file.")],
) -> None:
    """Show which classes two models draw identically. Fails if a shared class differs."""
    from filit_jax.model.editing import compare

    result = compare(first, second)
    titles = ("Identical", "Different", f"Only in {first}", f"Only in {second}")
    for title, names in zip(titles, result, strict=True):
        if names:
            say(f"{title} ({len(names)}): {', '.join(names)}")
    raise typer.Exit(bool(result.different))
