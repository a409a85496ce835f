"""`filit demo`."""

from pathlib import Path
from typing import Annotated

import typer

from filit_jax.cli import options
from filit_jax.cli.reporting import say
from filit_jax.pretrained import DEFAULT_MODEL, LAYOUTS_OF, MODELS

_SEEDS = range(4)


def demo(
    out: Annotated[Path, typer.Option(help="For its pictures, data and models.")] = Path("demo"),
    settings: options.Settings = None,
    force: options.Force = False,
) -> None:
    """Draw with the shipped model. Then train a tiny one, teach it, and check the forgetting."""
    from filit_jax import config as configs
    from filit_jax import runtime

    config = configs.override(configs.preset("demo"), settings or ())
    runtime.tune_process()

    from filit_jax.experiment import protocol
    from filit_jax.experiment.records import GALLERY

    def show_shipped_model(workdir: Path) -> None:
        _draw_gallery(workdir / GALLERY)
        say(f"{out / GALLERY} shows what the model {DEFAULT_MODEL} draws. Now a tiny one trains.")

    results = protocol.run(config, out, force=force, before_training=show_shipped_model)
    if results:
        say(results.summary())
        raise typer.Exit(results.forgot)


def _draw_gallery(path: Path) -> None:
    """Writes a sheet of the default model's own label maps, each beside some of its pictures."""
    from filit_jax.model.file import load
    from filit_jax.sheets import colour_labels, contact_sheet, save_png
    from filit_jax.synthesis.matching import read_label_maps

    model = load(MODELS[DEFAULT_MODEL])
    layouts = read_label_maps(LAYOUTS_OF[DEFAULT_MODEL], model)
    rows = []
    for name, labels in layouts.items():
        pictures = [model.generate(labels, seed, name=name) for seed in _SEEDS]
        rows.append((name, [colour_labels(labels), *pictures]))
    save_png(path, contact_sheet(rows, height=model.scale.size))
