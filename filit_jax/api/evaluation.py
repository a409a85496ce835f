"""`filit_jax.evaluate`, and an `Evaluator` from the `evaluation` settings."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from filit_jax.config import input_files, resolve
from filit_jax.data.classes import class_key, rows_by_name, union
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale
from filit_jax.data.views import spread
from filit_jax.errors import FilitError
from filit_jax.evaluation.evaluator import Evaluator
from filit_jax.evaluation.features import Embedder
from filit_jax.evaluation.observation import Scores, ceiling, forgetting, score
from filit_jax.evaluation.segmentation import Predictions, Segmenter
from filit_jax.evaluation.segmenter import SegmenterOptions, train_segmenter
from filit_jax.files import cache_folder, local_path
from filit_jax.messages import quoted, some
from filit_jax.model.class_info import namesakes
from filit_jax.model.file import as_model
from filit_jax.model.model import Model
from filit_jax.outputs import FileKind, Outputs
from filit_jax.readers.reading import as_dataset, parts_of
from filit_jax.sheets import SCORED, has_mark

logger = logging.getLogger(__name__)

_PHOTOS_WHILE_TRAINING = 500
_EXPORTED = FileKind("a picture that filit exported", lambda path: has_mark(path, SCORED))


def with_segmenter(
    evaluator: Evaluator,
    photos: Dataset,
    config: ConfigDict,
    folder: Path,
    skipped: Sequence[str] = (),
) -> Evaluator:
    """Gives `evaluator` the outside predictions, else a segmenter fitted to `photos`, else none."""
    section = config.evaluation
    segmenter: Segmenter | None = None
    if section.predictions:
        segmenter = Predictions(section.predictions, evaluator.classes)
    elif section.segmenter.steps:
        options = SegmenterOptions(**section.segmenter)
        photos = photos.in_rows_of(evaluator.classes)
        trained = train_segmenter(photos, evaluator.scale, evaluator.embedder, options, folder)
        segmenter = dataclasses.replace(trained, skipped=set(skipped))
    return dataclasses.replace(evaluator, segmenter=segmenter)


def make_evaluator(
    config: ConfigDict, scale: Scale, classes: Sequence[str], new: np.ndarray
) -> Evaluator:
    """Returns an evaluator without a segmenter. It loads Inception, so make it before long work."""
    section = config.evaluation
    embedder = Embedder(section.inception, section.size)
    precision = config.runtime.precision
    return Evaluator(embedder, None, scale, tuple(classes), new, section.crops, precision=precision)


def training_scorer(
    photos: Dataset, scale: Scale, config: ConfigDict
) -> Callable[[Model], dict[str, float]]:
    """Returns a function that gives a model's FID and KID on a sample of `photos`, by name."""
    photos = photos.select(spread(len(photos), _PHOTOS_WHILE_TRAINING))
    if len(photos) < 4:
        raise FilitError("train.score_every needs at least 4 photos.")
    evaluator = make_evaluator(config, scale, photos.classes, np.zeros(len(photos.classes), bool))
    real = evaluator.observe(photos, None, "real", thorough=False)

    def scores(model: Model) -> dict[str, float]:
        fake = evaluator.observe(photos, model, "drawn", thorough=False)
        found = score(real, fake, evaluator.new)["all"]
        return {evaluator.protocol["names"][key]: found[key] for key in ("frechet", "kid")}

    return scores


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
    model: Model | str | Path,
    test: Dataset | str | Path,
    train: Dataset | str | Path | None = None,
    config: ConfigDict | None = None,
    *,
    before: Model | str | Path | None = None,
    export: str | Path | None = None,
    force: bool = False,
) -> Scores:
    """Scores a model's pictures of the `test` maps against their photos.

    Args:
      test: a `Dataset` or a path. Of a path with both parts, the training part serves as `train`.
      train: real photos for the segmenter. Without them it trains on every second test photo, and
        mIoU and accuracy are of the others.
      config: from `preset`. Only `evaluation` and `runtime` are read.
      before: an earlier model, for the forgetting rates on the maps that it can draw.
      export: a folder to write the scored pictures to.
      force: let those replace other files.

    Returns:
      "all" and "new" scores, the segmenter's "ceiling", any "forgetting", and the "protocol".
    """
    model = as_model(model)
    before = None if before is None else as_model(before)
    if isinstance(test, str | Path) and "test" in parts_of(test):
        train = test if train is None else train
        test = as_dataset(test, "test")
    test = as_dataset(test)
    train = None if train is None else as_dataset(train)
    config = resolve(config, "train", None, None)
    export = local_path(export) if export else None
    if export:
        check_export(Outputs(*input_files(config), force=force), export, test)
    if unknown := [quoted(name) for name in test.shown_but_not_in(model.classes)]:
        raise FilitError(
            f"The model has no class {some(unknown)}. If it learned them with --prefix, "
            "give the same one."
        )
    if len(test) < 2:
        raise FilitError("Scores need at least 2 photos, and mean little with fewer than 50.")
    _warn_of_namesakes(model, test)
    photos = test.select(range(0, len(test), 2)) if train is None else train
    skipped = [pair.name for pair in photos.pairs] if train is None else []
    classes = union(photos.classes, test.classes)
    new = rows_by_name(classes, model.classes) >= model.base_rows
    evaluator = make_evaluator(config, model.scale, classes, new)
    evaluator = with_segmenter(evaluator, photos, config, cache_folder("segmenters"), skipped)
    evaluator = dataclasses.replace(evaluator, export=export)

    real = evaluator.observe(test, None, "real")
    scores = score(real, evaluator.observe(test, model, "drawn"), new)
    scores["ceiling"] = ceiling(real, new)
    if (scores["all"]["miou"] or 0) >= (scores["ceiling"]["all"]["miou"] or math.inf):
        logger.warning("The pictures' mIoU is not below the photos', so it is no evidence here.")
    if before:
        lacking = rows_by_name(test.classes, before.classes) < 0
        old = test.select(np.flatnonzero(test.pixels[:, lacking].sum(axis=1) == 0))
        if not len(old):
            raise FilitError("Every map shows a class that the earlier model lacks.")
        photos_seen = evaluator.observe(old, None, "real", thorough=False)
        earlier = evaluator.observe(old, before, "before", thorough=False)
        later = evaluator.observe(old, model, "drawn", thorough=False)
        scores["forgetting"] = {
            scope: forgetting(photos_seen, earlier, later, new, scope) for scope in ("all", "new")
        }
    reference = {
        "reference": "the photos of the very maps that were drawn",
        "test_photos": len(test),
        "segmented_photos": len(test) - len(getattr(evaluator.segmenter, "skipped", ())),
        "base_hash": model.base_hash,
    }
    return scores | {"protocol": evaluator.protocol | reference}
