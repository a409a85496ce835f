"""Drawing each stage's test maps before and after, and again at the end, for the recall."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np

from filit_jax.data.views import View, view_of
from filit_jax.experiment.stages import Stage
from filit_jax.model.model import Model
from filit_jax.model.tensors import digest, take_rows
from filit_jax.sheets import colour_labels, contact_sheet, save_png

_PER_LINE = 2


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
        """Draws `count` of the stage's test maps, or of its training maps if it has none."""
        pairs = (stage.test if len(stage.test) else stage.train).in_rows_of(after.classes).pairs
        chosen = [pairs[i] for i in np.unique(np.linspace(0, len(pairs) - 1, count).astype(int))]
        views = [view_of(pair.photo(), pair.labels(), after.scale) for pair in chosen]
        return cls(caption, views, _draw(before, views) if before else None, _draw(after, views))


def _draw(model: Model, views: list[View]) -> list[np.ndarray]:
    return [model.generate(view.labels) for view in views]


def recall(exhibits: list[Exhibit], last: Model, sheet: Path) -> tuple[int, int]:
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
