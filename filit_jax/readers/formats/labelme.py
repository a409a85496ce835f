"""LabelMe, and X-AnyLabeling, which extends its format: one JSON file of shapes for each photo."""

import base64
import collections
import dataclasses
import math
import re
from collections.abc import Iterable
from typing import Any

from filit_jax.messages import quoted
from filit_jax.readers import shapes
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.images import Size
from filit_jax.readers.masks import read_binary
from filit_jax.readers.notes import Note, Unusable
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import Outlines, Record, Region
from filit_jax.readers.parsing import fields_of, read_json
from filit_jax.readers.tree import File

_FORM = "LabelMe JSON"
# As LabelMe's own converter draws them.
_LINE_WIDTH = 10
_POINT_RADIUS = 5
# The releases of LabelMe that first applied a photo's EXIF tag, and first had `group_id`.
_TURNS_PHOTOS = (3, 7)
_HAS_GROUPS = (4, 0)
# What only X-AnyLabeling writes in a shape.
_XANYLABELING_KEYS = {"difficult", "kie_linking", "direction"}
# The group of a shape that is older than `group_id`, until `_number_instances` has seen it.
_BY_NAME = "by name"
_NUMBERED = re.compile(r"(?P<name>.*\S)-(?P<number>\d{1,6})")


def instance_classes(names: Iterable[str]) -> dict[str, str]:
    """Returns the class of each name that numbers an instance, as "person-2" does.

    A number above 9 that is the only one after its name is part of the name, as in "covid-19".
    """
    spellings = collections.defaultdict(set)
    for name in names:
        match = _NUMBERED.fullmatch(name)
        spellings[match["name"] if match else name].add(name)
    return {
        name: bare
        for bare, group in spellings.items()
        for name in group
        if name != bare and (len(group) > 1 or int(name.rpartition("-")[2]) <= 9)
    }


def _recognises(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def _read(document: Document, content: Any) -> None:
    listed = content["shapes"] or []
    size = document.size(content.get("imageWidth"), content.get("imageHeight"))
    version = tuple(map(int, re.findall(r"\d+", str(content.get("version") or ""))[:2]))
    keys = {key for shape in listed if isinstance(shape, dict) for key in shape}
    if "checked" in content or keys & _XANYLABELING_KEYS:
        drawn_on = DrawnOn.STORED
    elif version >= _TURNS_PHOTOS:
        drawn_on = DrawnOn.UPRIGHT
    elif version >= (1,) or not (version or size):
        drawn_on = DrawnOn.STORED
    else:
        # A script wrote it, or another tool that took up the format.
        drawn_on = DrawnOn.UNKNOWN
    from_labelme_3 = (3,) <= version < _HAS_GROUPS or not (version or size)
    numbers_in_names = from_labelme_3 and "group_id" not in keys

    record = Record(document.file, str(content.get("imagePath") or ""), size, drawn_on)
    if content.get("imageData"):
        # This copy is the one that LabelMe showed, whatever has happened to the file since.
        record.photo = _EmbeddedPhoto(document.file)
    for number, shape in enumerate(listed, 1):
        with document.element(f"shape {number}"):
            name = document.class_name(shape["label"])
            geometry = {key: shape[key] for key in ("shape_type", "points", "mask") if key in shape}
            group = _BY_NAME if numbers_in_names else shape.get("group_id")
            record.add(name, f"shape {number}", geometry, group)
    document.records.append(record)


def _number_instances(documents: list[Document]) -> list[str]:
    """Reads "person-1" and "person-2" of LabelMe 3 as one class, as its converter did.

    It also declares each document's classes, for every version, once their names are final.
    """
    regions = (region for each in documents for region in each.records[0].regions)
    classes = instance_classes(region.name for region in regions if region.group == _BY_NAME)

    def revised(region: Region) -> Region:
        if region.group != _BY_NAME:
            return region
        if region.name not in classes:
            return region._replace(group="")
        return region._replace(name=classes[region.name], group=region.name)

    for document in documents:
        (record,) = document.records
        record.regions = [revised(region) for region in record.regions]
        document.classes = sorted({region.name for region in record.regions})
        if numbered := [region.group for region in record.regions if region.group in classes]:
            reading = "is read without its number, which marked an instance in LabelMe 3."
            document.notes.append(Note(quoted(numbered[0]), reading))
    return []


@dataclasses.dataclass(frozen=True, slots=True)
class _EmbeddedPhoto:
    file: File

    def __str__(self) -> str:
        return f"{self.file} (imageData)"

    def stamp(self) -> str:
        return self.file.stamp()

    def read(self) -> bytes:
        with fields_of(self, _FORM):
            return base64.b64decode(read_json(self.file)["imageData"])


class _Shapes(Outlines):
    FORM = _FORM

    def shape(self, geometry: Any, size: Size) -> shapes.Shape:
        kind = geometry.get("shape_type") or "polygon"
        points = shapes.checked_points(geometry["points"], size)
        match kind, len(points):
            case "polygon" | "oriented_rectangle" | "rotation" | "quadrilateral", n if n >= 2:
                return shapes.polygon(points, size)
            case "rectangle", 2 | 4:
                return shapes.rectangle(points)
            case "circle", 2:
                return shapes.discs(points[:1], math.dist(*points))
            case "line" | "linestrip", n if n >= 1:
                return shapes.line(points, _LINE_WIDTH)
            case "point" | "points", n if n >= 1:
                return shapes.discs(points, _POINT_RADIUS)
            case "mask", 2:
                png = base64.b64decode(geometry["mask"])
                return shapes.bitmap(lambda: read_binary(png, "a mask"), points[0], size)
        raise Unusable(f"a {quoted(kind)} of {len(points)} points is no shape that is read")


FORMAT = Format(_FORM, _Shapes, _read, _recognises, _number_instances)
