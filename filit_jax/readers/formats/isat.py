"""ISAT: one JSON file of layered polygons for each photo. A `__background__` one makes a hole."""

from typing import Any

from filit_jax.readers import shapes
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.images import Size
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import Outlines, Record


def _recognises(content: Any) -> bool:
    match content:
        case {"info": {"description": "ISAT"} | {"name": _, "depth": _}, "objects": _}:
            return True
    return False


def _read(document: Document, content: Any) -> None:
    info = content["info"]
    size = document.size(info.get("width"), info.get("height"))
    record = Record(document.file, str(info.get("name") or ""), size, DrawnOn.STORED)
    for number, each in enumerate(content["objects"] or [], 1):
        with document.element(f"object {number}"):
            name = document.class_name(each["category"])
            layer = float(each.get("layer") or 0)
            record.add(
                name, f"object {number}", each["segmentation"], each.get("group") or None, layer
            )
    document.records.append(record)


class _Polygons(Outlines):
    FORM = "ISAT JSON"

    def shape(self, geometry: Any, size: Size) -> shapes.Shape:
        return shapes.polygon(geometry, size)


FORMAT = Format(_Polygons.FORM, _Polygons, _read, _recognises)
