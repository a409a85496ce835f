"""The one form that every kind of data takes once it is read."""

import dataclasses
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from PIL import Image
from scipy import sparse

from filit_jax.data.classes import ClassTable, clean_name, mirror_pairs, rows_by_name
from filit_jax.errors import FilitError
from filit_jax.messages import quoted


class Pair(Protocol):
    """A photo and its label map, decoded on demand. It must pickle, for worker processes."""

    @property
    def name(self) -> str:
        """The relative path without its suffix, with forward slashes."""

    @property
    def checksum(self) -> int:
        """Changes when the photo or the labels do, and not when the files are copied."""

    def photo(self, least_side: int = 0) -> np.ndarray:
        """Returns uint8 [H, W, 3], upright.

        With a `least_side`, it may be shrunk as far as that, if it then decodes faster.
        """

    def labels(self) -> np.ndarray:
        """Returns integer [h, w] class indices, with the photo's aspect ratio."""


class Source(Protocol):
    """Anything with a length that can be indexed, such as a list or a grain source."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


@dataclasses.dataclass(frozen=True, eq=False)
class _SourcePair:
    source: Source
    index: int
    keys: tuple[str, str]
    rows: np.ndarray
    checksum: int = 0

    @property
    def name(self) -> str:
        return f"{self.index:05d}"

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        item = self.source[self.index]
        try:
            photo, labels = [item[key] for key in self.keys] if isinstance(item, Mapping) else item
        except (KeyError, TypeError, ValueError):
            raise FilitError(
                f"Item {self.index} is neither a pair nor a dict with the keys {self.keys}."
            ) from None
        if isinstance(photo, Image.Image):
            photo = photo.convert("RGB")
        return np.asarray(photo), np.asarray(labels)

    def photo(self, least_side: int = 0) -> np.ndarray:
        return self.arrays()[0]

    def labels(self) -> np.ndarray:
        return self.rows[self.arrays()[1]]


@dataclasses.dataclass(frozen=True, eq=False)
class DerivedPair:
    """Another pair under this `name`, with any `table` applied to its labels."""

    name: str
    pair: Pair
    table: np.ndarray | None = None

    @property
    def checksum(self) -> int:
        return self.pair.checksum

    def photo(self, least_side: int = 0) -> np.ndarray:
        return self.pair.photo(least_side)

    def labels(self) -> np.ndarray:
        labels = self.pair.labels()
        return labels if self.table is None else self.table[labels]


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
        cls, classes: Sequence[str], photos: Sequence[np.ndarray], label_maps: Sequence[np.ndarray]
    ) -> "Dataset":
        """Wraps uint8 [H, W, 3] photos and integer [h, w] indices into `classes`.

        The result has "unlabelled" first, wherever `classes` has it and even if it lacks it.
        """
        if len(photos) != len(label_maps):
            raise FilitError(f"There are {len(photos)} photos but {len(label_maps)} label maps.")
        return cls.from_source(classes, list(zip(photos, label_maps, strict=True)))

    @classmethod
    def from_source(
        cls, classes: Sequence[str], source: Source, photo: str = "image", labels: str = "label"
    ) -> "Dataset":
        """Wraps a Hugging Face data set, a grain source or any other indexable source of pairs.

        An item is (photo, label map), or a dict with the keys `photo` and `labels`. Each is an
        array, as for `from_arrays`, or a Pillow image. Every item is read once here, to count its
        pixels, and again whenever it is needed.
        """
        if not len(source):
            raise FilitError("There are no photos.")
        table = ClassTable()
        rows = np.array([table.add(clean_name(n, "classes"), "classes") for n in classes], np.int16)
        if len(set(rows.tolist())) < len(rows):
            twice = table.names[np.bincount(rows).argmax()]
            raise FilitError(f"classes: {quoted(twice)} is listed twice.")
        pairs = []
        counts = []
        for index in range(len(source)):
            pair = _SourcePair(source, index, (photo, labels), rows)
            pixels, indices = pair.arrays()
            _check_arrays(index, pixels, indices, len(classes))
            indices = rows[indices]
            checksum = zlib.crc32(indices.tobytes(), zlib.crc32(pixels.tobytes()))
            pairs.append(dataclasses.replace(pair, checksum=checksum))
            count = np.bincount(indices.ravel(), minlength=len(table.names))
            counts.append(sparse.csr_array(count[None]))
        names = tuple(table.names)
        return cls(names, tuple(pairs), sparse.vstack(counts, format="csr"), mirror_pairs(names))

    def shown_but_not_in(self, classes: Sequence[str]) -> list[str]:
        """Returns the names that have pixels here and that `classes` lacks."""
        lacking = (rows_by_name(self.classes, classes) < 0) & (self.pixels.sum(axis=0) > 0)
        return [self.classes[row] for row in np.flatnonzero(lacking)]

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
            tuple(DerivedPair(pair.name, pair, table) for pair in self.pairs),
            self.pixels @ merge,
            tuple((new[left], new[right]) for left, right in self.mirrors),
        )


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
