"""Which photos each stage of an experiment trains and is tested on."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from filit_jax.buckets import is_bucket, local_copy
from filit_jax.data.dataset import Dataset, joined
from filit_jax.data.scale import Scale
from filit_jax.data.tasks import split_tasks
from filit_jax.data.views import View, spread, view_of
from filit_jax.errors import FilitError
from filit_jax.readers.reading import parts_of, read_dataset
from filit_jax.readers.sources import open_source
from filit_jax.training.new_classes import new_classes


@dataclasses.dataclass(frozen=True)
class Stage:
    """The base, or one task."""

    name: str
    train: Dataset
    test: Dataset

    def shown(self, count: int, classes: Sequence[str], scale: Scale) -> list[View]:
        """Returns `count` of its test pairs, or of its training pairs if it has none."""
        pairs = (self.test if len(self.test) else self.train).in_rows_of(classes).pairs
        return [
            view_of(pairs[i].photo(), pairs[i].labels(), scale) for i in spread(len(pairs), count)
        ]


def classes_after(stages: Sequence[Stage]) -> list[list[str]]:
    """Returns the names that are known after each stage."""
    known = [list(stages[0].train.classes)]
    for stage in stages[1:]:
        known.append(known[-1] + new_classes(known[-1], stage.train))
    return known


def all_training_photos(stages: Sequence[Stage]) -> Dataset:
    """Returns the base's training photos and all the shots, with all the classes."""
    return joined([stage.train for stage in stages], classes_after(stages)[-1])


def _data_at(root: str, name: str) -> Path:
    """Returns a data set under `root`. Of a bucket, only that data set is copied."""
    return local_copy(f"{root.rstrip('/')}/{name}") if is_bucket(root) else local_copy(root) / name


def _folder_task(root: str, folder: str, prefix: str, tasks: ConfigDict, seed: int) -> Stage:
    """A task of all the classes in another data set, such as one from another domain."""
    path = _data_at(root, folder)
    pool = read_dataset(path, prefix=prefix)
    random = np.random.default_rng(seed)
    shots, rest = np.split(random.permutation(len(pool)), [tasks.folder_shots])
    test = pool.select(np.sort(rest))
    if "test" in parts_of(path):
        test = read_dataset(path, part="test", prefix=prefix)
    if tasks.folder_test:
        test = test.select(np.sort(random.permutation(len(test))[: tasks.folder_test]))
    return Stage(folder, pool.select(np.sort(shots)), test)


def plan_stages(config: ConfigDict, root: str, prepare: bool = True) -> list[Stage]:
    """Reads and checks all the data under `root`; returns the base, then the tasks in order.

    Without `prepare`, TFDS copies and downloads nothing.
    """
    data = config.data
    tasks = config.tasks
    if not root and (tasks.folders or not data.tfds):
        raise FilitError("No data is named. Set --config.data.root to its folder.")
    base = _data_at(root, data.base)
    if data.tfds and not base.exists():
        # The root may be the data set itself. The TFDS builder checks that.
        base = local_copy(root)
    train, test = open_source(
        str(base) if root else "",
        tfds=data.tfds,
        image_feature=data.image_feature,
        label_feature=data.label_feature,
        class_names=data.class_names,
        download=data.download,
        tfds_dir=data.tfds_dir,
        prepare=prepare,
    )
    split = split_tasks(
        train,
        test,
        classes=tasks.classes,
        count=tasks.count,
        shots=tasks.shots,
        base_test=tasks.base_test,
        seed=config.seed,
    )
    prefixes = tasks.prefixes or [""] * len(tasks.folders)
    return [
        Stage("base", split.base_train, split.base_test),
        *(Stage(task.name, task.shots, task.test) for task in split.tasks),
        *(
            _folder_task(root, folder, prefix, tasks, config.seed)
            for folder, prefix in zip(tasks.folders, prefixes, strict=True)
        ),
    ]
