"""The VGG Image Annotator (VIA 1 and 2): its JSON export, and its saved project."""

import math
from typing import Any

import numpy as np

from filit_jax.errors import FilitError
from filit_jax.messages import quoted, some
from filit_jax.readers import shapes, spans
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.images import Size
from filit_jax.readers.notes import Note, Unusable
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import Record, SpanOutlines

# VIA has only the attributes that users define. Of several, the first of these is the class.
_CLASS_ATTRIBUTES = (
    "class",
    "classes",
    "class_name",
    "label",
    "labels",
    "category",
    "type",
    "name",
)
_ONLY_CLASS = "object"


def _recognises(content: Any) -> bool:
    if not isinstance(content, dict):
        return False
    first = next(iter(content.values()), None)
    is_export = isinstance(first, dict) and {"filename", "regions"} <= first.keys()
    return is_export or "_via_img_metadata" in content


def _read(document: Document, content: Any) -> None:
    regions = []
    for key, image in content.get("_via_img_metadata", content).items():
        with document.element(quoted(key)):
            path = str(image["filename"])
            listed = image["regions"] or []
            # A browser turns a photo by its EXIF tag, but did not before 2020.
            record = Record(document.file, path, None, DrawnOn.UNKNOWN, quoted(path))
            # VIA 1 keeps them in a mapping.
            in_order = listed.values() if isinstance(listed, dict) else listed
            regions += [(record, number, each) for number, each in enumerate(in_order, 1)]
            document.records.append(record)

    attribute = _class_attribute(document, [each for _, _, each in regions])
    defined = content.get("_via_attributes", {}).get("region", {}).get(attribute, {})
    for record, number, region in regions:
        with document.element(f"region {number} of {record.title}"):
            name = _ONLY_CLASS
            if attribute is not None:
                value = region["region_attributes"].get(attribute)
                name = document.class_name(_chosen(value, defined.get("options", {})))
            record.add(name, f"region {number}", region["shape_attributes"])


def _class_attribute(document: Document, regions: list[Any]) -> str | None:
    """Returns the attribute that holds the class, or None if no region has any."""
    filled: dict[str, str] = {}
    for region in regions:
        match region:
            case {"region_attributes": dict(attributes)}:
                filled |= {key.strip().lower(): key for key, value in attributes.items() if value}
    if len(filled) == 1:
        return next(iter(filled.values()))
    if not filled:
        reading = f'have no attribute, so they are read as one class, "{_ONLY_CLASS}".'
        document.notes.append(Note("its regions", reading))
        return None
    chosen = next((filled[name] for name in _CLASS_ATTRIBUTES if name in filled), None)
    if chosen is None:
        raise FilitError(
            f"{document.file}: any of the attributes {some([*map(quoted, filled.values())])} "
            'could be the class. In VIA, rename the right one to "class".'
        )
    document.notes.append(Note(quoted(chosen), "is the attribute that is read as the class."))
    return chosen


def _chosen(value: Any, options: dict[str, Any]) -> Any:
    """Returns the text of an attribute, which may be the id of an option or a set of ticks."""
    if isinstance(value, dict):
        ticked = [option for option, on in value.items() if on]
        if len(ticked) > 1:
            raise Unusable("it has several classes ticked")
        value = ticked[0] if ticked else None
    # An id that is only a number is named by its description.
    return (options.get(str(value)) or value) if str(value).isdecimal() else value


class _Regions(SpanOutlines):
    FORM = "VIA JSON"

    def shape(self, geometry: Any, size: Size) -> spans.Spans:
        return spans.polygons([self.corners(geometry)], size)

    def corners(self, geometry: Any) -> np.ndarray:
        def numbers(*keys: str) -> np.ndarray:
            return np.array([geometry[key] for key in keys], float)

        match geometry["name"].strip().lower():
            case "polygon":
                return numbers("all_points_x", "all_points_y").T
            case "rect":
                corner = numbers("x", "y")
                return shapes.box_outline(corner, corner + numbers("width", "height"))
            case "circle":
                return shapes.ellipse_outline(numbers("cx", "cy"), numbers("r", "r"))
            case "ellipse":
                degrees = math.degrees(float(geometry.get("theta") or 0))
                return shapes.ellipse_outline(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        raise Unusable(f"a {quoted(geometry['name'])} is no shape with an area")


FORMAT = Format(_Regions.FORM, _Regions, _read, _recognises)
