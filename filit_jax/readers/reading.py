"""Reading a data set, or label maps alone, in any format, from a folder or a zip."""

import dataclasses
import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from filit_jax.data.classes import with_prefix
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError, require_type
from filit_jax.files import local_path
from filit_jax.messages import counted, printable, quoted
from filit_jax.readers.checks import Checked, snapped_pixels, unique_names
from filit_jax.readers.formats.detection import list_data
from filit_jax.readers.formats.path_roles import map_name, place_of
from filit_jax.readers.images import IMAGE_SUFFIXES, read_photo
from filit_jax.readers.legends import read_legend
from filit_jax.readers.masks import Labels
from filit_jax.readers.notes import summarise
from filit_jax.readers.survey import Survey
from filit_jax.readers.tree import File, open_tree

logger = logging.getLogger(__name__)

_MAX_WARNINGS = 20


@dataclasses.dataclass(frozen=True)
class LabelMap:
    """One label map, decoded on demand.

    Attributes:
      name: its relative path without the suffix; unique, and safe to join under a folder.
      source: the file that holds it.
      title: what to call it in messages, if that is more than its file.
    """

    name: str
    source: Path
    stored: Labels
    title: str = ""

    def labels(self) -> np.ndarray:
        """Returns int16 [H, W] class indices, or raises FilitError for this one file."""
        decoded = self.stored.decode()
        source = printable(self.source)
        if decoded.white:
            logger.info("%s: 255 is read as %s.", source, quoted(decoded.white))
        if decoded.snapped:
            logger.info("%s: %s", source, snapped_pixels(decoded.snapped))
        _warn(summarise((self.title or source, note) for note in decoded.notes))
        return decoded.labels

    def instances(self) -> np.ndarray | None:
        """Returns int32 [H, W] instance ids, or None if the format has no instances.

        Ids run from 1 without gaps, and 0 is where `labels` is unlabelled. All the pixels of an id
        have one class. The parts of one instance share an id.
        """
        return self.stored.instances()


@dataclasses.dataclass(frozen=True)
class LabelMaps:
    """Label maps with the names of their classes; index 0 is "unlabelled"."""

    classes: tuple[str, ...]
    maps: Sequence[LabelMap]


class Shots(NamedTuple):
    """The pairs to learn from, and a sentence on what the data's other parts hold, or ""."""

    dataset: Dataset
    left_out: str


@dataclasses.dataclass(frozen=True)
class Photo:
    """One photo without labels, decoded on demand. Its `name` is like a `LabelMap`'s."""

    name: str
    file: File

    def pixels(self) -> np.ndarray:
        """Returns uint8 [H, W, 3], upright, or raises FilitError for this one file."""
        return read_photo(self.file)


def read_dataset(path: str | Path, *, part: str = "train", prefix: str | None = None) -> Dataset:
    """Reads and checks photos with their label maps.

    Args:
      path: a folder or a zip in any format of docs/data.md, or one annotation file of one.
      part: "train", "test", or "all" for every part together. Data that is not split is
        returned whole for "train".
      prefix: if given, every class is read as `prefix/name`.

    Raises:
      FilitError: for the first fault that `filit check` would list as an error.
    """
    survey = Survey.of(path)
    return accept(survey.check(survey.choose(part), prefix))


def read_shots(path: str | Path, *, part: str = "train", prefix: str | None = None) -> Shots:
    """Reads like `read_dataset`, for learning, where nothing else will use the other parts.

    The caller shows `left_out`, followed by its own way to ask for the part "all".
    """
    survey = Survey.of(path)
    chosen = survey.choose(part)
    dataset = accept(survey.check(chosen, prefix, to_learn=True))
    return Shots(dataset, survey.left_out(chosen, dataset, prefix))


def read_photos(path: str | Path) -> list[Photo]:
    """Lists the photos in a file, a folder or a zip, without those in folders of label maps."""
    tree = open_tree(local_path(path))
    files = [f for f in tree if f.suffix in IMAGE_SUFFIXES and place_of(f.folder).role != "label"]
    if not files:
        raise FilitError(f"{tree}: holds no photos.")
    names = unique_names([map_name(file.name) for file in files])
    return [Photo(name, file) for name, file in zip(names, files, strict=True)]


def parts_of(path: str | Path) -> tuple[str, ...]:
    """Returns which of "train" and "test" the data has. Test data on its own counts as unsplit."""
    return tuple(part for part in Survey.of(path).parts if part)


def read_label_maps(
    path: str | Path, *, classes: str | Path | None = None, prefix: str | None = None
) -> LabelMaps:
    """Lists the label maps in a file, a folder or a zip. Photos are not needed.

    Args:
      path: label maps in any format, or a whole data set.
      classes: the class list for the pixel values; by default, the one that lies with the maps.
      prefix: if given, every class is read as `prefix/name`.
    """
    legend = None
    if classes:
        listed = local_path(classes)
        legend = read_legend(File(listed.parent, listed.name))
    listing = list_data(local_path(path), photos=False, legend=legend)
    _warn(listing.warnings)
    names = unique_names([item.map_name for item in listing.items])
    maps = [
        LabelMap(name, item.source, item.labels, item.title)
        for name, item in zip(names, listing.items, strict=True)
    ]
    return LabelMaps(with_prefix(listing.table.names, prefix), maps)


def accept(checked: Checked) -> Dataset:
    """Returns the pairs and logs the warnings, or raises the first error."""
    if checked.errors:
        others = len(checked.errors) - 1
        more = f"\n`filit check` lists this and {counted(others, 'other error')}." if others else ""
        raise FilitError(checked.errors[0] + more)
    _warn(checked.warnings)
    return checked.dataset


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings[:_MAX_WARNINGS]:
        logger.warning("%s", warning)
    if len(warnings) > _MAX_WARNINGS:
        rest = counted(len(warnings) - _MAX_WARNINGS, "more warning")
        logger.warning("`filit check --json` lists %s.", rest)


def as_dataset(data: Dataset | str | Path, part: str = "train") -> Dataset:
    """Returns `data`, which it reads if it is a path."""
    if isinstance(data, str | PathLike):
        return read_dataset(data, part=part)
    require_type(data, Dataset, "read_dataset")
    return data
