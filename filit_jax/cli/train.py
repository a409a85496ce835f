"""`filit train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say
from filit_jax.errors import FilitError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

_STORED = ("scale.", "generator.", "discriminator.", "perceptual.")


def train(
    # Text, because a `Path` would collapse the two slashes of a URL.
    data_location: Annotated[
        str, typer.Argument(metavar="DATA", help="Photos with labels, on a disk or on gs://.")
    ],
    out: options.ModelOut,
    preset: Annotated[
        str | None,
        typer.Option(help="cpu, outdoors, small, starter, mini or paper. [default: cpu]"),
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option("--from", metavar="MODEL", help="Start from this model's weights and sizes."),
    ] = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    workdir: Annotated[
        str | None,
        typer.Option(help="For checkpoints, on a disk or on gs://; by default, beside --out."),
    ] = None,
    settings: options.Settings = None,
    force: options.Force = False,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Join the other hosts of a Slurm job or TPU pod.")
    ] = False,
    coordinator: Annotated[str | None, typer.Option(help="HOST:PORT of process 0.")] = None,
    num_processes: Annotated[int | None, typer.Option(help="With --coordinator.")] = None,
    process_id: Annotated[int | None, typer.Option(help="With --coordinator; from 0.")] = None,
) -> None:
    """Train a base model. Run again, it goes on where it stopped."""
    from filit_jax import buckets, runtime
    from filit_jax import config as configs
    from filit_jax.readers.reading import parts_of, read_dataset

    def settings_of(name: str) -> "ConfigDict":
        config = configs.override(configs.preset(name), settings or ())
        return configs.resolve(config, "train", steps, seed)

    config = settings_of(preset or ("small" if start else "cpu"))
    for setting in settings or ():
        if start and setting.strip().startswith(_STORED) and "perceptual.weights" not in setting:
            raise FilitError(f"{setting}: with --from, that model decides this setting.")
    data = buckets.local_copy(data_location)
    outputs = options.outputs(force, models=[start], data=data, config=config)
    runtime.tune_process(reserve_gpu=True)
    runtime.join_cluster(distributed, coordinator, num_processes, process_id)

    from filit_jax.api import training
    from filit_jax.api.settings import default_workdir, schedule_of, train_preset
    from filit_jax.model import container
    from filit_jax.model.file import hashes, load, save
    from filit_jax.training import devices
    from filit_jax.training.workdir import check_workdir

    if devices.is_writer():
        container.check_output(outputs, out, "model")
    first = load(start) if start else None
    config = settings_of(preset or train_preset(first))
    dataset = read_dataset(data)
    test = None
    if config.train.score_every and "test" in parts_of(data):
        test = read_dataset(data, part="test")
    location = workdir or default_workdir(out, dataset, config, str(hashes(first)) if first else "")
    if devices.is_writer():
        target = container.check_output(outputs, out, "model", dataset.classes)
        if schedule_of(config, "train").step_count(len(dataset)) and not buckets.is_bucket(
            location
        ):
            check_workdir(outputs, buckets.place_of(location), out)
    model = training.train(dataset, config, workdir=location, start=first, test=test, force=force)
    if devices.is_writer():
        save(model, target, force=force)
        say(f"Wrote {out}: {len(model.classes)} classes, {model.parameters:,} parameters.")
