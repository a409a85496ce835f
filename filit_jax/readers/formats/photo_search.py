"""Finding the photos that annotation files name.

Exports keep the paths of another machine, so a path may match by its last steps alone. Only files
that the tree lists are ever matched, so no path can lead outside the data.
"""

import collections
import functools
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from filit_jax.messages import quoted
from filit_jax.readers.formats.documents import Document
from filit_jax.readers.formats.path_roles import part_of, place_of
from filit_jax.readers.outlines import Record
from filit_jax.readers.tree import File


class _Match(NamedTuple):
    """A photo that a path may mean.

    Attributes:
      near: whether the photo lies in the annotation file's own branch of the data.
      whole: whether every step of the path agrees.
      steps: how many of the path's last steps agree.
    """

    photo: File
    near: bool
    whole: bool
    steps: int


def find_photos(
    documents: Sequence[Document], photos: Sequence[File]
) -> tuple[set[File], list[str]]:
    """Gives each record its photo, where that is there. Returns the photos used, and errors."""
    search = _Search(photos)
    found = [
        (record, search.matches(record, document.uploads))
        for document in documents
        for record in document.records
    ]
    # A match is dropped if a rival is better: its own photo is then simply missing.
    best: dict[object, tuple[int, ...]] = {}
    for record, matches in found:
        if len(matches) == 1:
            for contest, rank in _contests(record, matches[0]):
                best[contest] = max(best.get(contest, rank), rank)

    used = set()
    errors = []
    for record, matches in found:
        left = [
            match.photo
            for match in matches
            if all(rank >= best.get(contest, rank) for contest, rank in _contests(record, match))
        ]
        used.update(left)
        if len(left) > 1 and record.photo is None:
            errors.append(f"{record.file}: {quoted(record.path)} could be {left[0]} or {left[1]}.")
        if left and record.photo is None:
            record.photo = left[0]
    return used, errors


def without_upload_prefix(path: str) -> str:
    """Takes off what Label Studio puts before the name of an upload, and of a download."""
    return re.sub(r"(^|/)(?:[0-9a-f]{8}__)?(?:[0-9a-f]{8}-)?(?=[^/]*$)", r"\1", path, count=1)


def _contests(record: Record, match: _Match) -> Iterator[tuple[object, tuple[int, ...]]]:
    """Yields the groups of rivals that a match belongs to, each with its rank among them."""
    file = record.file
    folder = posixpath.dirname(record.path.replace("\\", "/"))
    agreement = (match.whole, match.steps)
    # A photo belongs to the annotation file that lies with it,
    yield ("photo", match.photo), (match.near,)
    # and within one file, to the path that agrees best.
    yield ("photo in file", file, match.photo), agreement
    # Where a stated folder has been found, its other photos are not sought elsewhere.
    yield ("stated folder", file.folder, folder), (match.near, *agreement)
    # Where a file calls a folder by its name, another folder's name does not mean it too.
    if folder and not re.match(r"/|\w+:", folder):
        yield ("real folder", file, match.photo.folder), agreement


class _Search:
    """Looks photos up by their paths, and by the last steps of those."""

    def __init__(self, photos: Sequence[File]) -> None:
        self._photos = photos
        self._parts = {place_of(photo.folder).part for photo in photos}
        self._by_path = {unicodedata.normalize("NFC", photo.name): photo for photo in photos}
        self._by_stem = collections.defaultdict(list)
        for photo in photos:
            self._by_stem[photo.folder, photo.stem].append(photo)
        self._by_ending = functools.cache(self._index)

    def matches(self, record: Record, uploads: bool) -> list[_Match]:
        """Returns the equally good matches of a record's path."""
        file = record.file
        paths = [record.path.replace("\\", "/")]
        if uploads:
            original = without_upload_prefix(paths[0])
            paths += [re.sub(r"[0-9a-f]{8}__(?=[^/]*$)", "", paths[0]), original]
            paths.append(original.replace("_", " "))
        for path in dict.fromkeys(paths):
            joined = posixpath.normpath(posixpath.join(file.folder, path))
            exact = [self._by_path.get(unicodedata.normalize("NFC", joined))]
            # A photo that was renamed with its own annotation file still has that file's stem.
            beside = [] if record.title else self._by_stem.get((file.folder, file.stem), [])[-1:]
            if photo := next(filter(None, exact + beside), None):
                return [_Match(photo, True, True, len(_steps(path)))]
            if matches := self._by_last_steps(file, path):
                return matches
        # Failing that, the photos' names are compared without their suffixes, and then as uploads.
        looser = [(False, True), (True, False), (True, True)] if uploads else [(False, True)]
        for as_upload, stem_only in looser:
            for path in paths:
                if matches := self._by_last_steps(file, path, as_upload, stem_only):
                    return matches
        return []

    def _index(self, as_upload: bool, stem_only: bool) -> dict[str, list[File]]:
        index = collections.defaultdict(list)
        for photo in self._photos:
            steps = _steps(posixpath.splitext(photo.name)[0] if stem_only else photo.name)
            if as_upload and steps:
                steps[-1] = _as_uploaded(steps[-1])
            for start in range(len(steps)):
                index["/".join(steps[start:])].append(photo)
        return index

    def _by_last_steps(
        self, file: File, path: str, as_upload: bool = False, stem_only: bool = False
    ) -> list[_Match]:
        index = self._by_ending(as_upload, stem_only)
        steps = _steps(path)
        for start in range(len(steps)):
            if photos := index.get("/".join(steps[start:])):
                break
        else:
            return []
        # If the file's part has photos of its own, one in another part is another photo.
        if (part := part_of(file)) and part in self._parts:
            photos = [photo for photo in photos if place_of(photo.folder).part == part]
        home = place_of(file.folder).rest
        nearby = [photo for photo in photos if place_of(photo.folder).rest.startswith(home)]
        at_home = [photo for photo in nearby if place_of(photo.folder).rest == home]
        return [
            _Match(photo, bool(nearby), start == 0, len(steps) - start)
            for photo in at_home or nearby or photos
        ]


def _steps(path: str) -> list[str]:
    """Returns the last few names in a path, without case."""
    steps = unicodedata.normalize("NFC", path).casefold().split("/")
    return [step for step in steps if step not in ("", ".", "..")][-8:]


def _as_uploaded(name: str) -> str:
    """Cleans a file name as Label Studio's web framework, Django, does on upload."""
    name = re.sub(r"^[0-9a-f]{8}__", "", name)
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))
