"""Scores a model's pictures of real label maps: 0 is a photo, and 1 no better than flat paint.

    python -m filit_jax.tools.quality MODEL DATA [--size N] [--prefix P] [--bands CLASS...]

The score is the KID between pictures and photos, on a pretrained network's features, over the same
KID for label maps painted in each class's mean colour. Put that network in no loss, and do not
choose settings on a test part. It needs the `quality` extra.
"""

import argparse
from collections.abc import Sequence

import numpy as np

import filit_jax
from filit_jax.data.classes import with_prefix
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.evaluation.distances import paired_kid
from filit_jax.model.model import Model

Window = tuple[slice, slice]
_NETWORK_SIZE = 224
_GREY = 128


def window_around(mask: np.ndarray) -> Window:
    """Returns a square, a quarter larger than the box around bool [H, W], moved to fit inside."""
    points = np.argwhere(mask)
    low, high = points.min(0), points.max(0) + 1
    side = min(int(1.25 * (high - low).max()), *mask.shape)
    top, left = np.clip((low + high - side) // 2, 0, np.subtract(mask.shape, side))
    return np.s_[top : top + side, left : left + side]


def over_bands(labels: np.ndarray, rows: Sequence[int]) -> np.ndarray:
    """Fills the unlabelled pixels of [H, W] with equal bands of the classes `rows`, top first."""
    bands = np.asarray(rows)[np.arange(len(labels)) * len(rows) // len(labels)]
    return np.where(labels > 0, labels, bands[:, None])


class Scorer:
    """Holds the features of some data's photos, whole or cut around the classes in `around`.

    With `bands`, unlabelled pixels are drawn as bands of those classes, and then scored as grey.
    """

    def __init__(
        self,
        data: Dataset,
        network: str,
        size: int,
        around: Sequence[str] = (),
        bands: Sequence[str] = (),
    ) -> None:
        import transformers

        self._data, self._size, self._bands = data, size, bands
        self._network = transformers.AutoModel.from_pretrained(network).eval()
        self._windows: list[tuple[int, Window]] = []
        photos, maps = [], [pair.labels() for pair in data.pairs]
        for index, (pair, labels) in enumerate(zip(data.pairs, maps, strict=True)):
            photos.append(resize_photo(pair.photo(), labels.shape))
            masks = [labels == data.classes.index(name) for name in around]
            windows = [window_around(m) for m in masks if m.any()] if around else [np.s_[:, :]]
            self._windows += [(index, window) for window in windows]
        rows = np.stack([resize_labels(maps[i][w], (size, size)) for i, w in self._windows])
        self._hidden = (rows == 0) & bool(bands)
        real = self._cut(photos)
        flat = np.zeros_like(real)
        for row in np.unique(rows):
            flat[rows == row] = real[rows == row].mean(0)
        self._real = self._features(real)
        self._ceiling = paired_kid(self._real, self._features(flat))

    def _cut(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        cut = np.stack([resize_photo(pictures[i][w], (self._size,) * 2) for i, w in self._windows])
        cut[self._hidden] = _GREY
        return cut

    def _features(self, pictures: np.ndarray) -> np.ndarray:
        import torch

        found = []
        for start in range(0, len(pictures), 8):
            batch = pictures[start : start + 8]
            large = np.stack([resize_photo(picture, (_NETWORK_SIZE,) * 2) for picture in batch])
            scaled = (large / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
            with torch.no_grad():
                output = self._network(torch.tensor(scaled).float().permute(0, 3, 1, 2))
            found.append(output.pooler_output.flatten(1).double().numpy())
        return np.concatenate(found)

    def generate(self, model: Model) -> list[np.ndarray]:
        """Draws every map with noise of its own. Classes that `model` lacks are unlabelled."""
        pairs = self._data.in_rows_of(model.classes).pairs
        # `rows_of` drops repeats, and a class may fill several bands.
        rows = [model.rows_of([name])[0] for name in self._bands] or [0]
        return [model.generate(over_bands(pair.labels(), rows), name=pair.name) for pair in pairs]

    def score(self, pictures: Sequence[np.ndarray]) -> float:
        """Scores what `generate` returned."""
        return paired_kid(self._real, self._features(self._cut(pictures))) / self._ceiling


def main() -> None:
    """Prints the score on the data's test part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--size", type=int, help="to compare at; the model's, or at most 224")
    parser.add_argument("--prefix", help="as for `filit learn`")
    parser.add_argument("--bands", nargs="+", default=(), help="classes to draw behind outlines")
    parser.add_argument("--network", default="facebook/dinov2-small")
    options = parser.parse_args()
    model = filit_jax.load(options.model)
    data = filit_jax.read_dataset(options.data, part="test")
    data = data.renamed(with_prefix(data.classes, options.prefix))
    size = options.size or min(model.scale.size, _NETWORK_SIZE)
    scorer = Scorer(data, options.network, size, bands=options.bands)
    print(f"{scorer.score(scorer.generate(model)):.3f} on {len(data)} photos, at {size} pixels")


if __name__ == "__main__":
    main()
