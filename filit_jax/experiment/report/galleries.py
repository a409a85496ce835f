"""The report's sheets of pictures, laid out as the supplement's figures are."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from filit_jax.data.classes import rows_by_name
from filit_jax.data.dataset import Dataset
from filit_jax.data.views import View, spread, view_of
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.report.tables import is_worth_showing
from filit_jax.experiment.scoring import Scorebook
from filit_jax.experiment.stages import Stage
from filit_jax.sheets import colour_labels

_TASKS_SHOWN = 5
_WORST_CLASSES = 3
_SHOTS = 4
_EXAMPLES = 2
_TITLES = {
    "S2": "Learning task by task, and recall (as Fig. S4)",
    "S3": "Against models trained on everything at once (as Fig. S6)",
    "S5": "Ablations (as Fig. S8)",
}


@dataclasses.dataclass(frozen=True)
class Gallery:
    """Named columns, and named rows of uint8 [H, W, 3] pictures with None for a gap."""

    title: str
    columns: list[str]
    rows: list[tuple[str, list[np.ndarray | None]]]


class Column(NamedTuple):
    """The pictures of `views[stage][view]`, by the models after the stage `after`."""

    heading: str
    after: int
    stage: int
    view: int


def _compare(
    title: str, scorebook: Scorebook, chains: list[Chain], columns: list[Column]
) -> Gallery:
    columns = [column for column in columns if column.view < len(scorebook.views[column.stage])]
    views = [scorebook.views[column.stage][column.view] for column in columns]
    rows: list[tuple[str, list[np.ndarray | None]]] = [
        ("Label map", [colour_labels(view.labels) for view in views]),
        ("Photo", [view.photo for view in views]),
    ]
    for chain in chains:
        first = chain.links[0].stage  # A jointly trained variant has only its last model.
        pictures = [scorebook.picture(chain, max(first, c.after), c.stage, c.view) for c in columns]
        rows.append((chain.variant.title, pictures))
    return Gallery(title, [column.heading for column in columns], rows)


def comparisons(
    scorebook: Scorebook, chains: list[Chain], stages: list[Stage], folders: int
) -> Iterator[Gallery]:
    """Yields a sheet for each table's variants, and one for the last `folders` tasks."""
    last = len(stages) - 1
    chains = [chain for chain in chains if not chain.variant.repeat]
    tasks = [1 + index for index in spread(last, _TASKS_SHOWN)]
    for table, title in _TITLES.items():
        chosen = [chain for chain in chains if table in chain.variant.tables]
        views = range(1 if table == "S2" else 2)
        columns = [Column(f"{n}: {stages[n].name}", n, n, i) for n in tasks for i in views]
        if table == "S2":
            columns = [Column("Task 0", 0, 0, i) for i in range(2)] + columns
            if last:
                columns += [Column("Task 0, at the end", last, 0, i) for i in range(2)]
        if is_worth_showing(table, len(chosen)):
            yield _compare(title, scorebook, chosen, columns)
    if folders:
        columns = []
        others = range(len(stages) - folders, len(stages))
        for after in others:
            columns += [Column(stages[after].name, after, after, i) for i in range(3)]
            earlier = [0, *range(others.start, after)]
            columns += [Column(f"Recall of {stages[n].name}", after, n, 0) for n in earlier]
        chosen = [chain for chain in chains if "S2" in chain.variant.tables] or chains
        yield _compare("Other domains, and recall (as Fig. S9)", scorebook, chosen, columns)


def failures(scorebook: Scorebook, chain: Chain, stages: list[Stage], classes: dict) -> Gallery:
    """Returns the new `classes` whose objects have the worst KID, beside their shots."""
    evaluator = scorebook.evaluator
    ((_, model),) = collections.deque(chain.models(), 1)
    generate = evaluator.generate_with(model)

    def largest(data: Dataset, name: str, count: int) -> list[View]:
        data = data.in_rows_of(evaluator.classes)
        pixels = data.pixels[:, [evaluator.classes.index(name)]].toarray().ravel()
        pairs = [data.pairs[i] for i in np.argsort(-pixels, kind="stable")[:count] if pixels[i]]
        return [view_of(pair.photo(), pair.labels(), evaluator.scale) for pair in pairs]

    scored = [name for name, scores in classes.items() if scores["scene_kid"] is not None]
    rows = []
    for name in sorted(scored, key=lambda name: -classes[name]["scene_kid"])[:_WORST_CLASSES]:
        number = next(
            n for n, s in enumerate(stages) if rows_by_name([name], s.train.classes)[0] > 0
        )
        given = stages[number].train if chain.variant.joint else chain.links[number].data
        shots = [view.photo for view in largest(given, name, _SHOTS)]
        pictures: list[np.ndarray | None] = [*shots, *[None] * (_SHOTS - len(shots))]
        for view in largest(stages[number].test, name, _EXAMPLES):
            pictures += [colour_labels(view.labels), view.photo, generate(view.labels)]
        rows.append((name, pictures))
    columns = ["Shot"] * _SHOTS + ["Label map", "Photo", "Drawn"] * _EXAMPLES
    return Gallery(f"The worst classes under {chain.variant.title} (as Fig. S10)", columns, rows)
