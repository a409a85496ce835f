"""`filit check`: what a data set holds, and what is wrong with it."""

import json as json_format
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from filit_jax.cli import options
from filit_jax.errors import FilitError

if TYPE_CHECKING:
    from filit_jax.data.dataset import Dataset

_SHOWN = 20


def check(
    data: options.Data,
    model: Annotated[
        Path | None, typer.Option(help="Say which classes are new to this model.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="SHEET.png", help="Draw a sheet of named overlays.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    prefix: options.Prefix = None,
    force: options.Force = False,
) -> None:
    """Count a data set's pairs, classes and pixels, and list its problems."""
    from filit_jax.readers.survey import Survey

    if out and out.suffix.lower() != ".png":
        raise FilitError(f"{out}: the sheet is a PNG, so its name must end in .png.")
    if out:
        from filit_jax.outputs import FileKind
        from filit_jax.sheets import CHECK_SHEET, has_mark

        kind = FileKind("a sheet that filit drew", lambda path: has_mark(path, CHECK_SHEET))
        target = options.outputs(force, models=[model], data=data).file(out, kind)
    known = None
    if model:
        from filit_jax.model.file import load

        known = load(model).classes
    survey = Survey.of(data)
    parts = {part: survey.check(part, prefix) for part in survey.parts}
    datasets = [each.dataset for each in parts.values()]
    report: dict[str, Any] = {
        "format": survey.listing.form,
        **_counts(datasets),
        "parts": {part: _counts([each.dataset]) for part, each in parts.items() if part},
        "mirrors": datasets[0].mirrors,
        "orphans": dict(zip(("label_maps", "photos"), survey.orphans(), strict=True)),
        "errors": list(dict.fromkeys(e for each in parts.values() for e in each.errors)),
        "warnings": list(dict.fromkeys(w for each in parts.values() for w in each.warnings)),
    }
    if known is not None:
        # The first part is the one that `filit learn` reads.
        report["new_classes"] = datasets[0].shown_but_not_in(known)
    if out and len(datasets[0]):
        from filit_jax.readers.overlays import overlay_sheet
        from filit_jax.sheets import save_png

        save_png(target, overlay_sheet(datasets[0]), CHECK_SHEET)
        report["sheet"] = str(out)
    if json:
        typer.echo(json_format.dumps(report, indent=2))
    else:
        _print(report)
    if report["errors"]:
        raise typer.Exit(1)


def _counts(datasets: "list[Dataset]") -> dict[str, Any]:
    from scipy import sparse

    pixels = sparse.vstack([each.pixels for each in datasets])
    rows = zip(datasets[0].classes, (pixels > 0).sum(axis=0), pixels.sum(axis=0), strict=True)
    return {
        "pairs": sum(map(len, datasets)),
        "classes": {name: {"images": int(n), "pixels": int(total)} for name, n, total in rows},
    }


def _print(report: dict[str, Any]) -> None:
    from rich.cells import cell_len

    from filit_jax.messages import counted, printable

    split = ", ".join(f"{each['pairs']:,} {part}" for part, each in report["parts"].items())
    typer.echo(
        f"{report['format']}: {counted(report['pairs'], 'pair')}{f' ({split})' if split else ''}, "
        f"{counted(len(report['classes']) - 1, 'class')}\n"
    )
    shown = {name: each for name, each in report["classes"].items() if each["pixels"]}
    total = sum(each["pixels"] for each in shown.values())
    width = max(cell_len(printable(name)) for name in ("class", *shown))
    new = set(report.get("new_classes", ()))
    if shown:
        typer.echo(f"{'class':{width}}  {'images':>7}  {'pixels':>15}  {'share':>7}")
    for name, each in shown.items():
        padded = printable(name) + " " * (width - cell_len(printable(name)))
        numbers = f"{each['images']:7,}  {each['pixels']:15,}  {each['pixels'] / total:7.2%}"
        mark = "  new" if name in new else ""
        typer.echo(f"{padded}  {numbers}{mark}")
    if shown:
        typer.echo()
    if "new_classes" in report:
        typer.echo(f"New to the model: {counted(len(new), 'class')}.")
    for left, right in report["mirrors"]:
        typer.echo(printable(f"Flips swap {left} and {right}."))
    for kind in ("warning", "error"):
        problems = report[f"{kind}s"]
        for problem in problems[:_SHOWN]:
            typer.echo(f"{kind}: {printable(problem)}")
        if len(problems) > _SHOWN:
            typer.echo(f"... and {len(problems) - _SHOWN:,} more, which --json lists.")
    if not report["errors"] and not report["warnings"]:
        typer.echo("No problems found.")
    if "sheet" in report:
        typer.echo(f"Wrote {printable(report['sheet'])}.")
