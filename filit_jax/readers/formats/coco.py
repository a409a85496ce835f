"""COCO JSON: polygons and run-length masks for many photos in one file."""

import collections
import dataclasses
import hashlib
import json
import re
import warnings
from typing import Any

import numpy as np

from filit_jax.data.classes import UNLABELLED, clean_name
from filit_jax.errors import FilitError
from filit_jax.messages import counted, quoted
from filit_jax.readers.formats.documents import Photos, checked_points, fields_of, part_of, size_of
from filit_jax.readers.formats.listing import Item, Listing
from filit_jax.readers.formats.path_roles import map_name, pair_name
from filit_jax.readers.masks import Decoded
from filit_jax.readers.tree import File

FORM = "COCO JSON"


def recognises(document: Any) -> bool:
    """Tells whether a parsed JSON file is in this format. COCO's captions have no categories."""
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


def add(listing: Listing, file: File, document: Any, photos: Photos) -> None:
    """Adds the file's photos to `listing`, joining them to those that another file has begun."""
    annotations = document["annotations"]
    outlined = [each for each in annotations if each.get("segmentation")]
    if annotations and not outlined:
        kind = "panoptic segments" if "segments_info" in annotations[0] else "boxes"
        listing.warnings.append(f"{file}: is left out, as it has {kind} and no outlines or masks.")
        return
    if boxes := len(annotations) - len(outlined):
        listing.warnings.append(f"{file}: left out {counted(boxes, 'annotation')} with no outline.")

    rows = _categories(listing, file, document)
    images = {str(image["id"]): image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise FilitError(f"{file}: two images have the same id.")
    regions = collections.defaultdict(list)
    for each in outlined:
        for field, known in (("image_id", images), ("category_id", rows)):
            if str(each[field]) not in known:
                raise FilitError(f"{file}: no entry has the {field} {quoted(each[field])}.")
        if row := rows[str(each["category_id"])]:
            regions[str(each["image_id"])].append((row, each["segmentation"]))

    for key, image in images.items():
        path = image["file_name"]
        photo = photos.find(file, path)
        part, name = part_of(file, photo), map_name(photo.name if photo else path)
        size = size_of(file, image["width"], image["height"])
        own = regions.pop(key, [])
        # As text, the outlines take a fraction of the memory of lists.
        layer = _Layer(f"{file} ({quoted(path)})", frozenset(r for r, _ in own), json.dumps(own))
        # Things and stuff come in separate files that describe the same photos.
        place = listing.positions.setdefault((part, photo or name), len(listing.items))
        if place == len(listing.items):
            labels = _Regions(size, [])
            pair = pair_name(photo) if photo else name
            listing.items.append(Item(pair, name, part, file.path, labels, photo))
        target = listing.items[place].labels
        if not isinstance(target, _Regions) or target.size != size:
            raise FilitError(f"{layer.source}: another entry gives this photo another size.")
        for earlier in target.layers:
            if earlier.rows & layer.rows:
                raise FilitError(
                    f"{layer.source}: is outlined in {earlier.source} too. "
                    "Name the one JSON file to read."
                )
        target.layers.append(layer)


def _categories(listing: Listing, file: File, document: Any) -> dict[str, int]:
    used = {str(each["category_id"]) for each in document["annotations"]}
    parents = {each.get("supercategory") for each in document["categories"]}
    rows: dict[str, int] = {}
    for category in document["categories"]:
        key, name = str(category["id"]), clean_name(category["name"], file)
        if (
            key == "0"
            and key not in used
            and name in parents
            and category["supercategory"] == "none"
        ):
            continue  # Roboflow lists the project as a parent category.
        if (key, name) == ("183", "other"):
            name = UNLABELLED  # The stuff files put all that is not stuff here.
        row = listing.table.add(name, file)
        if rows.setdefault(key, row) != row:
            raise FilitError(f"{file}: two categories have the id {quoted(key)}.")
    return rows


@dataclasses.dataclass(frozen=True, slots=True)
class _Layer:
    source: str
    rows: frozenset[int]
    regions: str


@dataclasses.dataclass(frozen=True, slots=True)
class _Regions:
    size: tuple[int, int]
    layers: list[_Layer]

    def stamp(self) -> str:
        content = "".join(layer.regions for layer in self.layers)
        return f"{self.size} {hashlib.sha256(content.encode()).hexdigest()}"

    def decode(self) -> Decoded:
        from pycocotools import mask as coco

        masks = []
        for layer in self.layers:
            with fields_of(layer.source, FORM):
                for row, segmentation in json.loads(layer.regions):
                    if rle := _encode(segmentation, self.size, layer.source):
                        masks.append((int(coco.area(rle)), row, rle))
        labels = np.zeros(self.size[::-1], np.int16, order="F")
        # COCO gives overlaps no order. Largest first keeps a tie from vanishing under its wearer.
        for _, row, rle in sorted(masks, key=lambda each: (-each[0], each[1])):
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                labels[coco.decode(rle).view(bool)] = row
        return Decoded(np.ascontiguousarray(labels))


def _encode(segmentation: Any, size: tuple[int, int], source: str) -> Any:
    """Returns a compressed RLE, or None. The library's C code trusts what it is given."""
    from pycocotools import mask as coco

    width, height = size
    if isinstance(segmentation, list):
        outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
        polygons = [checked_points(source, each, size).ravel().tolist() for each in outlines]
        polygons = [each for each in polygons if len(each) >= 6]
        return coco.merge(coco.frPyObjects(polygons, height, width)) if polygons else None
    counts = segmentation["counts"]
    lengths = _run_lengths(counts) if isinstance(counts, str) else [int(each) for each in counts]
    fits = [int(side) for side in segmentation["size"]] == [height, width]
    if not fits or sum(lengths) != width * height or min(lengths) < 0:
        raise FilitError(f"{source}: a run-length mask does not cover {width} x {height} pixels.")
    return coco.frPyObjects({"size": [height, width], "counts": lengths}, height, width)


def _run_lengths(counts: str) -> list[int]:
    """Reads the run lengths of a compressed RLE, which the library offers no way to check."""
    lengths: list[int] = []
    # A number is signed, five bits to a character; a character of P or above is not its last.
    for number in re.findall(r"[P-o]{0,6}[0-O]", counts):
        value = sum(((ord(c) - 48) & 31) << 5 * i for i, c in enumerate(number))
        if (ord(number[-1]) - 48) & 16:
            value -= 1 << 5 * len(number)
        lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
    return lengths
