"""Drawing each stage's test maps before and after, and again at the end, for the recall."""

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
class Exhibit:
    """A few maps of one stage, as its own model drew them and as a task's donors did before."""

    caption: str
    views: list[View]
    before: list[np.ndarray] | None
    after: list[np.ndarray]

    @classmethod
    def of(
        cls, caption: str, stage: Stage, count: int, before: Model | None, after: Model
    ) -> "Exhibit":
        """Draws `count` of the stage's maps."""
        views = stage.shown(count, after.classes, after.scale)
        return cls(caption, views, _draw(before, views) if before else None, _draw(after, views))


def _draw(model: Model, views: list[View]) -> list[np.ndarray]:
    return [model.generate(view.labels) for view in views]


def _redraw(exhibits: list[Exhibit], last: Model, sheet: Path) -> tuple[int, int]:
    """Redraws every exhibit with the `last` model, and writes a sheet of before, after and recall.

    Returns:
      How many pictures of earlier stages were compared, and how many of them changed.
    """
    rows, notes, compared, changed = [], [], 0, 0
    for exhibit in exhibits:
        again = _draw(last, exhibit.views)
        if exhibit is not exhibits[-1]:
            compared += len(again)
            changed += sum(
                not np.array_equal(a, b) for a, b in zip(exhibit.after, again, strict=True)
            )
        columns = {
            "label map": [colour_labels(view.labels) for view in exhibit.views],
            "photo": [view.photo for view in exhibit.views],
        }
        if exhibit.before is None:
            columns |= {"base": exhibit.after, "recall at the end": again}
        else:
            columns |= {"before": exhibit.before, "after": exhibit.after}
        tiles = list(itertools.chain(*zip(*columns.values(), strict=True)))
        width = _PER_LINE * len(columns)
        for start in range(0, len(tiles), width):
            rows.append(("" if start else exhibit.caption, tiles[start : start + width]))
            notes.append(list(columns) * _PER_LINE)
    save_png(sheet, contact_sheet(rows, notes=notes))
    return compared, changed


def _untaught(model: Model, grown: Model, seed: int) -> Model:
    """Returns `grown` with its new classes as they were before their first step."""
    infos = grown.class_info[len(model.classes) :]
    donors = [info.donor for info in infos if info.donor]
    return learning.add_classes(
        model, infos, rows_by_name(donors, model.classes) if donors else None, seed
    )


def check_recall(chain: Chain, stages: list[Stage], config: ConfigDict, sheet: Path) -> Recall:
    """Compares each of FILIT's models with the one before and with the last, and writes `sheet`."""
    models, count, kept = chain.models(), config.tasks.pictures, True
    link, model = next(models)
    exhibits = [Exhibit.of("The base", stages[0], count, None, model)]
    for link, grown in models:
        caption = f"Task {link.stage}: {stages[link.stage].name}, from {len(link.data)} photos"
        untaught = _untaught(model, grown, config.seed)
        exhibits.append(Exhibit.of(caption, stages[link.stage], count, untaught, grown))
        kept, model = kept and keeps_weights(model, grown), grown
    return Recall(str(link.path), str(sheet), *_redraw(exhibits, model, sheet), kept)
