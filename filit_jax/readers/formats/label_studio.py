"""Label Studio's JSON export: a list of tasks, each with its photos and their regions."""

import base64
import functools
import posixpath
import re
import urllib.parse
from typing import Any

import numpy as np

from filit_jax.errors import FilitError
from filit_jax.messages import printable, quoted
from filit_jax.readers import shapes
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.images import IMAGE_SUFFIXES, Size
from filit_jax.readers.masks import read_opaque
from filit_jax.readers.notes import Note, Unusable
from filit_jax.readers.orientation import DrawnOn
from filit_jax.readers.outlines import Outlines, Record

BRUSH_FILE = re.compile(r"task-\d+-annotation-\d+-by-.*\.(?:png|npy)")
# A region has one of these: brush, bitmask, polygon, vector, ellipse or rectangle.
_AREA_KEYS = {"rle", "imageDataURL", "points", "vertices", "radiusX", "height"}


def _recognises(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else content
    return isinstance(first, dict) and (
        ("data" in first and ("annotations" in first or "completions" in first))
        or "annotation_id" in first
    )


def _read(document: Document, content: Any) -> None:
    document.uploads = True
    for number, task in enumerate(content if isinstance(content, list) else [content], 1):
        title = f"task {printable(task.get('id', number) if isinstance(task, dict) else number)}"
        with document.element(title):
            if "data" not in task and "annotation_id" in task:
                raise FilitError(f"{document.file}: is Label Studio's JSON-MIN. Export as JSON.")
            annotations = task.get("annotations") or task.get("completions") or []
            done = [
                each for each in annotations if each["result"] and not each.get("was_cancelled")
            ]
            if len(done) > 1:
                choice = "has several annotations; the ground truth or else the last is used."
                document.notes.append(Note(title, choice))
            if done:
                chosen = ([each for each in done if each.get("ground_truth")] or done)[-1]
                _read_task(document, title, task["data"], chosen["result"])


def _read_task(document: Document, title: str, data: Any, results: list[Any]) -> None:
    """Adds a record for each of the task's photos that has a region."""
    photos = {key: paths for key, value in data.items() if any(paths := _photo_paths(value))}
    valued = [each for each in results if isinstance(each, dict) and each.get("value")]
    # A shape and its class may be two results with one id, and both then hold the geometry.
    classified = {each.get("id") for each in valued if _class_of(each["value"])} - {None}
    viewers = {each.get("to_name") for each in valued if _class_of(each["value"])}
    records: dict[str, Record] = {}
    for number, result in enumerate(valued, 1):
        region = f"region {printable(result.get('id') or number)}"
        with document.element(f"{region} of {title}"):
            value = result["value"]
            has_area = bool(value.keys() & _AREA_KEYS)
            if not _class_of(value):
                if has_area and result.get("id") not in classified:
                    raise Unusable("it has no class")
                continue
            if not has_area or ("vertices" in value and not value.get("closed")):
                raise Unusable("it has no area")
            name = document.class_name(_class_of(value))
            key = _data_key(result.get("to_name"), data, list(photos), len(viewers) == 1)
            index = int(result.get("item_index") or 0)
            if not 0 <= index < len(photos[key]) or not photos[key][index]:
                raise Unusable("its task names no photo file for it")
            path = photos[key][index]
            size = document.size(result.get("original_width"), result.get("original_height"))
            record = records.setdefault(
                path, Record(document.file, path, size, DrawnOn.UPRIGHT, title)
            )
            record.size = size or record.size
            record.add(name, region, value)
    document.records += records.values()


def _class_of(value: Any) -> Any:
    """Returns the first name under a key such as "polygonlabels", if there is one."""
    names = next((value[key] for key in value if key.endswith("labels")), None)
    return names[0] if names and isinstance(names, list) else names


def _photo_paths(field: Any) -> list[str]:
    """Returns the path in each of a field's references, or "" if it is no photo's."""
    paths = []
    for reference in field if isinstance(field, list) else [field]:
        text = reference if isinstance(reference, str) else ""
        path = urllib.parse.unquote(text.rpartition("?d=")[2].partition("?")[0])
        paths.append(path if posixpath.splitext(path)[1].lower() in IMAGE_SUFFIXES else "")
    return paths


def _data_key(viewer: Any, data: Any, keys: list[str], only_viewer: bool) -> str:
    """Returns which of the `keys` that hold photos is shown by the viewer that `to_name` names.

    The export omits the project's settings, which link the two, so their names must do it.
    """
    if viewer in keys:
        return str(viewer)
    if not keys or (viewer in data and not only_viewer):
        raise Unusable("its task names no photo file for it")
    if len(keys) == 1:
        return keys[0]
    shared = {key: len(_words(key) & _words(str(viewer))) for key in keys}
    best = [key for key in keys if shared[key] == max(shared.values())]
    if len(best) == 1 or (only_viewer and keys[0] in best and not _words(str(viewer)) - {"image"}):
        return best[0]
    raise Unusable(
        f"it is on {quoted(viewer)}, which could be {quoted(best[0])} or {quoted(best[1])} of the "
        "task's data. Give each <Image> the name of its field"
    )


def _words(name: str) -> set[str]:
    """Returns {"image", "left", "2"} for "imgLeft_2"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)
    return {"image" if word.lower() in ("img", "images") else word.lower() for word in words}


class _Regions(Outlines):
    FORM = "Label Studio JSON"

    def shape(self, geometry: Any, size: Size) -> shapes.Shape:
        if "rle" in geometry:
            stream = bytes(iter(geometry["rle"]))
            return shapes.bitmap(functools.partial(_brush, stream, size), (0, 0), size)
        if "imageDataURL" in geometry:
            png = base64.b64decode(geometry["imageDataURL"].partition(",")[2])
            return shapes.bitmap(functools.partial(_bitmask, png, size), (0, 0), size)
        return shapes.polygon(_outline(geometry, size), size)


def _outline(value: Any, size: Size) -> np.ndarray:
    """Returns float [n, 2] pixels for a shape that is given in percent."""
    if "points" in value:
        return np.array(value["points"], float) * size / 100
    if "vertices" in value:
        return _vector_outline(value["vertices"]) * size / 100
    if "radiusX" in value:
        offsets = shapes.ellipse_outline((0, 0), (value["radiusX"], value["radiusY"]))
    else:
        offsets = shapes.box_outline((0, 0), (value["width"], value["height"]))
    # Either turns about (x, y), which is an ellipse's centre and a rectangle's first corner.
    turned = shapes.rotated(offsets * size, float(value.get("rotation") or 0))
    return (turned + _point(value) * size) / 100


def _point(value: Any) -> np.ndarray:
    return np.array([value["x"], value["y"]], float)


def _vector_outline(vertices: list[Any]) -> np.ndarray:
    """Returns float [n, 2] points along a closed path of straight and cubic Bézier segments."""
    # A vertex that was inserted later is listed last, so the links give the order.
    following = {vertex.get("prevPointId"): vertex for vertex in vertices}
    path = [following.pop(None, vertices[0])]
    while vertex := following.pop(path[-1].get("id"), None):
        if vertex is not path[0]:
            path.append(vertex)
    if len(path) != len(vertices):
        path = vertices

    t = np.linspace(0, 1, 32, endpoint=False)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    pieces = []
    for here, there in zip(path, [*path[1:], path[0]], strict=True):
        start = _point(here)
        end = _point(there)
        leaving = here.get("isBezier") and here.get("controlPoint2")
        arriving = there.get("isBezier") and there.get("controlPoint1")
        # The editor puts a missing control point 30% of the way along.
        first = _point(leaving) if leaving else start + 0.3 * (end - start)
        second = _point(arriving) if arriving else end - 0.3 * (end - start)
        pieces.append(weights @ [start, first, second, end] if leaving or arriving else [start])
    return np.concatenate(pieces)


def _bitmask(png: bytes, size: Size) -> np.ndarray:
    """Returns bool [H, W] from a PNG that is opaque where it was painted."""
    covered = read_opaque(png, "a bitmask")
    if covered.shape != size[::-1]:
        raise FilitError(f"a bitmask is not {size[0]} x {size[1]} pixels.")
    return covered


def _brush(stream: bytes, size: Size) -> np.ndarray:
    """Returns bool [H, W] from a run-length bit stream of RGBA bytes."""
    width, height = size
    position = 0

    def take(bits: int) -> int:
        nonlocal position
        start = position
        position += bits
        if position > 8 * len(stream):
            raise FilitError("a brush mask is cut short.")
        window = int.from_bytes(stream[start // 8 : (position + 7) // 8])
        return (window >> (-position % 8)) & ((1 << bits) - 1)

    total = take(32)
    if total != 4 * width * height:
        raise FilitError(f"a brush mask is not {width} x {height} pixels.")
    value_bits = take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    covered = np.zeros(width * height, bool)
    done = 0
    while done < total:
        repeated = take(1)
        end = min(done + 1 + take(length_bits[take(2)]), total)
        # Alpha is every fourth byte. Strokes have soft edges, so it is cut at a half.
        if repeated:
            covered[done // 4 : end // 4] = take(value_bits) >= 128
        else:
            values = [take(value_bits) >= 128 for _ in range(done, end)]
            covered[done // 4 : end // 4] = values[3 - done % 4 :: 4]
        done = end
    return covered.reshape(height, width)


FORMAT = Format(_Regions.FORM, _Regions, _read, _recognises)
