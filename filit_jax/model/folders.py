"""Drawing label map files into a folder of pictures."""

import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from filit_jax.data.classes import rows_by_name
from filit_jax.data.collage import set_into
from filit_jax.errors import FilitError
from filit_jax.messages import printable
from filit_jax.model.drawing import noise_key
from filit_jax.model.model import Model
from filit_jax.readers.reading import LabelMap, LabelMaps
from filit_jax.sheets import SOFTWARE, save_png

logger = logging.getLogger(__name__)


def _is_ours(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.info.get("Software") == SOFTWARE
    except (OSError, Image.DecompressionBombError):
        return False


class Folder(Protocol):
    """Where pictures go. `origin` says which map and seed a picture comes of."""

    def wants(self, name: str, labels: np.ndarray, origin: dict[str, Any]) -> bool:
        """Whether to draw this picture. Raises FilitError if it must not be written."""

    def write(
        self, name: str, labels: np.ndarray, origin: dict[str, Any], picture: np.ndarray
    ) -> None:
        """Stores it."""


class PictureFolder:
    """A `Folder` of `<name>.png`.

    A photo or a label map can easily have that very name, so only a picture that was itself drawn
    by a model is ever replaced.
    """

    def __init__(self, out: Path) -> None:
        self._out = out

    def wants(self, name: str, labels: np.ndarray, origin: dict[str, Any]) -> bool:
        path = self._out / f"{name}.png"
        if path.exists() and not _is_ours(path):
            raise FilitError(
                f"{printable(path)}: exists, and is not a picture that filit drew. "
                "Choose another --out."
            )
        return True

    def write(
        self, name: str, labels: np.ndarray, origin: dict[str, Any], picture: np.ndarray
    ) -> None:
        save_png(self._out / f"{name}.png", picture, drawn=True)


class FolderPainter:
    """Draws a map as `<name>`, or as `<name>_<k>` with the seed plus k.

    With `scenes`, each picture is of the map's labelled pixels set into one of those.
    """

    def __init__(
        self,
        model: Model,
        folder: Folder,
        seed: int,
        variations: int | None,
        how: dict[str, Any],
        scenes: LabelMaps | None = None,
    ) -> None:
        self._model, self._folder, self._how, self._scenes = model, folder, how, scenes
        self._seed, self._variations = seed, variations
        self._untrained = {
            row for row, info in enumerate(model.class_info) if row and not info.seen
        }
        self._rows = functools.cache(lambda names: rows_by_name(names, model.classes))

    def _rows_of(self, label_map: LabelMap, names: tuple[str, ...]) -> np.ndarray:
        labels, rows = label_map.labels(), self._rows(names)
        shown = np.zeros(len(names), bool)
        shown[labels] = True
        unknown = [repr(names[i]) for i in np.flatnonzero(shown & (rows < 0))]
        if unknown:
            raise FilitError(
                f"{printable(label_map.source)}: the model has no class {', '.join(unknown[:8])}. "
                "`filit info` lists its classes, and `filit learn` adds more."
            )
        for row in sorted(self._untrained.intersection(rows[shown].tolist())):
            logger.warning(
                "%r had no pixels in training, so it will look like nothing.",
                self._model.classes[row],
            )
            self._untrained.remove(row)
        return rows[labels]

    def draw(self, label_map: LabelMap, names: tuple[str, ...]) -> Iterator[bool]:
        """Draws a map of the classes `names`, and yields whether each picture had to be written.

        Raises FilitError for this map alone.
        """
        given = self._rows_of(label_map, names)
        for k in range(self._variations or 1):
            name, seed = label_map.name + f"_{k}" * bool(self._variations), self._seed + k
            rows, origin = given, {"map": label_map.name, "seed": seed}
            if self._scenes:
                random = np.random.default_rng(noise_key(f"{seed}:{label_map.name}"))
                scene = self._scenes.maps[int(random.integers(len(self._scenes.maps)))]
                rows = set_into(self._rows_of(scene, self._scenes.classes), given, random)
                origin["onto"] = scene.name
            if wanted := self._folder.wants(name, rows, origin):
                try:
                    picture = self._model.generate(rows, seed, name=label_map.name, **self._how)
                except FilitError as error:
                    raise FilitError(f"{printable(label_map.source)}: {error}") from error
                self._folder.write(name, rows, origin, picture)
            yield wanted
