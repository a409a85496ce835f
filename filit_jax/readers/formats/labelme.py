"""LabelMe: one JSON file of shapes for each photo."""

import base64
import dataclasses
import math
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from filit_jax.data.classes import UNLABELLED, ClassTable, class_key, clean_name
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers.formats.documents import (
    Photos,
    checked_points,
    fields_of,
    read_json,
    size_of,
)
from filit_jax.readers.formats.listing import Item, Listing
from filit_jax.readers.formats.path_roles import map_name, pair_name, place_of
from filit_jax.readers.images import probe_photo
from filit_jax.readers.legends import LABELME_BLANKS
from filit_jax.readers.masks import Decoded, read_binary
from filit_jax.readers.tree import Blob, File

FORM = "LabelMe JSON"
# As LabelMe's own converter draws them.
_LINE_WIDTH = 10
_POINT_RADIUS = 5


def recognises(document: Any) -> bool:
    """Tells whether a parsed JSON file is in this format."""
    return isinstance(document, dict) and "shapes" in document


def add(listing: Listing, file: File, document: Any, photos: Photos) -> None:
    """Adds the file's one pair to `listing`."""
    for name in sorted({_name(shape, file) for shape in document["shapes"] or ()}):
        listing.table.add(name, file)
    photo: Blob | None = photos.find(file, document.get("imagePath") or "", beside=True)
    if document.get("imageData"):
        # This copy is the one that LabelMe showed, whatever has happened to the file since.
        photo = _EmbeddedPhoto(file)
    labels = _Shapes(file, photo, listing.table)
    part = place_of(file.folder).part
    listing.items.append(Item(pair_name(file), map_name(file.name), part, file.path, labels, photo))


def _name(shape: Any, file: File) -> str:
    name = clean_name(shape["label"], file)
    return UNLABELLED if class_key(name) in LABELME_BLANKS else name


@dataclasses.dataclass(frozen=True, slots=True)
class _EmbeddedPhoto:
    file: File

    def __str__(self) -> str:
        return f"{self.file} (imageData)"

    def stamp(self) -> str:
        return self.file.stamp()

    def read(self) -> bytes:
        with fields_of(self, FORM):
            return base64.b64decode(read_json(self.file)["imageData"])


@dataclasses.dataclass(frozen=True, slots=True)
class _Shapes:
    file: File
    photo: Blob | None
    table: ClassTable

    def stamp(self) -> str:
        return self.file.stamp()

    def decode(self) -> Decoded:
        document = read_json(self.file)
        with fields_of(self.file, FORM):
            if self.photo and not (document.get("imageWidth") and document.get("imageHeight")):
                # Early versions did not record the size.
                document["imageHeight"], document["imageWidth"], _ = probe_photo(self.photo)
            size = size_of(self.file, document["imageWidth"], document["imageHeight"])
            canvas = Image.new("I", size)
            for shape in document["shapes"] or ():
                self._draw(canvas, shape)
        return Decoded(np.asarray(canvas, np.int16))

    def _draw(self, canvas: Image.Image, shape: Any) -> None:
        draw, row = ImageDraw.Draw(canvas), self.table[_name(shape, self.file)]
        points = [
            (x, y) for x, y in checked_points(self.file, shape["points"], canvas.size).tolist()
        ]
        match shape.get("shape_type") or "polygon", points:
            case "polygon" | "oriented_rectangle", [_, _, *_]:
                draw.polygon(points, fill=row, outline=row)
            case "rectangle", [_, _] | [_, _, _, _]:
                xs, ys = zip(*points, strict=True)
                draw.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=row)
            case "circle", [(x, y), rim]:
                draw.circle((x, y), math.dist((x, y), rim), fill=row, outline=row)
            case "line" | "linestrip", [_, *_]:
                draw.line(points, fill=row, width=_LINE_WIDTH)
            case "point" | "points", [_, *_]:
                for point in points:
                    draw.circle(point, _POINT_RADIUS, fill=row, outline=row)
            case "mask", [(left, top), _]:
                covered = read_binary(base64.b64decode(shape["mask"]), f"{self.file} (mask)")
                canvas.paste(row, (int(left), int(top)), Image.fromarray(covered))
            case kind, _:
                raise FilitError(
                    f"{self.file}: {quoted(shape['label'])} is a {quoted(kind)} of {len(points)} "
                    "points, which is no shape of LabelMe's."
                )
