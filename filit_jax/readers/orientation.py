"""Lining labels up with a photo that its EXIF tag turns.

Photos are always used upright. Some tools show them that way and others show the stored pixels,
so labels drawn in the latter must turn with the photo.
"""

import dataclasses
import enum
import functools
import hashlib

import numpy as np
from PIL import Image

from filit_jax.data.dataset import same_shape
from filit_jax.errors import FilitError
from filit_jax.readers.images import Header, Size, read_header, turned
from filit_jax.readers.notes import Note
from filit_jax.readers.tree import Blob

_LOOK = "See that they line up, with `filit check --out sheet.png`."
_TURNED = Note(
    "its labels",
    f"turn with the photo's EXIF tag, as the file's sizes or points fit unturned photos. {_LOOK}",
)
_NOT_TURNED = Note(
    "its labels", f"are taken to be drawn on the photo as its EXIF tag turns it. {_LOOK}"
)


class DrawnOn(enum.Enum):
    """What a tool's coordinates refer to."""

    UPRIGHT = enum.auto()
    STORED = enum.auto()
    # The upright photo, scaled to the width and height of the stored one.
    SQUEEZED = enum.auto()
    UNKNOWN = enum.auto()


@dataclasses.dataclass(frozen=True)
class Siblings:
    """Photos from one annotation file, with the sizes that it states for them."""

    sizes: tuple[tuple[Blob, Size], ...]

    @functools.cached_property
    def stamp(self) -> str:
        """A text that changes whenever the stated sizes do."""
        return hashlib.sha256(ascii([size for _, size in self.sizes]).encode()).hexdigest()

    @functools.cached_property
    def drawn_on(self) -> DrawnOn:
        """What the first photo whose size can tell says of the whole file."""
        verdicts = (_by_size(size, header_if_readable(photo)) for photo, size in self.sizes)
        return next((each for each in verdicts if each is not DrawnOn.UNKNOWN), DrawnOn.UNKNOWN)


def header_if_readable(photo: Blob | None) -> Header | None:
    """Returns None for a damaged photo, which the checks report and label maps do not need."""
    try:
        return read_header(photo) if photo else None
    except FilitError:
        return None


def align(
    drawn: np.ndarray,
    photo: Header | None,
    drawn_on: DrawnOn,
    *,
    size_is_stated: bool = True,
    siblings: Siblings | None = None,
) -> tuple[np.ndarray, list[Note]]:
    """Returns an integer [H, W] map as it lies on the upright photo, and any doubt about that.

    Args:
      drawn: the map in the tool's own coordinates.
      photo: the header of its photo, if there is one.
      drawn_on: what the tool is known to do. A stated size that shows otherwise overrules it.
      size_is_stated: whether the map's size comes from the tool, and not from the photo.
      siblings: consulted where neither the tool nor the size decides.
    """
    if photo is None or photo.orientation == 1:
        return drawn, []
    height, width = drawn.shape
    evidence = _by_size((width, height), photo)
    if evidence is DrawnOn.UPRIGHT and not size_is_stated:
        evidence = DrawnOn.UNKNOWN
    if evidence is DrawnOn.UNKNOWN and drawn_on is DrawnOn.UNKNOWN and siblings:
        evidence = siblings.drawn_on

    image = Image.fromarray(drawn.astype(np.int32))
    match evidence, drawn_on:
        case DrawnOn.STORED, DrawnOn.SQUEEZED:
            return np.asarray(image.resize((height, width), Image.Resampling.NEAREST)), []
        case DrawnOn.STORED | DrawnOn.UNKNOWN, DrawnOn.STORED:
            return np.asarray(turned(image, photo.orientation)), []
        case DrawnOn.STORED, _:
            return np.asarray(turned(image, photo.orientation)), [_TURNED]
        case DrawnOn.UNKNOWN, DrawnOn.UNKNOWN:
            return drawn, [_NOT_TURNED]
    return drawn, []


def _by_size(size: Size, photo: Header | None) -> DrawnOn:
    """A size tells the two apart only if the photo is oblong and is turned by a quarter."""
    if photo is None or same_shape(size, photo.stored) == same_shape(size, photo.upright):
        return DrawnOn.UNKNOWN
    return DrawnOn.STORED if same_shape(size, photo.stored) else DrawnOn.UPRIGHT
