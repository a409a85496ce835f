"""Telling the folder of label maps from the folder of photos when their names are not our own."""

import collections
import re
from collections.abc import Callable, Iterator

from filit_jax.readers.formats.path_roles import LABEL_ENDING, loose_name, part_in_name, place_of
from filit_jax.readers.images import LOSSY_SUFFIXES
from filit_jax.readers.tree import File

# As in `trainannot`, `street_gt`, `GroundTruth` and `masks_png`.
_MAP_WORD = re.compile(r"annot|mask|label|truth|seg|(?<![a-z])(?:gt|anns?)(?![a-z])", re.IGNORECASE)
_MAP_SUFFIX = re.compile(r"[_ -]?(?:annot\w*|masks?|labels?|seg\w*|gt)(?=/|$)", re.IGNORECASE)
_SAMPLES = 3


def find_twins(
    images: list[File], is_map: Callable[[File], bool], by_content: bool
) -> dict[str, str]:
    """Returns the folder of photos for each folder of maps that has files of the same names.

    Args:
      images: the image files of the data.
      is_map: tells whether a file can be decoded through its class list.
      by_content: whether that alone may mark a folder as maps, where no name or file type does.
    """
    folders = collections.defaultdict(list)
    for file in images:
        folders[file.folder].append(file)
    names = {folder: {_bare(file) for file in files} for folder, files in folders.items()}

    def lossy(folder: str) -> bool:
        return all(file.suffix in LOSSY_SUFFIXES for file in folders[folder])

    def decodes(folder: str) -> bool:
        return any(map(is_map, folders[folder][:_SAMPLES]))

    def marks(folder: str) -> int:
        endings = all(LABEL_ENDING.search(file.stem) for file in folders[folder])
        return len(_MAP_WORD.findall(folder)) + endings - (place_of(folder).role == "photo")

    def holds_maps_of(maps: str, photos: str) -> bool:
        if lossy(photos) or lossy(maps):
            return not lossy(maps)
        if marks(maps) != marks(photos):
            # Where photos are not needed, both folders may well hold maps.
            return marks(maps) > marks(photos) and (by_content or not decodes(photos))
        return by_content and decodes(maps) and not decodes(photos)

    twins = {}
    for folder, others in _neighbours(list(folders)):
        related = [other for other in others if not names[folder].isdisjoint(names[other])]
        # `trainannot` goes with `train`, even if `val` has files of the same names.
        named = [other for other in related if other == _MAP_SUFFIX.sub("", folder)]
        same_part = [other for other in related if _part(other) == _part(folder)]
        found = [other for other in named or same_part if holds_maps_of(folder, other)]
        if len(found) == 1:
            twins[folder] = found[0]
    return twins


def _bare(file: File) -> str:
    return loose_name(LABEL_ENDING.sub("", file.stem))


def _part(folder: str) -> str:
    return part_in_name(_MAP_SUFFIX.sub("", folder))


def _neighbours(folders: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder with those whose path differs from its own in one step."""
    if len(folders) == 2:
        yield folders[0], folders[1:]
        yield folders[1], folders[:1]
        return

    def patterns(folder: str) -> list[tuple[str, ...]]:
        steps = folder.split("/")
        return [(*steps[:i], "/", *steps[i + 1 :]) for i in range(len(steps))]

    alike = collections.defaultdict(list)
    for folder in folders:
        for pattern in patterns(folder):
            alike[pattern].append(folder)
    for folder in folders:
        # Many siblings are scenes or cities, and comparing them all would take quadratic time.
        groups = [alike[pattern] for pattern in patterns(folder) if len(alike[pattern]) <= 20]
        yield folder, [other for group in groups for other in group if other != folder]
