"""Drawing label map files into a folder of pictures."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from filit_jax.errors import FilitError
from filit_jax.messages import printable
from filit_jax.model.model import Model
from filit_jax.model.sampler import noise_key
from filit_jax.outputs import FileKind, Outputs
from filit_jax.readers.reading import LabelMap, LabelMaps
from filit_jax.sheets import DRAWN, has_mark, save_png
from filit_jax.synthesis.matching import ClassMatch
from filit_jax.synthesis.placement import set_into
from filit_jax.synthesis.synthetic import in_data_set

logger = logging.getLogger(__name__)

_LOOSE_PICTURE = FileKind(
    "a picture that filit drew outside a data set",
    lambda path: has_mark(path, DRAWN) and not in_data_set(path),
)


class Folder(Protocol):
    """Where pictures go. `origin` says which map and seed a picture came from."""

    def wants(self, name: str, labels: np.ndarray, origin: dict[str, Any]) -> bool:
        """Whether to draw this picture. Raises FilitError if it must not be written."""

    def write(
        self, name: str, labels: np.ndarray, origin: dict[str, Any], picture: np.ndarray
    ) -> None:
        """Stores it."""


class PictureFolder:
    """A `Folder` of `<name>.png`, which may hold other files too."""

    def __init__(self, outputs: Outputs, out: Path) -> None:
        self._outputs = outputs
        self._out = out

    def _target(self, name: str) -> Path:
        return self._outputs.file(self._out / f"{name}.png", _LOOSE_PICTURE)

    def wants(self, name: str, labels: np.ndarray, origin: dict[str, Any]) -> bool:
        self._target(name)
        return True

    def write(
        self, name: str, labels: np.ndarray, origin: dict[str, Any], picture: np.ndarray
    ) -> None:
        save_png(self._target(name), picture, DRAWN)


class FolderWriter:
    """Draws a map as `<name>`, or as `<name>_<k>` with the seed plus k.

    With `scenes`, each picture is of the map's labelled pixels set into one of those.
    """

    def __init__(
        self,
        model: Model,
        folder: Folder,
        seed: int,
        variations: int | None,
        generate_options: dict[str, Any],
        scenes: LabelMaps | None = None,
    ) -> None:
        self._model = model
        self._folder = folder
        self._generate_options = generate_options
        self._scenes = scenes
        self._seed = seed
        self._variations = variations
        self._scene_rows = ClassMatch(model, scenes.classes if scenes else ())
        self._warned_of_outlines = False

    def _is_bare_outline(self, rows: np.ndarray) -> bool:
        """Whether a map shows added classes, no base class, and much that is unlabelled."""
        added = rows >= self._model.base_rows
        return bool(added.any() and added.mean() < 0.9 and (added | (rows == 0)).all())

    def write(self, label_map: LabelMap, match: ClassMatch) -> Iterator[bool]:
        """Draws a map, and yields whether each picture had to be written.

        Raises FilitError for this map alone.
        """
        given = match.rows(label_map)
        if not self._scenes and not self._warned_of_outlines and self._is_bare_outline(given):
            logger.warning(
                "%s: holds only an outline, so its surroundings will look like nothing. "
                "--onto sets it into whole scenes' label maps, such as outdoor-layouts.",
                printable(label_map.name),
            )
            self._warned_of_outlines = True
        for k in range(self._variations or 1):
            name = f"{label_map.name}_{k}" if self._variations else label_map.name
            seed = self._seed + k
            rows = given
            origin = {"map": label_map.name, "seed": seed}
            if self._scenes:
                random = np.random.default_rng(noise_key(seed, label_map.name))
                scene = self._scenes.maps[int(random.integers(len(self._scenes.maps)))]
                rows = set_into(self._scene_rows.rows(scene), given, random)
                origin["onto"] = scene.name
            if wanted := self._folder.wants(name, rows, origin):
                try:
                    picture = self._model.generate(
                        rows, seed, name=label_map.name, **self._generate_options
                    )
                except FilitError as error:
                    raise FilitError(f"{printable(label_map.source)}: {error}") from error
                self._folder.write(name, rows, origin, picture)
            yield wanted
