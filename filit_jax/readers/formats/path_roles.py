"""What a file's place and name say: photo or label map, which part, and which pair."""

import functools
import posixpath
import re
from typing import NamedTuple

from filit_jax.data.classes import class_key
from filit_jax.readers.tree import File

_PHOTO = "images?|imgs?|photos?|pictures|jpegimages|leftimg8bit|imgsfine|celeba-hq-img"
_LABEL = "labels?|masks?|annotations?|segm|segmentations?|parsing|segmentationclass|gtfine|gtcoarse"
_PART = (
    r"(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))(?:20\d\d)?"
)
_FOLDER = re.compile(
    rf"(?:{_PART}(?:[_-](?=.)|$))?(?:(?P<photo>{_PHOTO})|(?P<label>{_LABEL}))?", re.IGNORECASE
)
LABEL_ENDING = re.compile(
    r"(?:[_.-](?:masks?|labels?|seg|segm|segmentation|gt|l)"
    r"|_gt(?:fine|coarse)_(?:labelids|labeltrainids|color))$",
    re.IGNORECASE,
)
_PHOTO_ENDING = re.compile(
    r"(?:[_-](?:leftimg8bit|image|img|photo|rgb)|\.jpe?g|\.png)$", re.IGNORECASE
)


class Place(NamedTuple):
    """A folder's role ("photo", "label" or ""), its part, and what is left of its path."""

    role: str
    part: str
    rest: str


@functools.lru_cache(maxsize=4096)
def place_of(folder: str) -> Place:
    """Reads a relative folder such as `train/labels/a`, `labels/train/a` or `train_label/a`."""
    role = part = rest = ""
    for step in filter(None, folder.split("/")):
        match = _FOLDER.fullmatch(step)
        found = [group for group, text in match.groupdict().items() if text] if match else []
        roles = [each for each in found if each in ("photo", "label")]
        parts = [each for each in found if each not in roles and not part]
        # The innermost folder gives the role, and the outermost the part.
        role = roles[0] if roles else role
        part = parts[0] if parts else part
        if not roles and not parts:
            rest += f"{step}/"
    return Place(role, part, rest)


@functools.lru_cache(maxsize=4096)
def part_in_name(name: str) -> str:
    """Returns the part that a name such as `instances_val2017` speaks of, or ""."""
    return place_of("/".join(re.split(r"[_. -]", name))).part


def part_of(document: File, photo: File | None = None) -> str:
    """Returns the part that an annotation file's place or name, or its photo's place, speaks of."""
    return (
        place_of(document.folder).part
        or part_in_name(document.stem)
        or (place_of(photo.folder).part if photo else "")
    )


def loose_name(name: str) -> str:
    """Returns a pair's name without case, and without an ending such as `_image` or `.jpg`."""
    return class_key(_PHOTO_ENDING.sub("", name))


def pair_name(file: File) -> str:
    """Returns a file's path without its suffix and the folders that give its role and part."""
    return place_of(file.folder).rest + file.stem


def map_name(path: str) -> str:
    """Returns `path` without its suffix, and without any step that could leave a folder."""
    steps = re.split(r"[/\\]", posixpath.splitext(path)[0])
    kept = [re.sub(r"^(\w):|\x00", r"\1_", step) for step in steps if step.strip(". ")]
    return "/".join(kept) or "map"
