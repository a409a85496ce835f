"""`filit evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say
from filit_jax.errors import FilitError


def evaluate(
    model: options.ModelFile,
    data: options.Data,
    out: Annotated[Path | None, typer.Option(help="A folder for scores.json.")] = None,
    prefix: options.Prefix = None,
    before: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="An earlier model, to measure forgetting.")
    ] = None,
    settings: options.Settings = None,
    force: options.Force = False,
) -> None:
    """Score a model's pictures of the data's test maps against their photos."""
    from filit_jax import runtime
    from filit_jax.files import read_json_object, write_json
    from filit_jax.outputs import FileKind
    from filit_jax.readers.reading import parts_of, read_dataset

    config = options.some_settings(settings, "evaluate", ("evaluation.", "runtime."))
    outputs = options.outputs(force, models=[model, before], data=data, config=config)
    if out:
        kind = FileKind(
            "a file of scores", lambda path: {"ceiling", "protocol"} <= set(read_json_object(path))
        )
        target = outputs.file(out / "scores.json", kind)
    elif config.evaluation.export:
        raise FilitError("evaluation.export needs --out.")
    runtime.tune_process()

    from filit_jax.api import evaluation
    from filit_jax.experiment.report.tables import model_table
    from filit_jax.model.file import load

    loaded = load(model)
    earlier = load(before) if before else None
    is_split = "test" in parts_of(data)
    train = read_dataset(data, prefix=prefix) if is_split else None
    test = read_dataset(data, part="test" if is_split else "train", prefix=prefix)
    export = out / "export" if out and config.evaluation.export else None
    if export:
        evaluation.check_export(outputs, export, test)
    scores = evaluation.evaluate(
        loaded, test, train, config, before=earlier, export=export, force=force
    )
    say(model_table(scores).text())
    if out:
        write_json(target, scores)
        say(f"Wrote {out / 'scores.json'}.")
