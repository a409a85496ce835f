"""Finding the class list that goes with a label map."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from filit_jax.errors import FilitError
from filit_jax.readers.formats.listing import Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.parsing import read_json
from filit_jax.readers.tree import File, Tree

# A file of one of these names is the class list, even in a public data set. The first one wins.
_LIST_NAMES = ("classes.txt", "labelmap.txt", "_classes.csv", "class_names.txt", "label_colors.txt")
# These are used only where there is no other list, as they may serve another purpose.
_SPARE_NAMES = (
    "class_dict.csv",
    "classes.csv",
    "mask_color_map.json",
    "mask_grayscale_map.json",
    "label_names.txt",
    "classification.txt",
    "labels.txt",
    "labels.csv",
)
_SPARE_PATTERN = re.compile(r".*(?:class|colou?r|label_?map).*\.(?:csv|tsv|txt)", re.IGNORECASE)


def has_class_list(request: Request) -> bool:
    """Tells whether a class list was given, lies in the data, or lies just above it."""
    return bool(request.legend or lists_in(request.tree) or list_above(request.tree.path))


def has_any_class_list(request: Request) -> bool:
    """Like `has_class_list`, but a spare list counts too."""
    tree = request.tree
    return has_class_list(request) or bool(spare_lists_in(tree) or spare_list_above(tree.path))


def lists_in(tree: Tree) -> dict[str, File]:
    """Returns the class list of each folder that has one."""
    found = [file for file in tree if file.base.lower() in _LIST_NAMES]
    return _first_in_each_folder(found, _LIST_NAMES)


def spare_lists_in(tree: Tree) -> dict[str, File]:
    """Returns, by folder, the files that are class lists if there is no other."""
    named = [file for file in tree if file.base.lower() in _SPARE_NAMES]
    found = named or [
        file for file in tree if _SPARE_PATTERN.fullmatch(file.base) or _is_colour_map(file)
    ]
    return _first_in_each_folder(found, _SPARE_NAMES)


def list_above(path: Path) -> File | None:
    """Finds the class list of the data set that `path` is a piece of."""
    return file_above(path, _LIST_NAMES)


def spare_list_above(path: Path) -> File | None:
    """Like `list_above`, for spare lists."""
    return file_above(path, _SPARE_NAMES)


def nearest(by_folder: dict[str, File], folder: str, above: File | None) -> File | None:
    """Returns the file in or over `folder`, else `above`, else the only one in the data."""
    steps = folder.split("/")
    for end in range(len(steps), -1, -1):
        if file := by_folder.get("/".join(steps[:end])):
            return file
    # A list that was put with the photos, or in another part, is still the only one meant.
    return above or (next(iter(by_folder.values())) if len(by_folder) == 1 else None)


def file_above(path: Path, names: Sequence[str]) -> File | None:
    """Finds one of `names` at most one folder up, or two up from an enclosing folder of labels.

    Looking further would pick up files that belong to other data.
    """
    for start in dict.fromkeys((path.absolute(), path.resolve())):
        folders = [start, *start.parents] if start.is_dir() else list(start.parents)
        labels = [i for i, each in enumerate(folders[:4]) if place_of(each.name).role == "label"]
        reach = labels[0] + 2 if labels else 1
        if path.suffix.lower() == ".zip":
            reach = 0
        for folder in folders[: reach + 1]:
            for name in names:
                if (folder / name).is_file():
                    return File(folder, name)
    return None


def _first_in_each_folder(files: list[File], order: Sequence[str]) -> dict[str, File]:
    ranks = {name: rank for rank, name in enumerate(order)}
    by_folder: dict[str, File] = {}
    for file in sorted(files, key=lambda file: ranks.get(file.base.lower(), len(order))):
        by_folder.setdefault(file.folder, file)
    return by_folder


def _is_colour_map(file: File) -> bool:
    """Tells whether a file is X-AnyLabeling's class list, which users name as they like."""
    with contextlib.suppress(FilitError):
        match file.suffix == ".json" and read_json(file):
            case {"type": "rgb" | "grayscale", "colors": dict()}:
                return True
    return False
