"""What the JSON formats share: parsing, checking shapes, and finding the photos they name."""

import collections
import contextlib
import json
import posixpath
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from filit_jax.data.limits import MAX_OUTLINE_PIXELS, check_size
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers.formats.path_roles import part_in_name, place_of
from filit_jax.readers.images import IMAGE_SUFFIXES
from filit_jax.readers.tree import File, Tree


def read_json(file: File) -> Any:
    """Parses a file within the size limit."""
    try:
        return json.loads(file.text())
    except json.JSONDecodeError as error:
        raise FilitError(
            f"{file}: is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from error
    except (RecursionError, ValueError) as error:
        raise FilitError(f"{file}: is nested too deeply, or has too long a number.") from error


@contextlib.contextmanager
def fields_of(source: object, form: str) -> Iterator[None]:
    """Turns a missing field, or one of the wrong type, into a message that names the file."""
    try:
        yield
    except KeyError as error:
        raise FilitError(f"{source}: lacks {quoted(error.args[0])}, which {form} has.") from error
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise FilitError(
            f"{source}: has a value that {form} cannot have: {quoted(error)}."
        ) from error


def size_of(source: object, width: Any, height: Any) -> tuple[int, int]:
    """Returns a stated width and height as integers within the pixel limit."""
    size = int(float(width)), int(float(height))
    check_size(source, *size)
    return size


def checked_points(source: object, points: Any, size: tuple[int, int]) -> np.ndarray:
    """Returns float [n, 2], refusing what would take a rasteriser unbounded time or memory."""
    array = np.array(points, float).reshape(-1, 2)
    if not (abs(array) <= min(10 * max(size) + 1000, 10**6)).all():
        raise FilitError(
            f"{source}: a shape has a point that is no number or is far off the photo."
        )
    if abs(np.diff(array, axis=0)).sum() > MAX_OUTLINE_PIXELS:
        raise FilitError(f"{source}: an outline is over {MAX_OUTLINE_PIXELS:,} pixels long.")
    return array


def part_of(document: File, photo: File | None) -> str:
    """Returns the part that a document's place or name, or its photo's place, speaks of."""
    return (
        place_of(document.folder).part
        or part_in_name(document.stem)
        or (place_of(photo.folder).part if photo else "")
    )


class Photos:
    """Finds photos by the paths that documents give.

    It only ever returns files that the tree lists, so no path can lead outside the data.
    """

    def __init__(self, tree: Tree) -> None:
        self._files = [file for file in tree if file.suffix in IMAGE_SUFFIXES]
        self._used: set[File] = set()
        self._parts = {place_of(file.folder).part for file in self._files}
        self._exact = {_normal(file.name): file for file in self._files}
        self._by_stem = {(file.folder, file.stem): file for file in self._files}
        self._by_ending = collections.defaultdict(list)
        for file in self._files:
            for ending in _endings(file.name):
                self._by_ending[ending].append(file)

    def find(self, document: File, *paths: str, beside: bool = False) -> File | None:
        """Returns the photo at the first of `paths` that matches, or None.

        A path is tried as relative to `document`, then by its last steps, since exports keep the
        paths of another machine. With `beside`, a photo of the document's own name comes between.
        """
        for path in paths:
            joined = posixpath.normpath(posixpath.join(document.folder, path.replace("\\", "/")))
            photo = self._exact.get(_normal(joined))
            if photo is None and beside:
                photo = self._by_stem.get((document.folder, document.stem))
            if photo := photo or self._by_last_steps(document, path):
                self._used.add(photo)
                return photo
        return None

    def unused(self) -> list[tuple[str, File]]:
        """Returns the photos that no document asked for, each after its part."""
        return [(place_of(f.folder).part, f) for f in self._files if f not in self._used]

    def _by_last_steps(self, document: File, path: str) -> File | None:
        found = next((self._by_ending[e] for e in _endings(path) if e in self._by_ending), [])
        if part := part_of(document, None):
            # Where this part has photos of its own, one in another part is another photo.
            allowed = part if part in self._parts else None
            found = [file for file in found if allowed in (None, place_of(file.folder).part)]
        if len(found) > 1:
            home = place_of(document.folder).rest
            found = [file for file in found if place_of(file.folder).rest == home] or found
        if len(found) > 1:
            raise FilitError(f"{document}: {quoted(path)} could be {found[0]} or {found[1]}.")
        return found[0] if found else None


def _normal(path: str) -> str:
    return unicodedata.normalize("NFC", path)


def _endings(path: str) -> list[str]:
    """Returns `a/b/c`, `b/c` and `c`, without case."""
    steps = _normal(path).casefold().replace("\\", "/").split("/")[-8:]
    return ["/".join(steps[start:]) for start in range(len(steps))]
