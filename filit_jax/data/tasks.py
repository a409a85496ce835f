"""Dividing a data set into a base and a sequence of few-shot tasks, as the paper does."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from filit_jax.data.classes import rows_by_name, union
from filit_jax.data.dataset import Dataset, DerivedPair, Pair
from filit_jax.errors import FilitError
from filit_jax.messages import counted, quoted


@dataclasses.dataclass(frozen=True)
class Task:
    """One new class. Its data sets list the base's classes, then the tasks' up to this one."""

    name: str
    shots: Dataset
    test: Dataset


@dataclasses.dataclass(frozen=True)
class Split:
    """Task 0, whose photos and class list have no task's class, and the tasks in order."""

    base_train: Dataset
    base_test: Dataset
    tasks: tuple[Task, ...]


def split_tasks(
    train: Dataset,
    test: Dataset | None,
    *,
    classes: Sequence[str] = (),
    count: int = 0,
    shots: int,
    base_test: int = 0,
    seed: int,
) -> Split:
    """Makes a task of each class. A photo belongs to the last task whose class it shows.

    A task takes its photos from both parts, trains on `shots` of them and is tested on the rest.
    With one seed, fewer shots are a subset of more.

    Args:
      train: the training part, or all the data.
      test: the test part, if there is one.
      classes: the tasks' classes, in order.
      count: without `classes`, how many to take of those with the fewest images (but more than
        `shots`). They keep the order of the class list.
      shots: the number of training photos for each task.
      base_test: without `test`, how many photos of task 0 to hold out.
      seed: decides the shots and the photos held out.
    """
    if shots < 1 or min(count, base_test, seed) < 0:
        raise FilitError("A task needs at least one shot, and no count or seed can be negative.")
    pool = _pooled(train, test)
    shows = (pool.pixels > 0).tocsc()
    rows = _named(pool, classes) if classes else _rarest(shows.sum(axis=0), count, shots)
    owner = np.zeros(len(pool), int)
    for number, row in enumerate(rows, 1):
        owner[shows[:, [row]].nonzero()[0]] = number
    # Roboflow exports altered copies of a photo under names that differ only after ".rf.".
    origins = np.array([pair.name.partition(".rf.")[0] for pair in pool.pairs])

    def shuffled(members: np.ndarray, stream: int) -> np.ndarray:
        # In order of name first, so that the order of the source changes nothing.
        ordered = np.array(sorted(members, key=lambda i: pool.pairs[i].name), int)
        return np.random.default_rng([seed, stream]).permutation(ordered)

    def subset(members: np.ndarray, names: Sequence[str]) -> Dataset:
        return pool.select(np.sort(members).tolist()).in_rows_of(names)

    base = np.flatnonzero(owner == 0)
    if test is None:
        held, kept = np.split(shuffled(base, 0), [base_test])
    else:
        kept, held = base[base < len(train)], base[base >= len(train)]
    if not len(kept):
        raise FilitError(
            f"No photo is left to train the base: {len(base)} show no task's class, "
            f"and {len(held)} of those are for testing."
        )
    shots_and_rest = [
        np.split(shuffled(np.flatnonzero(owner == n), row), [shots])
        for n, row in enumerate(rows, 1)
    ]
    all_shots = origins[[i for chosen, _ in shots_and_rest for i in chosen]]

    names = [name for row, name in enumerate(pool.classes) if row not in rows]
    seen = np.concatenate([origins[kept], all_shots])
    base_sets = subset(kept, names), subset(held[~np.isin(origins[held], seen)], names)
    tasks = []
    for row, (chosen, rest) in zip(rows, shots_and_rest, strict=True):
        name = pool.classes[row]
        unseen = rest[~np.isin(origins[rest], all_shots)]
        if not len(unseen):
            raise FilitError(
                f"The task {quoted(name)} has {counted(len(chosen) + len(rest), 'photo')} that no "
                f"later task takes, too few for {counted(shots, 'shot')} and a test."
            )
        names.append(name)
        tasks.append(Task(name, subset(chosen, names), subset(unseen, names)))
    return Split(*base_sets, tuple(tasks))


def _pooled(train: Dataset, test: Dataset | None) -> Dataset:
    if test is None:
        return train
    if test.classes != train.classes:
        names = union(train.classes, test.classes)
        train, test = train.in_rows_of(names), test.in_rows_of(names)
    pairs: Sequence[Pair] = test.pairs
    if {pair.name for pair in train.pairs} & {pair.name for pair in pairs}:
        pairs = [DerivedPair(f"test/{pair.name}", pair) for pair in pairs]
    pixels = sparse.vstack([train.pixels, test.pixels], format="csr")
    return Dataset(train.classes, (*train.pairs, *pairs), pixels, train.mirrors)


def _named(pool: Dataset, classes: Sequence[str]) -> list[int]:
    rows = rows_by_name(classes, pool.classes).tolist()
    for name, row in zip(classes, rows, strict=True):
        if row < 1:
            raise FilitError(f"The task {quoted(name)} is not a class of the data.")
        if rows.count(row) > 1:
            raise FilitError(f"The task {quoted(name)} is listed twice.")
    return rows


def _rarest(images: np.ndarray, count: int, shots: int) -> list[int]:
    rows = [
        row for row in np.argsort(images, kind="stable").tolist() if row and images[row] > shots
    ]
    if len(rows) < count:
        raise FilitError(
            f"{counted(count, 'task')} cannot be made: only {len(rows)} of the classes are in "
            f"more than {counted(shots, 'photo')}."
        )
    return sorted(rows[:count])
