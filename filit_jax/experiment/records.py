"""What an experiment's work directory remembers of its settings and its data."""

import json
from pathlib import Path

from ml_collections import ConfigDict

from filit_jax.config import flatten
from filit_jax.experiment.methods import Other
from filit_jax.experiment.stages import Stage
from filit_jax.experiment.variants import Variant
from filit_jax.files import write_json
from filit_jax.training.workdir import check_unchanged, fingerprint

# These change where things lie, how they run, or which of them are made and scored. The folders
# count through their fingerprints, so that more can be added to a finished run.
_FREE = (
    *("runtime.", "experiment.", "evaluation.", "baselines.", "perceptual.weights"),
    *("data.root", "data.tfds_dir", "data.download"),
    *("tasks.pictures", "tasks.folders", "tasks.prefixes"),
)


def checked_settings(
    config: ConfigDict, variants: list[Variant], stages: list[Stage], workdir: Path
) -> dict:
    """Returns the settings to record, or refuses those that differ from the models' there."""
    sections = {variant.method.section for variant in variants if isinstance(variant.method, Other)}
    settings = {
        key: value
        for key, value in flatten(config).items()
        if not key.startswith(_FREE) and not key.endswith("_every")
    }
    # A baseline's own count only from when it is first asked for.
    for key, value in config.baselines.items():
        if key in sections or (sections and not isinstance(value, ConfigDict)):
            settings |= flatten({key: value}, "baselines.")
    for number, stage in enumerate(stages):
        settings[f"the fingerprint of stage {number}'s data"] = fingerprint(stage.train)
    path = workdir / "settings.json"
    if not path.exists() or not any(workdir.glob("models/**/*.safetensors")):
        return settings
    stored = json.loads(path.read_bytes())
    check_unchanged(workdir, stored, settings)
    return stored | settings


def record(settings: dict, stages: list[Stage], workdir: Path) -> None:
    """Writes settings.json and split.json."""
    write_json(workdir / "settings.json", settings)
    split = [
        {
            "name": stage.name,
            "train": [pair.name for pair in stage.train.pairs],
            "test": [pair.name for pair in stage.test.pairs],
        }
        for stage in stages
    ]
    write_json(workdir / "split.json", {"seed": settings["seed"], "stages": split})
