"""What every format's reader is given, and what it gives back."""

import dataclasses
from pathlib import Path

from filit_jax.data.classes import ClassTable
from filit_jax.errors import FilitError
from filit_jax.messages import printable
from filit_jax.readers.legends import Legend
from filit_jax.readers.masks import Decoded, Labels
from filit_jax.readers.tree import Blob, File, Tree


@dataclasses.dataclass(frozen=True)
class Request:
    """The files to read, whether photos are wanted, and a class list that overrides any other."""

    tree: Tree
    photos: bool = True
    legend: Legend | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Item:
    """A label map and, where one was found, its photo.

    Attributes:
      name: the pair's name, which leaves out folders such as `train` and `images`.
      map_name: the map's own relative path, without its suffix.
      part: "train", "val", "test", or "" outside those.
      source: the file that holds the map.
      entry: which of that file's maps it is, if the file holds many.
    """

    name: str
    map_name: str
    part: str
    source: Path
    labels: Labels
    photo: Blob | None
    entry: str = ""

    @property
    def title(self) -> str:
        """What to call the map in messages."""
        source = printable(self.source)
        return f"{source} ({self.entry})" if self.entry else source


@dataclasses.dataclass
class Listing:
    """All that a reader found, with nothing decoded yet.

    Attributes:
      form: the format's name.
      lone_photos: photos without a label map, each after its part.
      errors: faults that stop the use of the pairs, but not of the label maps alone.
      warnings: what was assumed or left out.
    """

    form: str
    table: ClassTable = dataclasses.field(default_factory=ClassTable)
    items: list[Item] = dataclasses.field(default_factory=list)
    lone_photos: list[tuple[str, File]] = dataclasses.field(default_factory=list)
    errors: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """Stands in for a map whose file is broken, so that it fails alone."""

    message: str

    def stamp(self) -> str:
        return self.message

    def decode(self) -> Decoded:
        raise FilitError(self.message)

    def instances(self) -> None:
        raise FilitError(self.message)
