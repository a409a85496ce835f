"""Matching the classes of label map files with a model's rows, by name."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from filit_jax.data.classes import class_key, rows_by_name
from filit_jax.errors import FilitError
from filit_jax.messages import printable, some
from filit_jax.model.class_info import namesakes
from filit_jax.model.file import as_model
from filit_jax.model.model import Model
from filit_jax.pretrained import find_layouts
from filit_jax.readers import reading
from filit_jax.readers.reading import LabelMap

logger = logging.getLogger(__name__)


class ClassMatch:
    """Turns maps of the classes `names` into a model's rows.

    Args:
      chosen: maps some of `names` to the model's classes that draw them. If there are any, the
        other names that the model lacks are unlabelled. Without any, a map with one is refused.
      only_chosen: if any are chosen, all other names are unlabelled.
      warn_of_namesakes: say so where a name that is not chosen may mean an added class.
    """

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        chosen: Mapping[str, str] | None = None,
        *,
        only_chosen: bool = False,
        warn_of_namesakes: bool = False,
    ) -> None:
        self._names = names
        self._rows = rows_by_name(names, model.classes)
        if chosen:
            self._rows = np.zeros_like(self._rows) if only_chosen else np.maximum(self._rows, 0)
        chosen_indices = rows_by_name(list(chosen or ()), names).tolist()
        for (name, other), index in zip((chosen or {}).items(), chosen_indices, strict=True):
            if index <= 0:
                raise FilitError(
                    f"The label maps have no class {name!r}. They have {some(names[1:], 30)}."
                )
            (self._rows[index],) = model.rows_of([other])

        # By index into `names`. Each is given once, at the first map that shows the class.
        self._warnings: dict[int, str] = {}
        added = namesakes(model.class_info) if warn_of_namesakes else {}
        for index in np.flatnonzero(self._rows > 0).tolist():
            name = names[index]
            info = model.class_info[self._rows[index]]
            if class_key(name) in added and index not in chosen_indices:
                self._warnings[index] = _namesake_warning(name, added[class_key(name)])
            elif not info.seen:
                self._warnings[index] = (
                    f"{info.name!r} had no pixels in training, so it will look like nothing."
                )

    @property
    def drawn_rows(self) -> list[int]:
        """The model's classes that the maps can show, but for "unlabelled"."""
        return np.unique(self._rows[self._rows > 0]).tolist()

    def rows(self, label_map: LabelMap) -> np.ndarray:
        """Returns the map as int32 [H, W] rows, or raises FilitError for this one map."""
        labels = label_map.labels()
        shown = np.zeros(len(self._names), bool)
        shown[labels] = True
        lacking = np.flatnonzero(shown & (self._rows < 0)).tolist()
        if unknown := [repr(self._names[index]) for index in lacking]:
            raise FilitError(
                f"{printable(label_map.source)}: the model has no class {some(unknown, 8)}. "
                "`filit info` lists its classes, and --class chooses among the map's."
            )
        for index in np.flatnonzero(shown).tolist():
            if index in self._warnings:
                logger.warning("%s", self._warnings.pop(index))
        return self._rows[labels]


def _namesake_warning(name: str, added: Sequence[str]) -> str:
    return (
        f"{name!r} is drawn as the model's older {name!r}, not as the learned "
        f"{some([repr(each) for each in added])}. "
        f"Choose with --class {f'{name}={added[0]}'!r} or --class {name!r}."
    )


def read_label_maps(
    path: str | Path,
    model: Model | str | Path,
    *,
    classes: str | Path | None = None,
    prefix: str | None = None,
) -> dict[str, np.ndarray]:
    """Reads label maps as int32 [H, W] rows of `model`, by the names that `filit generate` uses.

    Args:
      path: a label map, a folder or a zip in any format of docs/data.md, or shipped layouts' name.
      classes: the class list for the pixel values; by default, the one that lies with the maps.
      prefix: if given, every class is read as `prefix/name`.
    """
    listed = reading.read_label_maps(find_layouts(path), classes=classes, prefix=prefix)
    match = ClassMatch(as_model(model), listed.classes, warn_of_namesakes=True)
    return {label_map.name: match.rows(label_map) for label_map in listed.maps}
