"""Reading a data set, or label maps alone, in any format, from a folder or a zip."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from filit_jax.data.classes import with_prefix
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.messages import counted, printable, quoted
from filit_jax.readers.checks import Checked, unique_names
from filit_jax.readers.formats.detection import list_data
from filit_jax.readers.legends import read_legend
from filit_jax.readers.masks import Labels
from filit_jax.readers.survey import Survey
from filit_jax.readers.tree import File

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class LabelMap:
    """One label map, decoded on demand.

    Attributes:
      name: its relative path without the suffix; unique, and safe to join under a folder.
      source: the file that holds it.
    """

    name: str
    source: Path
    stored: Labels

    def labels(self) -> np.ndarray:
        """Returns int16 [H, W] class indices, or raises FilitError for this one file."""
        decoded = self.stored.decode()
        if decoded.white:
            logger.info("%s: 255 is read as %s.", printable(self.source), quoted(decoded.white))
        return decoded.labels


@dataclasses.dataclass(frozen=True)
class LabelMaps:
    """Label maps with the names of their classes; index 0 is "unlabelled"."""

    classes: tuple[str, ...]
    maps: Sequence[LabelMap]


def read_dataset(path: str | Path, *, part: str = "train", prefix: str | None = None) -> Dataset:
    """Reads and checks photos with their label maps.

    Args:
      path: a folder or a zip in any format of docs/data.md, or one JSON export beside its photos.
      part: "train" or "test". Data that is not split is returned whole for "train".
      prefix: if given, every class is read as `prefix/name`.

    Raises:
      FilitError: for the first fault that `filit check` would list as an error.
    """
    survey = Survey.of(path)
    return accept(survey.check(survey.choose(part), prefix))


def parts_of(path: str | Path) -> tuple[str, ...]:
    """Returns which of "train" and "test" the data has. Test data on its own counts as unsplit."""
    return tuple(part for part in Survey.of(path).parts if part)


def read_label_maps(
    path: str | Path, *, classes: Path | None = None, prefix: str | None = None
) -> LabelMaps:
    """Lists the label maps in a file, a folder or a zip. Photos are not needed.

    Args:
      path: label maps in any format, or a whole data set.
      classes: the class list for the pixel values; by default, the one that lies with the maps.
      prefix: if given, every class is read as `prefix/name`.
    """
    legend = read_legend(File(Path(classes).parent, Path(classes).name)) if classes else None
    listing = list_data(Path(path).expanduser(), photos=False, legend=legend)
    for warning in listing.warnings:
        logger.warning("%s", warning)
    names = unique_names([item.map_name for item in listing.items])
    maps = [
        LabelMap(name, item.source, item.labels)
        for name, item in zip(names, listing.items, strict=True)
    ]
    return LabelMaps(with_prefix(listing.table.names, prefix), maps)


def accept(checked: Checked) -> Dataset:
    """Returns the pairs and logs the warnings, or raises the first error."""
    if checked.errors:
        others = len(checked.errors) - 1
        more = f"\n`filit check` lists this and {counted(others, 'other error')}." if others else ""
        raise FilitError(checked.errors[0] + more)
    for warning in checked.warnings:
        logger.warning("%s", warning)
    return checked.dataset
