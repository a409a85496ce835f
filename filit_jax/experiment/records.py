"""What an experiment's work directory remembers of its settings and its data."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from filit_jax import migration
from filit_jax.buckets import is_bucket
from filit_jax.config import flatten, input_files, override
from filit_jax.data.scenes import SCENE_FOLDERS
from filit_jax.experiment.search import TRIALS
from filit_jax.experiment.stages import Stage
from filit_jax.experiment.variants import Variant
from filit_jax.files import local_path, read_json_object, write_json
from filit_jax.outputs import FolderKind, Outputs
from filit_jax.training import devices
from filit_jax.training.workdir import check_unchanged, fingerprint

logger = logging.getLogger(__name__)

# These change where things lie, how they run, or which of them are made and scored. The folders
# count through their fingerprints, so that more can be added to a finished run.
_FREE = (
    *("runtime.", "experiment.", "evaluation.", "baselines.", "perceptual.weights"),
    *("data.root", "data.tfds_dir", "data.download"),
    *("tasks.pictures", "tasks.folders", "tasks.prefixes", "tasks.folder_test"),
)
# What `filit demo` draws before it trains.
GALLERY = "shipped-model.png"
_ENTRIES = (
    *("settings.json", "split.json", "results.json", "sheet.png", "report.json", "report.html"),
    *(TRIALS, GALLERY),
    *("base", "jobs", "segmenter", "scores", "features.sqlite", "export/pictures", "export/maps"),
    *(
        f"models/**/{stem}.{suffix}"
        for stem in ("base", "task[0-9][0-9]*", "joint[0-9][0-9]*")
        for suffix in ("safetensors", "json")
    ),
)


class _Unrecorded(NamedTuple):
    """A setting that release 0.1.0 did not record.

    Those in `migration.FORMAT_1_VALUES` hold for every run that it began. One of these holds only
    where the run already has a model that was trained under it.

    Attributes:
      value: what that release trained with.
      models: glob patterns, under `models/`, of the models that the setting affects.
    """

    value: Any
    models: tuple[str, ...]


_UNRECORDED = {
    "learn.labelled_only": _Unrecorded(True, ("**/task*",)),
    "baselines.oracle_epochs": _Unrecorded(0, ("spade/*", "cc-fpse/*", "clade/*", "oasis/*")),
}


def _stored_settings(workdir: Path) -> dict:
    """Returns what settings.json holds, or nothing if an experiment did not write it."""
    stored = read_json_object(workdir / "settings.json")
    return stored if {"scale.size", "generator.widths", "tasks.shots"} <= stored.keys() else {}


def workdir_kind(config: ConfigDict) -> FolderKind:
    """Returns how this experiment's work directory is recognised, and what lies in it."""
    scenes = [f"data/{name}" for name in SCENE_FOLDERS] if config.data.scenes else []
    return FolderKind(
        "an experiment", lambda folder: bool(_stored_settings(folder)), (*_ENTRIES, *scenes)
    )


def experiment_outputs(config: ConfigDict, force: bool) -> Outputs:
    """Returns the guard of an experiment's outputs, given the files that `config` names."""
    folders = []
    if config.data.root and not config.data.scenes and not is_bucket(config.data.root):
        root = local_path(config.data.root)
        folders = [root / name for name in (config.data.base, *config.tasks.folders)]
    return Outputs(*folders, *input_files(config), force=force)


def _has_models_shaped_by(key: str, workdir: Path) -> bool:
    patterns = _UNRECORDED[key].models
    return any(any(workdir.glob(f"models/{pattern}.safetensors")) for pattern in patterns)


def as_begun(config: ConfigDict, workdir: Path) -> ConfigDict:
    """Returns `config` with the values that an earlier release trained `workdir`'s models with.

    Otherwise a report would compare models that were trained in two ways. Every process calls this.
    """
    stored = devices.json_from_writer(_stored_settings(workdir) if devices.is_writer() else {})
    config = migration.as_begun(config, stored, workdir)
    for key, (value, _) in _UNRECORDED.items():
        begun = bool(stored) and key not in stored and _has_models_shaped_by(key, workdir)
        if devices.from_writer(np.array(begun)) and flatten(config)[key] != value:
            logger.warning(
                "%s: goes on with %s=%s, as it was begun. A new work directory would use %s.",
                *(workdir, key, value, flatten(config)[key]),
            )
            config = override(config, [f"{key}={value}"])
    return config


def checked_settings(
    config: ConfigDict, variants: list[Variant], stages: list[Stage], workdir: Path
) -> dict:
    """Returns the settings to record, or refuses those that differ from the models' there."""
    sections = {variant.system for variant in variants if variant.system in config.baselines}
    settings = {
        key: value
        for key, value in flatten(config).items()
        if not key.startswith(_FREE) and not key.endswith("_every")
    }
    settings["baselines.oracle_epochs"] = config.baselines.oracle_epochs
    # A baseline's settings are recorded only once a run includes that baseline.
    for key, value in config.baselines.items():
        if key in sections or (sections and not isinstance(value, ConfigDict)):
            settings |= flatten({key: value}, "baselines.")
    for number, stage in enumerate(stages):
        settings[f"the fingerprint of stage {number}'s data"] = fingerprint(stage.train)
    stored = _stored_settings(workdir)
    if not stored or not any(workdir.glob("models/**/*.safetensors")):
        return settings
    for key in _UNRECORDED:
        if not _has_models_shaped_by(key, workdir):
            stored.pop(key, None)
        elif key not in stored:
            del settings[key]  # It stays unrecorded, so that `as_begun` acts on the next run too.
    check_unchanged(workdir, stored, settings)
    return stored | settings


def begin(config: ConfigDict, variants: list[Variant], workdir: Path) -> None:
    """Refuses changed settings before any data is read, and marks a new work directory as ours."""
    settings = checked_settings(config, variants, [], workdir)
    if not _stored_settings(workdir):
        write_json(workdir / "settings.json", settings)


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
