"""CVAT's own XML, "CVAT for images 1.1". `voc` and `folders` read its exports of masks."""

import posixpath
from typing import Any

import numpy as np

from filit_jax.data.limits import check_size
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers import shapes, spans
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.images import Size
from filit_jax.readers.notes import Unusable
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import Record, SpanOutlines
from filit_jax.readers.tree import File


def may_be_export(file: File) -> bool:
    """Tells, without parsing it, whether an XML file has the root element of an export."""
    # Without the zero bytes, ASCII text is the same in UTF-8 and UTF-16.
    return b"<annotations" in file.read().replace(b"\0", b"")


def _recognises(root: Any) -> bool:
    return bool(root.tag == "annotations")


def _read(document: Document, root: Any) -> None:
    if root.find("image") is None and root.find("track") is not None:
        raise FilitError(
            f'{document.file}: is "CVAT for video". Export as "CVAT for images", with the images.'
        )
    for number, image in enumerate(root.findall("image"), 1):
        with document.element(f"image number {number}"):
            # A project's export has a folder of photos for each subset.
            subset = image.get("subset", "")
            path = posixpath.join(subset, image.attrib["name"])
            size = document.size(image.get("width"), image.get("height"))
            record = Record(document.file, path, size, DrawnOn.UPRIGHT, quoted(path))
            record.part = place_of(subset).part
            _read_shapes(document, record, image)
            document.records.append(record)


def _read_shapes(document: Document, record: Record, image: Any) -> None:
    # A tag describes the whole photo.
    for number, shape in enumerate((each for each in image if each.tag != "tag"), 1):
        with document.element(f"shape {number} of {record.title}"):
            name = document.class_name(shape.get("label"))
            geometry = shape.attrib | {"kind": shape.tag}
            group = int(shape.get("group_id") or 0) or None
            record.add(name, f"shape {number}", geometry, group, float(shape.get("z_order") or 0))


class _Shapes(SpanOutlines):
    FORM = "CVAT XML"

    def shape(self, geometry: Any, size: Size) -> spans.Spans:
        def numbers(*keys: str) -> np.ndarray:
            return np.array([geometry[key] for key in keys], float)

        degrees = float(geometry.get("rotation") or 0)
        match geometry["kind"]:
            case "polygon":
                points = geometry["points"].strip().rstrip(";").split(";")
                outline = np.array([point.split(",") for point in points], float)
            case "box":
                outline = shapes.box_outline(numbers("xtl", "ytl"), numbers("xbr", "ybr"), degrees)
            case "ellipse":
                outline = shapes.ellipse_outline(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
            case "mask":
                width, height = map(int, numbers("width", "height"))
                covered = _mask(geometry["rle"], (width, height))
                return spans.bitmap(covered, numbers("left", "top"), size)
            case kind:
                raise Unusable(f"a {quoted(kind)} is no shape with an area")
        return spans.polygons([outline], size)


def _mask(rle: str, size: Size) -> np.ndarray:
    """Returns bool [h, w] from runs along the rows of a mask's box. The first is empty pixels."""
    check_size("a mask", *size)
    lengths = spans.checked_lengths(np.array(rle.split(","), np.int64), size)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size[::-1])


FORMAT = Format(_Shapes.FORM, _Shapes, _read, _recognises)
