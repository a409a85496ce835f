"""COCO JSON: polygons and run-length masks for many photos in one file."""

import collections
from typing import Any

from filit_jax.data.classes import UNLABELLED, class_key
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers import spans
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.formats.path_roles import part_of
from filit_jax.readers.images import Size
from filit_jax.readers.legends import BLANK_NAMES
from filit_jax.readers.notes import Note, Unusable
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import LargestFirst, Record
from filit_jax.readers.tree import File


def is_coco(content: Any) -> bool:
    """Tells whether a parsed file has COCO's three lists. Its captions have no categories."""
    return isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()


def is_panoptic(content: Any) -> bool:
    """Tells whether a parsed file is COCO's, with segments in PNGs in place of outlines."""
    match is_coco(content) and content["annotations"]:
        case [{"segments_info": _}, *_]:
            return True
    return False


def read_images(document: Document, content: Any) -> dict[str, Record]:
    """Returns an empty record for each image, by its id."""
    drawn_on = _drawn_on(content)
    document.uploads = drawn_on is DrawnOn.SQUEEZED
    records: dict[str, Record] = {}
    for number, image in enumerate(content["images"], 1):
        with document.element(f"image number {number}"):
            path = image["file_name"]
            if not isinstance(path, str):
                raise Unusable("it has no file name")
            size = document.size(image.get("width"), image.get("height"))
            record = Record(document.file, path, size, drawn_on, quoted(path))
            if records.setdefault(_id(image["id"]), record) is not record:
                raise FilitError(f"{document.file}: two images have the same id.")
    return records


def read_categories(document: Document, content: Any, used: set[str]) -> dict[str, str]:
    """Declares the document's classes, and returns their names by id.

    `used` holds the ids that annotations refer to.
    """
    parents = [
        each.get("supercategory") for each in content["categories"] if isinstance(each, dict)
    ]
    names: dict[str, str] = {}
    for number, category in enumerate(content["categories"], 1):
        with document.element(f"category number {number}"):
            key = _id(category["id"])
            name = document.class_name(category["name"])
            # Roboflow lists the project itself, as the parent of the real categories.
            is_root = key == "0" and category.get("supercategory") == "none" and name in parents
            if is_root and key not in used:
                continue
            if (key, name) == ("183", "other"):
                # COCO's stuff files put all that is not stuff in this category.
                name = UNLABELLED
            if class_key(names.setdefault(key, name)) != class_key(name):
                raise FilitError(f"{document.file}: two categories have the id {quoted(key)}.")
            document.classes.append(name)
    return names


def referred_to(element: Any, field: str, known: dict[str, Any]) -> Any:
    """Returns the image or the category whose id an element has in `field`."""
    key = _id(element[field])
    if key not in known:
        raise Unusable(f"no entry has the {field} {quoted(key)}")
    return known[key]


def _id(value: Any) -> str:
    """Returns the same text for 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _drawn_on(content: Any) -> DrawnOn:
    """Tells the tool that wrote a file from its `info`."""
    match content:
        case {"info": {"contributor": "Label Studio" | "Label Studio Converter"}}:
            # It shows the upright photo, but scales its percentages by the stored size.
            return DrawnOn.SQUEEZED
        case {"info": {"contributor": "CVHub"} | {"description": "coco from ISAT"}}:
            return DrawnOn.STORED
        case {"images": [{"dataset_id": _, "path": _}, *_]}:
            # COCO Annotator.
            return DrawnOn.STORED
    return DrawnOn.UNKNOWN


def _recognises(content: Any) -> bool:
    return is_coco(content) and not is_panoptic(content)


def _read(document: Document, content: Any) -> None:
    annotations = content["annotations"]
    entries = [each for each in annotations if isinstance(each, dict)]
    if annotations and not any(each.get("segmentation") for each in entries):
        advice = "Export polygons or masks, as COCO segmentation."
        cause = f"is left out, as it has boxes and no outlines or masks. {advice}"
        document.notes.append(Note("the file", cause))
        return
    names = read_categories(document, content, {_id(each.get("category_id")) for each in entries})
    # A region of LabelMe's _background_ cuts a hole. Other unlabelled regions would hide things.
    erasers = [
        _id(each.get("id"))
        for each in content["categories"]
        if isinstance(each, dict) and class_key(str(each.get("name"))) in BLANK_NAMES
    ]
    records = read_images(document, content)
    for number, annotation in enumerate(annotations, 1):
        known_as = annotation.get("id") if isinstance(annotation, dict) else None
        title = f"annotation {known_as}" if type(known_as) is int else f"annotation number {number}"
        with document.element(title):
            if not annotation.get("segmentation"):
                raise Unusable("it has no outline")
            record = referred_to(annotation, "image_id", records)
            name = referred_to(annotation, "category_id", names)
            if name != UNLABELLED or _id(annotation["category_id"]) in erasers:
                record.add(name, title, annotation["segmentation"])

    for record in records.values():
        if record.size is None and not record.regions:
            document.notes.append(Note(record.title, "is left out: it has no size and no outline."))
            continue
        if record.size is None:
            document.notes.append(Note(record.title, "has no size, so its photo's is used."))
        document.records.append(record)


def _join(documents: list[Document]) -> list[str]:
    """Joins the records of one photo, as things and stuff come in separate files."""
    errors = []
    earlier: dict[object, list[Record]] = collections.defaultdict(list)
    for document in documents:
        kept = []
        for record in document.records:
            photo = record.photo if isinstance(record.photo, File) else None
            same_photo = earlier[part_of(record.file, photo), photo or record.path]
            # Two paths in one file are two photos, even if only one of them can be found.
            first = next(
                (r for r in same_photo if r.file != record.file or r.path == record.path), None
            )
            conflict = first and _conflict(first, record)
            if first and not conflict:
                first.regions += record.regions
                continue
            if conflict:
                errors.append(f"{record}: {conflict}")
            same_photo.append(record)
            kept.append(record)
        document.records = kept
    return errors


def _conflict(first: Record, second: Record) -> str:
    """Says why two records of one photo cannot be joined, if they cannot."""
    if first.size != second.size:
        return "another entry gives this photo another size."
    first_classes = {class_key(region.name) for region in first.regions}
    if any(class_key(region.name) in first_classes for region in second.regions):
        return f"is outlined in {first} too. Name the one JSON file to read."
    return ""


class _Segmentations(LargestFirst):
    FORM = "COCO JSON"

    def shape(self, geometry: Any, size: Size) -> spans.Spans:
        if isinstance(geometry, list):
            return spans.polygons(_outlines(geometry), size)
        height, width = map(int, geometry["size"])
        if (width, height) != size:
            raise FilitError(f"a run-length mask does not cover {size[0]} x {size[1]} pixels.")
        return spans.run_lengths(geometry["counts"], size)

    def corners(self, geometry: Any) -> Any:
        if isinstance(geometry, list):
            return [value for outline in _outlines(geometry) for value in outline]
        height, width = geometry["size"]
        return [width, height]


def _outlines(segmentation: list[Any]) -> list[Any]:
    """Some tools write one outline without the list around it."""
    return segmentation if isinstance(segmentation[0], list) else [segmentation]


FORMAT = Format(_Segmentations.FORM, _Segmentations, _read, _recognises, _join)
