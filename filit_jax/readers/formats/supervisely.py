"""Supervisely's projects: `img/a.jpg` with `ann/a.jpg.json`, in a folder for each data set."""

import base64
import functools
import math
import posixpath
import zlib
from typing import Any

import numpy as np

from filit_jax.data.limits import MAX_FILE_BYTES
from filit_jax.messages import quoted
from filit_jax.readers import shapes
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.images import Size
from filit_jax.readers.masks import read_opaque
from filit_jax.readers.notes import Unusable
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import Outlines, Record

_GEOMETRY_KEYS = ("geometryType", "points", "parts", "angle", "bitmap")


def _recognises(content: Any) -> bool:
    match content:
        case {"size": {"width": _, "height": _}, "objects": list()}:
            # A video's annotation has these keys too.
            return "frames" not in content
    return False


def _read(document: Document, content: Any) -> None:
    file = document.file
    size = document.size(content["size"]["width"], content["size"]["height"])
    path = posixpath.join(posixpath.dirname(file.folder), "img", file.stem)
    record = Record(file, path, size, DrawnOn.UPRIGHT, quoted(file.stem))
    for number, each in enumerate(content["objects"], 1):
        with document.element(f"object {number}"):
            name = document.class_name(each["classTitle"])
            geometry = {key: each[key] for key in _GEOMETRY_KEYS if each.get(key)}
            record.add(name, f"object {number}", geometry, each.get("instance"))
    document.records.append(record)


class _Objects(Outlines):
    FORM = "Supervisely JSON"

    def shape(self, geometry: Any, size: Size) -> shapes.Shape:
        if "bitmap" in geometry:
            packed = base64.b64decode(geometry["bitmap"]["data"])
            covered = functools.partial(_bitmap, packed)
            return shapes.bitmap(covered, geometry["bitmap"]["origin"], size)
        # Early projects give the kind in meta.json alone, but two points are then a rectangle.
        kind = geometry.get("geometryType") or (
            "rectangle" if len(geometry["points"]["exterior"]) == 2 else "polygon"
        )
        match kind:
            case "polygon":
                return _polygon(geometry["points"], size)
            case "multipolygon":
                return shapes.union([_polygon(part, size) for part in geometry["parts"]])
            case "rectangle":
                return shapes.polygon(shapes.box_outline(*geometry["points"]["exterior"]), size)
            case "oriented_bbox":
                corner, opposite = geometry["points"]
                degrees = math.degrees(geometry.get("angle", 0))
                return shapes.polygon(shapes.box_outline(corner, opposite, degrees), size)
        raise Unusable(f"a {quoted(kind)} is no shape with an area")


def _polygon(rings: Any, size: Size) -> shapes.Shape:
    return shapes.polygon_with_holes(rings["exterior"], rings.get("interior") or [], size)


def _bitmap(packed: bytes) -> np.ndarray:
    """Returns bool [h, w] from a PNG, which is usually compressed once more."""
    try:
        png = zlib.decompressobj().decompress(packed, MAX_FILE_BYTES)
    except zlib.error:
        png = packed
    return read_opaque(png, "a bitmap")


FORMAT = Format(_Objects.FORM, _Objects, _read, _recognises)
