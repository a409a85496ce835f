"""Setting up a judge from the `evaluation` settings, and scoring one model with it."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from filit_jax.config import input_files, resolve
from filit_jax.data.classes import class_key, rows_by_name
from filit_jax.data.dataset import Dataset, require_dataset
from filit_jax.data.scale import Scale
from filit_jax.errors import FilitError
from filit_jax.evaluation.features import Embedder
from filit_jax.evaluation.judge import Judge, drawing_with
from filit_jax.evaluation.observation import Scores, forgetting, score, segmentation_scores
from filit_jax.evaluation.segmentation import Predictions, Segmenter
from filit_jax.files import cache_folder, local_path
from filit_jax.messages import quoted, some
from filit_jax.model.class_info import namesakes
from filit_jax.model.model import Model, require_model
from filit_jax.outputs import FileKind, Outputs
from filit_jax.sheets import SCORED, has_mark
from filit_jax.training.segmenter import train_segmenter

logger = logging.getLogger(__name__)

_EXPORTED = FileKind("a picture that filit exported", lambda path: has_mark(path, SCORED))


def make_segmenter(
    photos: Dataset, scale: Scale, config: ConfigDict, folder: Path, skipped: Sequence[str] = ()
) -> Segmenter | None:
    """Returns the outside predictions, else a segmenter trained on `photos`, else none."""
    if config.evaluation.predictions:
        return Predictions(config.evaluation.predictions, photos.classes)
    if not config.evaluation.segmenter.steps:
        return None
    logger.info("The segmenter, for mIoU and accuracy:")
    return dataclasses.replace(train_segmenter(photos, scale, config, folder), skipped=set(skipped))


def _lacking(model: Model, data: Dataset) -> np.ndarray:
    """Returns bool [classes]: those of the data's that have pixels and that the model lacks."""
    return (rows_by_name(data.classes, model.classes) < 0) & (data.pixels.sum(axis=0) > 0)


def check_export(outputs: Outputs, export: Path, test: Dataset) -> None:
    """Refuses a folder in which the scored pictures would replace files that they must not."""
    for place in ("maps/real", "pictures/real", "pictures/drawn", "pictures/before"):
        for pair in test.pairs:
            outputs.file(export / place / f"{pair.name}.png", _EXPORTED)


def _warn_of_namesakes(model: Model, test: Dataset) -> None:
    added = namesakes(model.class_info)
    for row in np.flatnonzero(test.pixels.sum(axis=0)):
        if others := added.get(class_key(test.classes[row])):
            logger.warning(
                "%r is scored as the model's older class, not as the learned %s.",
                test.classes[row],
                some([repr(name) for name in others]),
            )


def evaluate(
    model: Model,
    test: Dataset,
    train: Dataset | None = None,
    config: ConfigDict | None = None,
    *,
    before: Model | None = None,
    export: str | Path | None = None,
    force: bool = False,
) -> Scores:
    """Scores a model's pictures of the `test` maps against their photos.

    Args:
      train: real photos for the segmenter. Without them it trains on every second test photo, and
        mIoU and accuracy are of the others.
      config: from `preset`. Only `evaluation` and `runtime` are read.
      before: an earlier model, for the forgetting rates on the maps that it can draw.
      export: a folder to write the scored pictures to.
      force: let those replace other files.

    Returns:
      "all" and "new" scores, the segmenter's "ceiling", any "forgetting", and the "protocol".
    """
    require_model(model)
    require_dataset(test)
    if train is not None:
        require_dataset(train)
    if before is not None:
        require_model(before)
    config = resolve(config, "train", None, None)
    export = local_path(export) if export else None
    if export:
        check_export(Outputs(*input_files(config), force=force), export, test)
    if unknown := [quoted(test.classes[row]) for row in np.flatnonzero(_lacking(model, test))]:
        raise FilitError(
            f"The model has no class {some(unknown)}. If it learned them with --prefix, "
            "give the same one."
        )
    if len(test) < 2:
        raise FilitError("Scores need at least 2 photos, and mean little with fewer than 50.")
    _warn_of_namesakes(model, test)
    embedder = Embedder(config.evaluation.inception, config.evaluation.size)
    photos = test.select(range(0, len(test), 2)) if train is None else train
    skipped = [pair.name for pair in photos.pairs] if train is None else []
    extra = np.flatnonzero(rows_by_name(test.classes, photos.classes) < 0)
    classes = (*photos.classes, *(test.classes[row] for row in extra))
    folder = cache_folder("segmenters")
    segmenter = make_segmenter(photos.in_rows_of(classes), model.scale, config, folder, skipped)
    new = rows_by_name(classes, model.classes) >= model.base_rows
    precision = config.runtime.precision
    judge = Judge(
        embedder,
        segmenter,
        model.scale,
        classes,
        new,
        config.evaluation.crops,
        export,
        precision=precision,
    )
    draw = drawing_with(model, classes, precision)

    real = judge.observe(test, None, "real")
    scores = score(real, judge.observe(test, draw, "drawn"), new)
    scores["ceiling"] = {
        "all": segmentation_scores(real, np.ones_like(new)),
        "new": segmentation_scores(real, new),
    }
    if before:
        old = test.select(np.flatnonzero(test.pixels[:, _lacking(before, test)].sum(axis=1) == 0))
        if not len(old):
            raise FilitError("Every map shows a class that the earlier model lacks.")
        draws = None, drawing_with(before, classes, precision), draw
        seen = [
            judge.observe(old, each, place, thorough=False)
            for each, place in zip(draws, ("real", "before", "drawn"), strict=True)
        ]
        scores["forgetting"] = {
            scope: forgetting(seen[0], seen[1], seen[2], new, scope) for scope in ("all", "new")
        }
    reference = {
        "reference": "the photos of the very maps that were drawn",
        "test_photos": len(test),
        "segmented_photos": len(test) - len(getattr(segmenter, "skipped", ())),
        "base_hash": model.base_hash,
    }
    return scores | {"protocol": judge.protocol | reference}
