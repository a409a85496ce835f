"""Reading a data set, or label maps alone, from a folder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy import sparse

from filit_jax.data.classes import UNLABELLED, class_key, with_prefix
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError


@dataclasses.dataclass(frozen=True, eq=False)
class LabelMap:
    """One label map, decoded on demand."""

    name: str
    source: Path
    table: np.ndarray

    def labels(self) -> np.ndarray:
        """Returns integer [H, W] class indices."""
        try:
            values = np.asarray(Image.open(self.source))
        except OSError as error:
            raise FilitError(f"{self.source}: cannot be read as an image.") from error
        labels = self.table[values]
        if labels.min() < 0:
            raise FilitError(f"{self.source}: {values[labels < 0][0]} is not in the class list.")
        return labels


@dataclasses.dataclass(frozen=True, eq=False)
class _FilePair(LabelMap):
    photo_file: Path

    def photo(self) -> np.ndarray:
        return np.asarray(ImageOps.exif_transpose(Image.open(self.photo_file)).convert("RGB"))


@dataclasses.dataclass(frozen=True)
class LabelMaps:
    """Label maps with the names of their classes."""

    classes: tuple[str, ...]
    maps: Sequence[LabelMap]


def _class_list(path: Path, file: Path | None = None) -> tuple[list[str], np.ndarray]:
    near = (folder / "classes.txt" for folder in (path, *path.resolve().parents[:3]))
    file = file or next((each for each in near if each.is_file()), None)
    if file is None:
        raise FilitError(f"{path}: no classes.txt says what the pixel values mean.")
    names, table = [UNLABELLED], np.full(65536, -1, np.int16)
    for line in filter(str.strip, file.read_text("utf-8-sig").splitlines()):
        value, name = line.split(maxsplit=1)
        table[int(value)] = 0 if class_key(name) == UNLABELLED else len(names)
        if table[int(value)]:
            names.append(name.strip())
    return names, table


def parts_of(path: str | Path) -> tuple[str, ...]:
    """Returns which of "train" and "test" the data has."""
    return tuple(part for part in ("train", "test") if (Path(path) / part).is_dir())


def read_dataset(path: str | Path, *, part: str = "train", prefix: str | None = None) -> Dataset:
    """Reads photos and label maps."""
    root = Path(path) / part if parts_of(path) else Path(path)
    names, table = _class_list(root)
    photos = {file.stem: file for file in (root / "images").iterdir()}
    pairs = tuple(
        _FilePair(file.stem, file, table, photos[file.stem])
        for file in sorted((root / "labels").glob("*.png"))
    )
    counts = [np.bincount(pair.labels().ravel(), minlength=len(names)) for pair in pairs]
    return Dataset(with_prefix(names, prefix), pairs, sparse.csr_array(np.array(counts)))


def read_label_maps(
    path: str | Path, *, classes: Path | None = None, prefix: str | None = None
) -> LabelMaps:
    """Reads a file or a folder of label maps."""
    path = Path(path)
    names, table = _class_list(path, classes)
    root, files = (path.parent, [path]) if path.is_file() else (path, sorted(path.rglob("*.png")))
    maps = [LabelMap(f.relative_to(root).with_suffix("").as_posix(), f, table) for f in files]
    return LabelMaps(with_prefix(names, prefix), maps)
