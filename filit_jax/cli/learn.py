"""`filit learn`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from filit_jax.cli import options


def _wanted(choices: Sequence[str], names: Sequence[str], prefix: str | None) -> dict[str, str]:
    """Reads each --class as NAME or NAME=NEW, where NAME may leave out the prefix."""
    from filit_jax.data.classes import rows_by_name, with_prefix

    def known(name: str) -> bool:
        return bool(rows_by_name([name], names)[0] >= 0)

    wanted = {}
    for choice in choices:
        old, new = choice, ""
        if not known(old) and not known(*with_prefix([old], prefix)):
            old, _, new = choice.partition("=")
        if not known(old):
            (old,) = with_prefix([old.strip()], prefix)
        wanted[old] = new or old
    return wanted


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
    steps: options.Steps = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
) -> None:
    """Learn new classes from a few photos. MODEL is not changed."""
    from filit_jax import config as configs
    from filit_jax import runtime
    from filit_jax.readers.reading import read_dataset

    config = options.some_settings(settings, "learn", options.LEARN_KEYS)
    config = configs.resolve(config, "learn", steps, seed)
    options.check_writable(out, model)
    runtime.tune_process()

    from filit_jax.model.file import load, save
    from filit_jax.training import learning

    base, dataset = load(model), read_dataset(data, prefix=prefix)
    grown = learning.learn(
        base, dataset, config, classes=_wanted(classes or (), dataset.classes, prefix)
    )
    save(grown, out)
    print(f"Wrote {out}, which adds {', '.join(grown.classes[len(base.classes) :])}.")
