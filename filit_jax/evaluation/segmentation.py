"""mIoU and pixel accuracy, and reading the predictions of an outside segmenter."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from filit_jax.data.classes import rows_by_name
from filit_jax.data.scale import resize_labels
from filit_jax.errors import FilitError
from filit_jax.readers.reading import read_label_maps


class Segmenter(Protocol):
    """Labels pictures with the evaluator's classes."""

    @property
    def protocol(self) -> dict[str, Any]:
        """All that decides its predictions."""

    def segment(self, place: str, name: str, picture: np.ndarray) -> np.ndarray | None:
        """Maps uint8 [H, W, 3], exported as `place/name.png`, to [H, W]; None leaves it out."""


def confusion_counts(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Returns int64 [3, classes]: a confusion matrix's diagonal, row sums and column sums.

    Pixels that are unlabelled in `truth` do not count.
    """
    truth, predicted = truth[truth > 0], predicted[truth > 0]
    parts = truth[truth == predicted], truth, predicted
    return np.stack([np.bincount(part, minlength=classes) for part in parts]).astype(np.int64)


def miou_and_accuracy(counts: np.ndarray, chosen: np.ndarray) -> tuple[float | None, float | None]:
    """Returns mIoU and pixel accuracy, in percent, over the bool `chosen` classes with pixels."""
    hits, true, predicted = counts[:, chosen & (counts[1] > 0)]
    if not len(true):
        return None, None
    return 100 * float(np.mean(hits / (true + predicted - hits))), 100 * hits.sum() / true.sum()


class Predictions:
    """A folder of label maps that another segmenter made of exported pictures, path for path."""

    def __init__(self, folder: str, classes: Sequence[str]) -> None:
        listed = read_label_maps(folder)
        self._folder = folder
        self._maps = {one.name: one for one in listed.maps}
        self._rows = np.maximum(rows_by_name(listed.classes, classes), 0)
        if not self._rows.any():
            raise FilitError(f"{folder}: none of its class names is one of the data's.")
        total = hashlib.sha256()
        for name in sorted(self._maps):
            total.update(name.encode(errors="replace") + self._rows_of(name).tobytes())
        self.protocol = {"network": f"outside: {Path(folder).name}", "sha256": total.hexdigest()}

    def _rows_of(self, name: str) -> np.ndarray:
        return self._rows[self._maps[name].labels()]

    def segment(self, place: str, name: str, picture: np.ndarray) -> np.ndarray:
        """Returns the stored prediction, at the picture's size."""
        if f"{place}/{name}" not in self._maps:
            raise FilitError(f"{self._folder}: there is no prediction {place}/{name}.png.")
        return resize_labels(self._rows_of(f"{place}/{name}"), picture.shape[:2])
