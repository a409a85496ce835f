"""What the adapters of annotation files share: the document they fill, and their description."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

from filit_jax.data.classes import ClassTable, clean_name
from filit_jax.data.limits import check_size
from filit_jax.readers.images import Size
from filit_jax.readers.legends import unless_blank
from filit_jax.readers.masks import Labels
from filit_jax.readers.notes import WRONG_VALUE, Note, Unusable, leaving_out
from filit_jax.readers.outlines import Record
from filit_jax.readers.tree import File, Tree


@dataclasses.dataclass
class Document:
    """One annotation file, as an adapter has read it.

    Attributes:
      file: the file itself.
      form: its format's name.
      tree: all the files of the data.
      classes: names that it declares. Other names follow these in the order of their regions.
      records: one for each photo.
      uploads: whether its photos may be named as Label Studio renames uploads.
      notes: what was left out or assumed.
    """

    file: File
    form: str
    tree: Tree
    classes: list[str] = dataclasses.field(default_factory=list)
    records: list[Record] = dataclasses.field(default_factory=list)
    uploads: bool = False
    notes: list[Note] = dataclasses.field(default_factory=list)

    def element(self, title: str) -> contextlib.AbstractContextManager[None]:
        """A block that reads one element. If that is unusable, it is left out under `title`."""
        return leaving_out(title, self.form, self.notes)

    def class_name(self, given: Any) -> str:
        """Returns an element's class, or raises `Unusable` if it has none."""
        if given is None or isinstance(given, list | dict) or not str(given).strip():
            raise Unusable("it has no class")
        return unless_blank(clean_name(given, self.file))

    def size(self, width: Any, height: Any) -> Size | None:
        """Returns a stated size within the pixel limit, or None if it is no positive numbers."""
        try:
            size = int(float(width)), int(float(height))
        except WRONG_VALUE:
            return None
        if min(size) < 1:
            return None
        check_size(self.file, *size)
        return size


@dataclasses.dataclass(frozen=True)
class Format:
    """An adapter: the functions that read one annotation format.

    Attributes:
      name: what users call the format.
      labels: makes the label map of a record.
      read: fills a document from a parsed file.
      recognises: tells whether a parsed file is in this format. By default, every file is.
      revise: sees all the documents once their photos are found, and returns any errors.
    """

    name: str
    labels: Callable[[Record, ClassTable], Labels]
    read: Callable[[Document, Any], None]
    recognises: Callable[[Any], bool] = lambda content: True
    revise: Callable[[list[Document]], list[str]] | None = None
