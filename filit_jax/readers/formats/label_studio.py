"""Label Studio's JSON export: polygons, brushes, rectangles and ellipses."""

import dataclasses
import hashlib
import json
import math
import posixpath
import re
import urllib.parse
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from filit_jax.data.classes import clean_name
from filit_jax.errors import FilitError
from filit_jax.messages import counted, printable, some
from filit_jax.readers.formats.documents import Photos, checked_points, fields_of, part_of, size_of
from filit_jax.readers.formats.listing import Item, Listing
from filit_jax.readers.formats.path_roles import map_name, pair_name
from filit_jax.readers.images import IMAGE_SUFFIXES
from filit_jax.readers.masks import Decoded
from filit_jax.readers.tree import File

FORM = "Label Studio JSON"
BRUSH_FILE = re.compile(r"task-\d+-annotation-\d+-by-.*\.(?:png|npy)")


def recognises(document: Any) -> bool:
    """Tells whether a parsed JSON file is a list of tasks, or one task."""
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and (
        ("data" in first and ("annotations" in first or "completions" in first))
        or "annotation_id" in first
    )


def add(listing: Listing, file: File, document: Any, photos: Photos) -> None:
    """Adds the file's annotated tasks to `listing`."""
    several, shapeless = [], 0
    for task in document if isinstance(document, list) else [document]:
        if "data" not in task and "annotation_id" in task:
            raise FilitError(f"{file}: is Label Studio's JSON-MIN. Export as JSON instead.")
        annotations = task.get("annotations") or task.get("completions") or []
        done = [each for each in annotations if each["result"] and not each.get("was_cancelled")]
        if not done:
            continue
        if len(done) > 1:
            several.append(task.get("id"))
        chosen = ([each for each in done if each.get("ground_truth")] or done)[-1]
        source = f"{file} (task {printable(task.get('id'))})"
        regions, size = [], None
        for result in chosen["result"]:
            value = result.get("value") or {}
            names = next((value[key] for key in value if key.endswith("labels")), None)
            if not names:
                continue
            if not value.keys() & {"rle", "points", "radiusX", "height"}:
                shapeless += 1
                continue
            size = size_of(source, result["original_width"], result["original_height"])
            name = clean_name(names[0] if isinstance(names, list) else names, source)
            regions.append((listing.table.add(name, file), value))
        if size is None:
            continue
        paths = _photo_paths(task["data"], source)
        photo = photos.find(file, *paths)
        name = map_name(photo.name if photo else posixpath.basename(paths[1]))
        labels = _Regions(source, size, json.dumps(regions))
        pair = pair_name(photo) if photo else name
        listing.items.append(Item(pair, name, part_of(file, photo), file.path, labels, photo))
    if several:
        listing.warnings.append(
            f"{file}: of several annotations, the ground truth or else the last is used "
            f"(tasks {some(several)})."
        )
    if shapeless:
        listing.warnings.append(f"{file}: left out {counted(shapeless, 'region')} with no area.")


def _photo_paths(data: Any, source: str) -> list[str]:
    """Returns the paths that a task's photo may have on the user's disk. No URL is fetched."""
    for reference in data.values():
        if not isinstance(reference, str):
            continue
        path = urllib.parse.unquote(reference.rpartition("?d=")[2].partition("?")[0])
        if posixpath.splitext(path)[1].lower() in IMAGE_SUFFIXES:
            # An upload gains a prefix, and its spaces become underscores.
            original = re.sub(r"(^|/)[0-9a-f]{8}-(?=[^/]*$)", r"\1", path)
            return [path, original, original.replace("_", " ")]
    raise FilitError(f"{source}: its data names no photo file.")


@dataclasses.dataclass(frozen=True, slots=True)
class _Regions:
    source: str
    size: tuple[int, int]
    regions: str

    def stamp(self) -> str:
        return f"{self.size} {hashlib.sha256(self.regions.encode()).hexdigest()}"

    def decode(self) -> Decoded:
        canvas = Image.new("I", self.size)
        with fields_of(self.source, FORM):
            for row, value in json.loads(self.regions):
                if "rle" in value:
                    canvas.paste(row, mask=Image.fromarray(self._brush(value["rle"])))
                else:
                    points = checked_points(self.source, self._outline(value), self.size)
                    ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=row, outline=row)
        return Decoded(np.asarray(canvas, np.int16))

    def _outline(self, value: Any) -> np.ndarray:
        """Returns float [n, 2] pixels for a shape that is given in percent."""
        size = np.array(self.size)
        if "points" in value:
            return np.array(value["points"], float) * size / 100
        if "radiusX" in value:
            turns = np.linspace(0, 2 * math.pi, 360, endpoint=False)
            unit = np.stack([np.cos(turns), np.sin(turns)], axis=1)
            extent = value["radiusX"], value["radiusY"]
        else:
            unit = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
            extent = value["width"], value["height"]
        # Either turns clockwise about (x, y): a rectangle's first corner, an ellipse's centre.
        angle = math.radians(float(value.get("rotation") or 0))
        turn = np.array([(math.cos(angle), math.sin(angle)), (-math.sin(angle), math.cos(angle))])
        origin = np.array([value["x"], value["y"]], float)
        return ((unit * np.array(extent, float) * size) @ turn + origin * size) / 100

    def _brush(self, rle: list[int]) -> np.ndarray:
        """Returns bool [H, W] from a run-length bit stream of RGBA bytes."""
        width, height = self.size
        stream, position = bytes(iter(rle)), 0

        def take(bits: int) -> int:
            nonlocal position
            start, position = position, position + bits
            if position > 8 * len(stream):
                raise FilitError(f"{self.source}: a brush mask is cut short.")
            window = int.from_bytes(stream[start // 8 : (position + 7) // 8])
            return (window >> (-position % 8)) & ((1 << bits) - 1)

        total, word = take(32), take(5) + 1
        if total != 4 * width * height:
            raise FilitError(f"{self.source}: a brush mask is not {width} x {height} pixels.")
        length_bits = [take(4) + 1 for _ in range(4)]
        covered, done = np.zeros(width * height, bool), 0
        while done < total:
            repeated = take(1)
            end = min(done + 1 + take(length_bits[take(2)]), total)
            # Alpha is every fourth byte. Strokes have soft edges, so it is cut at a half.
            if repeated:
                covered[done // 4 : end // 4] = take(word) >= 128
            else:
                words = [take(word) >= 128 for _ in range(done, end)]
                covered[done // 4 : end // 4] = words[3 - done % 4 :: 4]
            done = end
        return covered.reshape(height, width)
