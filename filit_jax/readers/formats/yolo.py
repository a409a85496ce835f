"""YOLO segmentation: a text file for each photo, with a class and a polygon on each line."""

import posixpath
import re
from typing import Any

import numpy as np

from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers import spans
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.formats.exports import Broken, to_listing
from filit_jax.readers.formats.listing import Listing, Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.formats.yolo_settings import NAME_LISTS, Settings
from filit_jax.readers.images import IMAGE_SUFFIXES, Size
from filit_jax.readers.legends import Legend
from filit_jax.readers.notes import Unusable
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import LargestFirst, Record
from filit_jax.readers.tree import File

# A class and at least four more numbers.
_LABEL_LINE = re.compile(rb"\d(?:[ \t]+-?\d*[.,]?\d+(?:[eE][-+]?\d+)?){4}")
_BOX = "it is a box, and has no outline"


def find(request: Request) -> Listing | None:
    """Reads the text files that lie in a folder of labels, or that are named after a photo."""
    tree = request.tree
    stems = {file.stem for file in tree if file.suffix in IMAGE_SUFFIXES}
    files = [
        file
        for file in tree
        if file.suffix == ".txt"
        and file.base.lower() not in NAME_LISTS
        and (file.stem in stems or place_of(file.path.parent.name).role == "label" or _mirror(file))
    ]
    # Without the zero bytes, ASCII text is the same in UTF-8 and UTF-16.
    if not any(_LABEL_LINE.search(file.read().replace(b"\0", b"")) for file in files):
        return None

    settings = Settings(request)
    documents = []
    declared = set()
    broken: Broken = {}
    for file in files:
        legend = settings.legend_for(file)
        document = Document(file, _FORMAT.name, tree, uploads=True)
        try:
            _read(document, legend)
        except FilitError as error:
            broken[file] = error
        else:
            (record,) = document.records
            record.part = settings.part_of(record)
            documents.append(document)
            if legend not in declared:
                document.classes += legend.names
                declared.add(legend)
    boxed = [each for each in documents if any(_BOX in note.predicate for note in each.notes)]
    if boxed and not any(each.records[0].regions for each in documents):
        raise FilitError(
            f"{boxed[0].file}: is a label file of YOLO detection, with boxes and no outlines. "
            "Export polygons, as YOLO segmentation."
        )
    return to_listing(_FORMAT, documents, tree, broken)


def _mirror(file: File) -> str:
    """Returns the folder of photos that goes with a folder of labels, or "" for another folder."""
    folder, count = re.subn(r"(.*(?:^|/))labels(?=/|$)", r"\1images", file.folder, count=1)
    return folder if count else ""


def _read(document: Document, legend: Legend) -> None:
    file = document.file
    # The photo's suffix is not known. Ultralytics turns photos upright, but not every tool does.
    path = posixpath.join(_mirror(file) or file.folder, file.stem)
    record = Record(file, path, None, DrawnOn.UNKNOWN)
    for number, line in enumerate(file.text().splitlines(), 1):
        cells = line.partition("#")[0].strip("\ufeff\x1a").replace(",", ".").split()
        if not cells:
            continue
        with document.element(f"line {number}"):
            value, *coordinates = map(float, cells)
            if len(coordinates) in (4, 5):
                raise Unusable(_BOX)
            if len(coordinates) % 2:
                # A prediction ends in its confidence.
                coordinates.pop()
            if value not in legend.values:
                raise FilitError(
                    f"{file}: line {number} has the class {quoted(cells[0])}, which "
                    f"{legend.source} lacks. Is that the list that was exported with it?"
                )
            record.add(legend.values[int(value)], f"line {number}", coordinates)
    document.records.append(record)


class _Polygons(LargestFirst):
    FORM = "YOLO segmentation"

    def shape(self, geometry: Any, size: Size) -> spans.Spans:
        fractions = np.array(geometry).reshape(-1, 2)
        if (abs(fractions - 0.5) > 1).any():
            raise Unusable("its points are not fractions of the photo, from 0 to 1")
        return spans.polygons([fractions * size], size)


_FORMAT = Format(_Polygons.FORM, _Polygons, _read)
