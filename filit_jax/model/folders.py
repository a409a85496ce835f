"""Drawing label map files into a folder of pictures."""

import logging
from pathlib import Path

import numpy as np
from PIL import Image

from filit_jax.data.classes import rows_by_name
from filit_jax.data.reading import LabelMap, LabelMaps
from filit_jax.data.wording import printable
from filit_jax.errors import FilitError
from filit_jax.model.model import Model
from filit_jax.sheets import SOFTWARE, save_png

logger = logging.getLogger(__name__)


def _is_ours(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.info.get("Software") == SOFTWARE
    except (OSError, Image.DecompressionBombError):
        return False


class FolderPainter:
    """Writes `out/<name>.png` for a map, or `out/<name>_<k>.png` with the seed plus k.

    A photo or a label map can easily have that very name, so only a picture that was itself drawn
    by a model is ever replaced.
    """

    def __init__(
        self,
        model: Model,
        maps: LabelMaps,
        out: Path,
        seed: int,
        variations: int | None,
        native: bool,
        precision: str,
    ) -> None:
        self._model, self._names, self._out = model, maps.classes, out
        self._rows = rows_by_name(maps.classes, model.classes)
        self._seeds = {f"_{k}": seed + k for k in range(variations)} if variations else {"": seed}
        self._native, self._precision = native, precision
        self._untrained = {
            row for row, info in enumerate(model.class_info) if row and not info.seen
        }

    def _rows_of(self, label_map: LabelMap) -> np.ndarray:
        labels = label_map.labels()
        shown = np.zeros(len(self._names), bool)
        shown[labels] = True
        unknown = [repr(self._names[i]) for i in np.flatnonzero(shown & (self._rows < 0))]
        if unknown:
            raise FilitError(
                f"{printable(label_map.source)}: the model has no class {', '.join(unknown[:8])}. "
                "`filit info` lists its classes, and `filit learn` adds more."
            )
        for row in sorted(self._untrained.intersection(self._rows[shown].tolist())):
            logger.warning(
                "%r had no pixels in training, so it will look like nothing.",
                self._model.classes[row],
            )
            self._untrained.remove(row)
        return self._rows[labels]

    def draw(self, label_map: LabelMap) -> list[Path]:
        """Draws one map, and returns the files written. Raises FilitError for this map alone."""
        rows = self._rows_of(label_map)
        paths = {
            self._out / f"{label_map.name}{end}.png": seed for end, seed in self._seeds.items()
        }
        for path in paths:
            if path.exists() and not _is_ours(path):
                raise FilitError(
                    f"{printable(path)}: exists, and is not a picture that filit drew. "
                    "Choose another --out."
                )
        for path, seed in paths.items():
            try:
                picture = self._model.generate(
                    rows, seed, name=label_map.name, native=self._native, precision=self._precision
                )
            except FilitError as error:
                raise FilitError(f"{printable(label_map.source)}: {error}") from error
            save_png(path, picture, drawn=True)
        return list(paths)
