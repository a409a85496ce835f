"""A label map made of the regions that someone outlined on a photo, in any annotation format."""

import abc
import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from filit_jax.data.classes import ClassTable
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers import shapes, spans
from filit_jax.readers.images import Header, Size, read_header
from filit_jax.readers.masks import Decoded, number_instances, runs
from filit_jax.readers.notes import WRONG_VALUE, Note, leaving_out
from filit_jax.readers.orientation import DrawnOn, Siblings, align, header_if_readable
from filit_jax.readers.tree import Blob, File


class Region(NamedTuple):
    """One outline or mask.

    Attributes:
      name: its class.
      title: what to call it in messages, such as "shape 3".
      group: regions of one class that share a group are one instance. "" is no group.
      layer: a higher one covers a lower one. Within a layer, a later region covers an earlier one.
      geometry: the format's own description as JSON, which takes less memory than lists do.
    """

    name: str
    title: str
    group: str
    layer: float
    geometry: str


@dataclasses.dataclass(slots=True)
class Record:
    """What an annotation file says of one photo.

    Attributes:
      file: the annotation file.
      path: the photo's path, as the file gives it.
      size: the width and height that the file states, if it does.
      drawn_on: what the coordinates refer to.
      title: tells it from the file's other records; empty if the file is this photo's alone.
      part: its part, where the file says so and its folders may not.
      regions: in the file's order.
      map_file: an image that holds the regions' pixels.
      photo: set here if the file embeds it, or else once it is found.
      siblings: as in `align`.
    """

    file: File
    path: str
    size: Size | None
    drawn_on: DrawnOn
    title: str = ""
    part: str = ""
    regions: list[Region] = dataclasses.field(default_factory=list)
    map_file: File | None = None
    photo: Blob | None = None
    siblings: Siblings | None = None

    def __str__(self) -> str:
        return f"{self.file} ({self.title})" if self.title else str(self.file)

    def add(
        self, name: str, title: str, geometry: Any, group: object = None, layer: float = 0
    ) -> None:
        """Adds a `Region`."""
        instance = "" if group is None else str(group)
        self.regions.append(Region(name, title, instance, layer, json.dumps(geometry)))

    def stamp(self) -> str:
        """Returns a text that changes whenever the record does."""
        siblings = self.siblings.stamp if self.siblings else ""
        content = ascii((self.size, self.drawn_on.name, siblings, self.regions))
        return hashlib.sha256(content.encode()).hexdigest()


@dataclasses.dataclass(frozen=True)
class Outlines(abc.ABC):
    """A record as a label map. A format's subclass says how to read one region's geometry."""

    FORM: ClassVar[str]

    record: Record
    table: ClassTable

    @abc.abstractmethod
    def shape(self, geometry: Any, size: Size) -> Any:
        """Returns what `rasterise` paints, or raises `Unusable` to leave the region out."""

    def rasterise(self, parsed: Sequence[Any], size: Size) -> np.ndarray:
        """Returns integer [H, W]: the last shape that covers each pixel, counted from 1, or 0."""
        return shapes.rasterise(parsed, size)

    def depth(self, region: Region, shape: Any) -> tuple[float, ...]:
        """Sorts the shapes from the bottom up."""
        return (region.layer,)

    def frame(self, photo: Header | None) -> Size:
        """Returns the width and height of the space that the coordinates are in."""
        record = self.record
        if record.size:
            return record.size
        if record.photo is None:
            raise FilitError(
                f"{record}: states no size, so its photo is needed. Give a folder that holds both."
            )
        photo = photo or read_header(record.photo)
        return photo.stored if record.drawn_on is DrawnOn.STORED else photo.upright

    def stamp(self) -> str:
        return f"{self.FORM} {self.record.stamp()}"

    def decode(self) -> Decoded:
        numbers, regions, notes = self._paint()
        values, lengths = runs(numbers)
        labels = np.repeat(self._rows(regions)[values], lengths).reshape(numbers.shape)
        return Decoded(labels, notes=tuple(notes))

    def instances(self) -> np.ndarray:
        numbers, regions, _ = self._paint()
        first: dict[object, int] = {}
        ids = [0]
        for number, region in enumerate(regions, 1):
            ids.append(first.setdefault(region.group, number) if region.group else number)
        return number_instances(np.array(ids, np.int32)[numbers], self._rows(regions)[numbers])

    def _rows(self, regions: Sequence[Region]) -> np.ndarray:
        """Returns the class index for each number that `rasterise` paints."""
        return np.array([0, *(self.table[region.name] for region in regions)], np.int16)

    def _paint(self) -> tuple[np.ndarray, list[Region], list[Note]]:
        """Returns each pixel's region on the upright photo, counted from 1, and those regions."""
        record = self.record
        photo = header_if_readable(record.photo)
        size = self.frame(photo)
        notes: list[Note] = []
        usable = []
        try:
            for region in record.regions:
                with leaving_out(_subject(region), self.FORM, notes):
                    usable.append((region, self.shape(json.loads(region.geometry), size)))
            usable.sort(key=lambda each: self.depth(*each))
            regions = [region for region, _ in usable]
            parsed = [shape for _, shape in usable]
            numbers = self.rasterise(parsed, size)
            notes += self._vanished(numbers, regions, parsed)
        except FilitError as error:
            raise FilitError(f"{record}: {error}") from error
        except WRONG_VALUE as error:
            raise FilitError(f"{record}: a mask is damaged: {quoted(error)}.") from error
        numbers, doubts = align(
            numbers,
            photo,
            record.drawn_on,
            size_is_stated=record.size is not None,
            siblings=record.siblings,
        )
        return numbers, regions, notes + doubts

    def _vanished(
        self, numbers: np.ndarray, regions: list[Region], parsed: list[Any]
    ) -> list[Note]:
        """Names the regions that have no pixel left, unless their own class covers them."""
        rows = self._rows(regions)
        hidden = np.setdiff1d(np.flatnonzero(rows), runs(numbers)[0])
        if not len(hidden):
            return []
        height, width = numbers.shape
        alone = self.rasterise([parsed[number - 1] for number in hidden], (width, height))
        # The last pixels of both maps' runs show every pairing of a hidden and a visible shape.
        pixels = np.concatenate([np.cumsum(runs(each)[1]) - 1 for each in (alone, numbers)])
        pixels = pixels[alone.ravel()[pixels] > 0]
        below = hidden[alone.ravel()[pixels] - 1]
        above = numbers.ravel()[pixels]
        covered = set(below.tolist())
        harmless = set(below[rows[below] == rows[above]].tolist())
        return [
            Note(
                _subject(regions[number - 1]),
                "is wholly covered by other shapes, so it has no pixels."
                if number in covered
                else "has no pixels that show on the photo.",
            )
            for number in hidden.tolist()
            if number not in harmless
        ]


class SpanOutlines(Outlines):
    """Outlines whose shapes are `Spans`."""

    def rasterise(self, parsed: Sequence[Any], size: Size) -> np.ndarray:
        return spans.rasterise(parsed, size)

    def corners(self, geometry: Any) -> Any:
        """Returns a region's points, for a format whose stated size may not be the true one."""
        return []

    def frame(self, photo: Header | None) -> Size:
        """Swaps the width and the height of a turned photo if the points fit only that way."""
        size = super().frame(photo)
        if photo is None or photo.stored == photo.upright:
            return size
        reach = np.zeros(2)
        for region in self.record.regions:
            with leaving_out(region.title, self.FORM, []):
                points = shapes.checked_points(self.corners(json.loads(region.geometry)), size)
                reach = np.maximum(reach, points.max(axis=0, initial=0))
        # Outlines often stray a little over the edge.
        limit = 1.02 * np.array(size)
        return size[::-1] if (reach > limit).any() and (reach <= limit[::-1]).all() else size


class LargestFirst(SpanOutlines):
    """Outlines of a format that gives overlaps no order.

    Smaller regions are painted over larger ones, so that a person does not hide their necktie.
    """

    def depth(self, region: Region, shape: Any) -> tuple[float, ...]:
        return -shape.area, self.table[region.name]


def _subject(region: Region) -> str:
    return f"{region.title} ({quoted(region.name)})"
