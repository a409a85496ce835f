"""Label maps painted in one colour a class: the least that a generator has to beat."""

import dataclasses
from typing import Any

import numpy as np

from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale
from filit_jax.data.views import view_of
from filit_jax.methods.filit.transfer import representatives


@dataclasses.dataclass(frozen=True, eq=False)
class FlatPaint:
    """It is scored as a `Model` is. `colours` is uint8 [classes, 3]."""

    classes: tuple[str, ...]
    colours: np.ndarray

    @classmethod
    def of(cls, photos: Dataset, scale: Scale) -> "FlatPaint":
        """Takes each class's mean colour from some of the photos that show it."""
        sums = np.zeros((len(photos.classes), 3))
        pixels = np.zeros(len(photos.classes))
        for pair in photos.select(representatives(photos)).pairs:
            photo, labels = view_of(pair.photo(), pair.labels(), scale)
            np.add.at(sums, labels, photo)
            np.add.at(pixels, labels, 1)
        colours = np.round(sums / np.maximum(pixels, 1)[:, None])
        return cls(tuple(photos.classes), colours.astype(np.uint8))

    def generate(self, label_map: np.ndarray, seed: int = 0, **options: Any) -> np.ndarray:
        """Maps [H, W] rows to uint8 [H, W, 3]."""
        return self.colours[label_map]
