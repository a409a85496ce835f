"""`filit learn`."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say
from filit_jax.pretrained import find_model

if TYPE_CHECKING:
    from ml_collections import ConfigDict

logger = logging.getLogger(__name__)


def learn(
    model: options.ModelFile,
    data: options.Data,
    out: options.ModelOut,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="NAME[=NEW]", help="Learn only this class, perhaps renamed."
        ),
    ] = None,
    prefix: options.Prefix = None,
    part: Annotated[str, typer.Option(help="Of split data: train, test or all.")] = "train",
    preset: Annotated[
        str | None, typer.Option(help="Whose `learn` settings to use, such as paper.")
    ] = None,
    donor: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Start from this class's look."),
    ] = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    force: options.Force = False,
) -> None:
    """Learn new classes from a few photos. MODEL is not changed."""
    from filit_jax import config as configs
    from filit_jax import runtime
    from filit_jax.readers.reading import read_shots

    def settings_of(name: str) -> "ConfigDict":
        config = options.some_settings(settings, "learn", options.LEARN_KEYS, name)
        return configs.resolve(config, "learn", steps, seed)

    config = settings_of(preset or "cpu")  # Checked before anything slow is loaded.
    outputs = options.outputs(force, models=[model], data=data, config=config)
    runtime.tune_process()

    from filit_jax.api import training
    from filit_jax.api.settings import learn_preset
    from filit_jax.api.task_sheet import SHEET, sheet_path, write_task_sheet
    from filit_jax.cli.class_choices import parse_choices
    from filit_jax.model import container
    from filit_jax.model.file import load, save
    from filit_jax.training.new_classes import choose_classes
    from filit_jax.training.trainer import Progress

    container.check_output(outputs, out, "model")
    sheet = outputs.file(sheet_path(out), SHEET)
    base = load(model)
    config = settings_of(preset or learn_preset(base))
    dataset, left_out = read_shots(data, part=part, prefix=prefix)
    if left_out:
        logger.warning("%s Add --part all to learn from them too.", left_out)
    wanted = parse_choices(classes, dataset.classes, prefix) if classes else None
    shots, names = choose_classes(base, dataset, wanted)
    # Learning keeps no checkpoint, so a save that failed would lose it all.
    size = find_model(model).stat().st_size + 4 * base.parameters_per_class * len(names)
    target = container.check_output(outputs, out, "model", base.classes + names, size)
    untrained = []

    def keep_the_start(progress: Progress) -> None:
        if not progress.step:
            untrained.append(progress.model)

    learned = training.learn(
        base, dataset, config, classes=wanted, donor=donor, watch=keep_the_start
    )
    save(learned, target, force=force)
    say(f"Wrote {out}, which adds {', '.join(names)}.")
    before = untrained[0] if untrained else learned
    write_task_sheet(sheet, before, learned, len(base.classes), shots)
    say(f"{sheet_path(out)} shows the result.")
