"""Which classes of the shots a task adds to a model, and under which names."""

from collections.abc import Mapping, Sequence

import numpy as np

from filit_jax.data.classes import class_key, clean_name, rows_by_name
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.messages import some
from filit_jax.model.class_info import MAX_LEARNED_BESIDE, ClassInfo
from filit_jax.model.model import Model


def new_classes(known: Sequence[str], shots: Dataset) -> list[str]:
    """Returns the classes that have pixels in the shots and are not `known`; at least one."""
    names = shots.shown_but_not_in(known)
    if not names:
        raise FilitError(
            "The model already has every class that these photos show. To learn one again, "
            "give it a new name, as in --class road=road/cobbled, or use --prefix."
        )
    return names


def choose_classes(
    model: Model, shots: Dataset, wanted: Sequence[str] | Mapping[str, str] | None
) -> tuple[Dataset, list[str]]:
    """Returns the shots with any classes renamed, and the names to add to the model."""
    names = list(shots.classes)
    shown = shots.pixels.sum(axis=0) > 0
    if wanted is None:
        return shots, new_classes(model.classes, shots)
    if not isinstance(wanted, Mapping):
        wanted = {name: name for name in ([wanted] if isinstance(wanted, str) else wanted)}
    if not wanted:
        raise FilitError("The list of classes is empty. Leave it out to learn all the new ones.")
    known = set(map(class_key, model.classes))
    new_names: dict[int, str] = {}
    for (old, name), index in zip(wanted.items(), rows_by_name(list(wanted), names), strict=True):
        if index <= 0 or not shown[index]:
            present = [n for n, s in zip(shots.classes[1:], shown[1:], strict=True) if s]
            raise FilitError(f"No photo shows the class {old!r}. They show {some(present, 30)}.")
        if class_key(new_names.setdefault(index, name)) != class_key(name):
            raise FilitError(f"{old!r} is given two names, {new_names[index]!r} and {name!r}.")
        if name != old:
            names[index] = clean_name(name, "--class")
        if class_key(names[index]) in known:
            raise FilitError(
                f"The model already has {name!r}, and never changes a class. Give it a new name, "
                f"such as '{old}/new' (with the command, --class '{old}={old}/new')."
            )
    if len(set(rows_by_name(names, names))) < len(names):
        raise FilitError("A new name is also the name of another class in the photos.")
    chosen = sorted(set(rows_by_name(list(wanted), shots.classes)))
    return shots.renamed(names), [names[index] for index in chosen]


def class_records(model: Model, shots: Dataset, former_names: Mapping[str, str]) -> list[ClassInfo]:
    """Returns the records of the new classes.

    Args:
      shots: in the rows of `model`, followed by the new classes.
      former_names: each new class's name in the data as it was given.
    """
    by_class = (shots.pixels > 0).tocsc()[:, model.base_rows :]
    by_photo = by_class.tocsr()
    known = set(map(class_key, model.classes))
    names = shots.classes[model.base_rows :]
    records = []
    for column in range(len(model.classes) - model.base_rows, len(names)):
        photos = by_class[:, [column]].nonzero()[0]
        others = np.setdiff1d(by_photo[photos].nonzero()[1], [column])
        former = former_names[names[column]]
        renamed_from = former if class_key(former) in known else None
        info = ClassInfo(names[column], added=True, renamed_from=renamed_from)
        # With one name past the limit, `beside` records that there were more.
        records.append(info.beside([names[other] for other in others[: MAX_LEARNED_BESIDE + 1]]))
    return records
