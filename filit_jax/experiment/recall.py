"""FILIT's forgetting check: each stage's pictures, then and under the last model."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from filit_jax.data.classes import rows_by_name
from filit_jax.data.views import View
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.stages import Stage
from filit_jax.methods.filit import learning
from filit_jax.methods.styled.task import with_new_classes
from filit_jax.model.model import Model
from filit_jax.sheets import colour_labels, contact_sheet, save_png
from filit_jax.tensors import digest, take_rows

_PER_LINE = 2


@dataclasses.dataclass(frozen=True)
class Recall:
    """What FILIT's forgetting check found, and the files that go with it."""

    last_model: str
    sheet: str
    compared_pictures: int
    changed_pictures: int
    older_weights_identical: bool

    @property
    def forgot(self) -> bool:
        """Whether anything that an earlier stage drew or held has changed."""
        return self.changed_pictures > 0 or not self.older_weights_identical

    def summary(self) -> str:
        """Returns a few lines for people."""
        weights = "are identical" if self.older_weights_identical else "DIFFER"
        return (
            f"Forgetting: {self.changed_pictures} of {self.compared_pictures} earlier pictures "
            f"changed; older weights {weights}.\n"
            f"Picture: {self.sheet}\nModel:   {self.last_model}"
        )


def keeps_weights(older: Model, newer: Model) -> bool:
    """Whether every weight of `older` is in `newer`, bit for bit."""
    rows = take_rows(newer.modulation, slice(len(older.classes)))
    return digest(older.tensors()) == digest(newer.tensors() | {"modulation": rows})


@dataclasses.dataclass(frozen=True)
class StagePictures:
    """A few maps of one stage, with their pictures before and after its training."""

    caption: str
    views: list[View]
    before: list[np.ndarray] | None
    after: list[np.ndarray]

    @classmethod
    def of(
        cls, caption: str, stage: Stage, count: int, before: Model | None, after: Model
    ) -> "StagePictures":
        """Draws `count` of the stage's maps."""
        views = stage.shown(count, after.classes, after.scale)
        untrained = _generate(before, views) if before else None
        return cls(caption, views, untrained, _generate(after, views))


def _generate(model: Model, views: list[View]) -> list[np.ndarray]:
    return [model.generate(view.labels) for view in views]


def _compare_with_last(stages: list[StagePictures], last: Model, sheet: Path) -> tuple[int, int]:
    """Generates each stage's maps with the `last` model, and writes a sheet of all the pictures.

    Returns:
      How many pictures of earlier stages were compared, and how many of them changed.
    """
    rows = []
    notes = []
    compared = 0
    changed = 0
    for pictures in stages:
        again = _generate(last, pictures.views)
        if pictures is not stages[-1]:
            compared += len(again)
            changed += sum(
                not np.array_equal(a, b) for a, b in zip(pictures.after, again, strict=True)
            )
        columns = {
            "label map": [colour_labels(view.labels) for view in pictures.views],
            "photo": [view.photo for view in pictures.views],
        }
        if pictures.before is None:
            columns |= {"base": pictures.after, "recall at the end": again}
        else:
            columns |= {"before": pictures.before, "after": pictures.after}
        tiles = list(itertools.chain(*zip(*columns.values(), strict=True)))
        width = _PER_LINE * len(columns)
        for start in range(0, len(tiles), width):
            rows.append(("" if start else pictures.caption, tiles[start : start + width]))
            notes.append(list(columns) * _PER_LINE)
    save_png(sheet, contact_sheet(rows, notes=notes))
    return compared, changed


def before_training(model: Model, grown: Model, seed: int) -> Model:
    """Returns `grown` with its new classes as they were before their first step."""
    infos = grown.class_info[len(model.classes) :]
    donor_names = [info.donor for info in infos if info.donor]
    donors = rows_by_name(donor_names, model.classes) if donor_names else None
    if model.has_colours:
        new_palettes = grown.modulation["palette"][len(model.classes) :]
        return with_new_classes(model, infos, donors, new_palettes)
    return learning.add_classes(model, infos, donors, seed)


def check_recall(chain: Chain, stages: list[Stage], config: ConfigDict, sheet: Path) -> Recall:
    """Compares each of FILIT's models with the one before and with the last, and writes `sheet`."""
    count = config.tasks.pictures
    models = chain.models()
    link, model = next(models)
    pictures = [StagePictures.of("The base", stages[0], count, None, model)]
    identical = True
    for link, grown in models:
        caption = f"Task {link.stage}: {stages[link.stage].name}, from {len(link.data)} photos"
        untrained = before_training(model, grown, config.seed)
        pictures.append(StagePictures.of(caption, stages[link.stage], count, untrained, grown))
        identical = identical and keeps_weights(model, grown)
        model = grown
    compared, changed = _compare_with_last(pictures, model, sheet)
    return Recall(str(link.path), str(sheet), compared, changed, identical)
