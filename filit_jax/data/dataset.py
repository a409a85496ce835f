"""The one form that every kind of data takes once it is read."""

import dataclasses
import zlib
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from scipy import sparse

from filit_jax.data.classes import ClassTable, clean_name, mirror_pairs, rows_by_name
from filit_jax.errors import FilitError, require_type
from filit_jax.messages import quoted


class Pair(Protocol):
    """A photo and its label map, decoded on demand. It must pickle, for worker processes."""

    @property
    def name(self) -> str:
        """The relative path without its suffix, with forward slashes."""

    @property
    def checksum(self) -> int:
        """Changes when the photo or the labels do, and not when the files are copied."""

    def photo(self) -> np.ndarray:
        """Returns uint8 [H, W, 3], upright."""

    def labels(self) -> np.ndarray:
        """Returns integer [h, w] class indices, with the photo's aspect ratio."""


@dataclasses.dataclass(frozen=True, eq=False)
class _MemoryPair:
    name: str
    pixels: np.ndarray
    indices: np.ndarray

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.indices.tobytes(), zlib.crc32(self.pixels.tobytes()))

    def photo(self) -> np.ndarray:
        return self.pixels

    def labels(self) -> np.ndarray:
        return self.indices


@dataclasses.dataclass(frozen=True, eq=False)
class _RelabelledPair:
    pair: Pair
    table: np.ndarray

    @property
    def name(self) -> str:
        return self.pair.name

    @property
    def checksum(self) -> int:
        return self.pair.checksum

    def photo(self) -> np.ndarray:
        return self.pair.photo()

    def labels(self) -> np.ndarray:
        return self.table[self.pair.labels()]


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Pairs with the names of their classes.

    Attributes:
      classes: names by index; index 0 is "unlabelled".
      pairs: the photos and label maps.
      pixels: sparse int64 [pairs, classes], counted at the label maps' own size.
      mirrors: pairs of class names that trade places when a photo is flipped.
    """

    classes: tuple[str, ...]
    pairs: tuple[Pair, ...]
    pixels: sparse.csr_array
    mirrors: tuple[tuple[str, str], ...] = ()

    def __len__(self) -> int:
        return len(self.pairs)

    @classmethod
    def from_arrays(
        cls, classes: Sequence[str], photos: Sequence[np.ndarray], labels: Sequence[np.ndarray]
    ) -> "Dataset":
        """Wraps uint8 [H, W, 3] photos and integer [h, w] indices into `classes`.

        The result has "unlabelled" first, wherever `classes` has it and even if it lacks it.
        """
        if len(photos) != len(labels):
            raise FilitError(f"There are {len(photos)} photos but {len(labels)} label maps.")
        if not len(photos):
            raise FilitError("There are no photos.")
        table = ClassTable()
        rows = np.array([table.add(clean_name(n, "classes"), "classes") for n in classes], np.int16)
        if len(set(rows.tolist())) < len(rows):
            twice = table.names[np.bincount(rows).argmax()]
            raise FilitError(f"classes: {quoted(twice)} is listed twice.")
        pairs = []
        for i, (photo, indices) in enumerate(zip(photos, labels, strict=True)):
            photo, indices = np.asarray(photo), np.asarray(indices)
            _check_arrays(i, photo, indices, len(classes))
            pairs.append(_MemoryPair(f"{i:05d}", photo, rows[indices]))
        counts = [np.bincount(pair.indices.ravel(), minlength=len(table.names)) for pair in pairs]
        names = tuple(table.names)
        return cls(names, tuple(pairs), sparse.csr_array(np.array(counts)), mirror_pairs(names))

    def select(self, indices: Iterable[int]) -> "Dataset":
        """Keeps the pairs at `indices`, in that order."""
        kept = list(indices)
        pairs = tuple(self.pairs[i] for i in kept)
        return dataclasses.replace(self, pairs=pairs, pixels=self.pixels[kept])

    def renamed(self, names: Sequence[str]) -> "Dataset":
        """Gives the classes other names, index by index."""
        new = dict(zip(self.classes, names, strict=True))
        mirrors = tuple((new[left], new[right]) for left, right in self.mirrors)
        return dataclasses.replace(self, classes=tuple(names), mirrors=mirrors)

    def in_rows_of(self, classes: Sequence[str]) -> "Dataset":
        """Renumbers the labels by name into `classes`. What that list lacks becomes unlabelled."""
        table = np.maximum(rows_by_name(self.classes, classes), 0)
        merge = sparse.csr_array(
            (np.ones(len(table), np.int64), (np.arange(len(table)), table)),
            shape=(len(table), len(classes)),
        )
        new = {old: classes[row] for old, row in zip(self.classes, table, strict=True)}
        return Dataset(
            tuple(classes),
            tuple(_RelabelledPair(pair, table) for pair in self.pairs),
            self.pixels @ merge,
            tuple((new[left], new[right]) for left, right in self.mirrors),
        )


def require_dataset(dataset: object) -> None:
    """Refuses anything else, such as a path, where the API takes a data set."""
    require_type(dataset, Dataset, "read_dataset")


def joined(parts: Sequence[Dataset], classes: Sequence[str]) -> Dataset:
    """Returns all the parts' pairs, in the rows of `classes`."""
    parts = [part.in_rows_of(classes) for part in parts]
    return Dataset(
        tuple(classes),
        tuple(pair for part in parts for pair in part.pairs),
        sparse.vstack([part.pixels for part in parts], format="csr"),
        tuple(dict.fromkeys(names for part in parts for names in part.mirrors)),
    )


def same_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    """Tells whether one (height, width) is the other scaled, give or take rounding."""
    one, other = first[0] * second[1], first[1] * second[0]
    return abs(one - other) <= min(max(*first, *second), 0.05 * max(one, other))


def _check_arrays(i: int, photo: np.ndarray, labels: np.ndarray, class_count: int) -> None:
    if photo.dtype != np.uint8 or photo.shape[2:] != (3,) or not photo.size:
        raise FilitError(f"Photo {i} is {photo.dtype} {photo.shape}, not uint8 [H, W, 3].")
    if labels.dtype.kind not in "iu" or labels.ndim != 2 or not labels.size:
        raise FilitError(f"Label map {i} is {labels.dtype} {labels.shape}, not integer [H, W].")
    if not same_shape(labels.shape, photo.shape[:2]):
        raise FilitError(
            f"Label map {i} is {labels.shape} and its photo {photo.shape[:2]}, "
            "a different aspect ratio."
        )
    for value in (labels.min(), labels.max()):
        if not 0 <= value < class_count:
            raise FilitError(f"Label map {i} holds {value}, but there are {class_count} classes.")
