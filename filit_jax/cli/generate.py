"""`filit generate`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say, say_error
from filit_jax.errors import FilitError
from filit_jax.pretrained import find_layouts


def generate(
    model: options.ModelFile,
    labels: Annotated[
        Path,
        typer.Argument(
            metavar="LABELS",
            help='A label map, a folder, a zip, "outdoor-layouts" or "street-layouts".',
        ),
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
    colours: Annotated[
        list[str] | None,
        typer.Option("--colour", "--color", metavar="CLASS=#RRGGBB", help="Set a class's colour."),
    ] = None,
    native: Annotated[
        bool, typer.Option("--native", help="Draw at each map's own resolution.")
    ] = False,
    precision: Annotated[str, typer.Option(help="auto, float32 or bfloat16.")] = "auto",
    dataset: Annotated[
        bool, typer.Option("--dataset", help="Also write label maps and a manifest; resumable.")
    ] = False,
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="coco|yolo", help="Write a data set of instances."),
    ] = None,
    onto: Annotated[
        Path | None,
        typer.Option(metavar="SCENES", help="Set each map's objects into these photos or maps."),
    ] = None,
    on: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="With --onto: what to stand on, or to replace."),
    ] = None,
    material: Annotated[
        bool | None,
        typer.Option("--material/--object", help="With --onto: replace a region, or stand in it."),
    ] = None,
    flat: Annotated[
        bool, typer.Option("--flat", help="With --onto: objects lie wholly on the ground.")
    ] = False,
    choices: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="NAME[=OTHER]", help="Take this class, perhaps drawn as another."
        ),
    ] = None,
    settings: options.Settings = None,
    force: options.Force = False,
) -> None:
    """Draw a picture of each label map."""
    from filit_jax import runtime

    if not onto and (on or flat or material is not None):
        raise FilitError("--on, --flat, --material and --object need --onto.")
    if form not in (None, "masks", "coco", "yolo"):
        raise FilitError(f"--format is coco, yolo or masks, not {form!r}.")
    config = (
        options.some_settings(settings, "generate", ("perceptual.weights",)) if settings else None
    )
    labels = find_layouts(labels)
    onto = find_layouts(onto) if onto else None
    outputs = options.outputs(force, labels, onto, classes, models=[model], config=config)
    outputs.folder(out)
    runtime.tune_process()

    from filit_jax.cli.class_choices import parse_choices, parse_colours
    from filit_jax.model.file import load
    from filit_jax.readers.reading import read_label_maps
    from filit_jax.synthesis.folders import Folder, PictureFolder, draw_all
    from filit_jax.synthesis.layouts import Layouts
    from filit_jax.synthesis.matching import ClassMatch
    from filit_jax.synthesis.scenes import Scenes, read_scenes
    from filit_jax.synthesis.synthetic import open_synthetic_folder

    maps = read_label_maps(labels, classes=classes, prefix=prefix)
    listed = read_scenes(onto) if onto else None
    loaded = load(model)
    generate_options: dict[str, Any] = {"native": native, "precision": precision}
    if colours:
        generate_options["colours"] = parse_colours(colours, loaded)
    chosen = parse_choices(choices or (), maps.classes, prefix)
    match = ClassMatch(loaded, maps.classes, chosen, only_chosen=bool(onto), warn_of_namesakes=True)
    weights = config.perceptual.weights if config else ""
    scenes = Scenes(loaded, listed, on or (), weights, flat) if listed else None
    annotated = form in ("coco", "yolo")
    layouts = Layouts(
        maps.maps, match, loaded.base_rows, seed or 0, variations, scenes, material, annotated
    )
    counts = {"written": 0, "kept": 0, "failed": 0}
    with contextlib.ExitStack() as stack:
        folder: Folder = PictureFolder(outputs, out)
        if dataset or form:
            folder = stack.enter_context(
                open_synthetic_folder(
                    outputs, out, loaded, generate_options, form or "masks", match.drawn_rows
                )
            )
        for outcome in draw_all(loaded, layouts, folder, generate_options):
            if isinstance(outcome, FilitError):
                say_error(outcome)
                counts["failed"] += 1
            else:
                counts["written" if outcome else "kept"] += 1
    written, kept, failed = counts.values()
    already = f"{kept} already there, " if kept else ""
    say(f"{len(maps.maps)} read, {written} written, {already}{failed} failed.")
    if failed or not written + kept:
        raise typer.Exit(1)
