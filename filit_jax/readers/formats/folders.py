"""Label maps as image files beside a class list: our own form, and the base of the others."""

import collections
import functools
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from filit_jax.data.classes import class_key
from filit_jax.errors import FilitError
from filit_jax.readers.formats.listing import Item, Listing, Request
from filit_jax.readers.formats.path_roles import (
    LABEL_ENDING,
    PHOTO_ENDING,
    map_name,
    pair_name,
    place_of,
)
from filit_jax.readers.images import IMAGE_SUFFIXES, LOSSY_SUFFIXES
from filit_jax.readers.legends import LIST_NAMES, Legend, read_legend
from filit_jax.readers.masks import MaskFile
from filit_jax.readers.tree import File, Tree


def find_marked(request: Request) -> Listing | None:
    """Reads maps that a class list and their folder or name mark as such."""
    marked = [file for file in _marked(_images(request.tree)) if file.suffix not in LOSSY_SUFFIXES]
    if marked and has_class_list(request):
        return read_masks(request, "")
    return None


def has_class_list(request: Request) -> bool:
    """Tells whether a class list was given, lies in the data, or lies just above it."""
    return bool(request.legend or lists_in(request.tree) or _list_above(request.tree.path))


def lists_in(tree: Tree) -> dict[str, File]:
    """Returns the class list of each folder that has one."""
    found = [file for file in tree if file.base.lower() in LIST_NAMES]
    found.sort(key=lambda file: -LIST_NAMES.index(file.base.lower()))
    return {file.folder: file for file in found}


def read_masks(request: Request, form: str, standard: Legend | None = None) -> Listing:
    """Pairs the label maps of a tree with its photos, by name.

    Args:
      request: what to read.
      form: the format's name; if empty, the class list's name decides it.
      standard: the class list for maps that come without one.
    """
    tree = request.tree
    masks, photos = _sort_out(_images(tree), request.photos)
    if not masks:
        raise FilitError(
            f"{tree}: holds no label maps. Expected images/, labels/ and classes.txt, "
            "or an export of masks or JSON from LabelMe, CVAT, Label Studio or Roboflow."
        )
    listing = Listing(form or "Folders")
    lists, read = lists_in(tree), functools.cache(read_legend)
    # A whole public data set, with a label folder of its own, owes nothing to what lies above it.
    home = masks[0].folder
    whole = standard and place_of(home).role == "label" and "labels" not in home.split("/")
    above = None if whole else _list_above(tree.path)
    legends: dict[str, Legend] = {}
    for folder in dict.fromkeys(mask.folder for mask in masks):
        file = next((lists[each] for each in _upwards(folder) if each in lists), above)
        # A list that was put with the photos, or in the other part, is still the only one meant.
        file = file or (next(iter(lists.values())) if len(lists) == 1 else None)
        legend = request.legend or (read(file) if file else standard)
        if legend is None and masks[0].base.endswith("_seg.png"):
            raise FilitError(
                f"{masks[0]}: has no class list. If it is from the full release of ADE20K, use "
                "ADEChallengeData2016.zip instead; if it is your own, add a classes.txt."
            )
        if legend is None:
            raise FilitError(
                f"{tree}: no class list says what the pixel values mean. Put a classes.txt with "
                'lines such as "1 sky" beside the label maps'
                + ("." if request.photos else ", or name one with --classes.")
            )
        legends[folder] = legend
        if file and not form and file.base.lower() == "_classes.csv":
            listing.form = "Roboflow PNG masks"
    for legend in dict.fromkeys(legends.values()):
        for name in legend.names:
            listing.table.add(name, legend.source)

    find, taken = _photo_finder(photos), set()
    for mask in masks:
        found = find(mask)
        photo = found[0] if found else None
        if len(found) > 1:
            listing.errors.append(f"{mask}: both {found[0]} and {found[1]} could be its photo.")
        taken.update(found)
        labels = MaskFile(mask, legends[mask.folder], listing.table)
        part = place_of(mask.folder).part
        name = pair_name(photo or mask)
        listing.items.append(Item(name, map_name(mask.name), part, mask.path, labels, photo))
    listing.lone_photos = [(place_of(p.folder).part, p) for p in photos if p not in taken]
    return listing


def _images(tree: Tree) -> list[File]:
    return [file for file in tree if file.suffix in IMAGE_SUFFIXES or file.suffix == ".npy"]


def _marked(files: list[File]) -> list[File]:
    in_folders = [file for file in files if place_of(file.folder).role == "label"]
    return in_folders or [file for file in files if LABEL_ENDING.search(file.stem)]


def _sort_out(files: list[File], need_photos: bool) -> tuple[list[File], list[File]]:
    """Returns the label maps and the photos among `files`."""
    masks = _marked(files)
    if not masks:
        # In one flat folder, 1.png beside 1.jpg is its label map.
        jpegs = {(f.folder, f.stem) for f in files if f.suffix in LOSSY_SUFFIXES}
        masks = [f for f in files if f.suffix not in LOSSY_SUFFIXES and (f.folder, f.stem) in jpegs]
    marked = set(masks)
    others = [file for file in files if file not in marked and file.suffix != ".npy"]
    in_folders = [file for file in others if place_of(file.folder).role == "photo"]
    if need_photos or (masks and in_folders):
        return masks, in_folders or others
    # Where maps alone are wanted, a file is one unless something shows it to be a photo.
    find = _photo_finder(others)
    photos = {photo for mask in masks for photo in find(mask)}
    if photos:
        photos.update(file for file in others if file.suffix in LOSSY_SUFFIXES)
    return [file for file in files if file not in photos], []


def _photo_finder(photos: list[File]) -> Callable[[File], list[File]]:
    """Returns a look-up by part and name, which prefers an exact match to a loose one."""
    exact, loose = collections.defaultdict(list), collections.defaultdict(list)
    for photo in photos:
        part, name = place_of(photo.folder).part, unicodedata.normalize("NFC", pair_name(photo))
        exact[part, name].append(photo)
        loose[part, class_key(PHOTO_ENDING.sub("", name))].append(photo)

    def find(mask: File) -> list[File]:
        part, name = place_of(mask.folder).part, unicodedata.normalize("NFC", pair_name(mask))
        bare = LABEL_ENDING.sub("", name)
        return (
            exact.get((part, name))
            or exact.get((part, bare))
            or loose.get((part, class_key(PHOTO_ENDING.sub("", name))))
            or loose.get((part, class_key(PHOTO_ENDING.sub("", bare))), [])
        )

    return find


def _upwards(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]
    yield ""


def _list_above(path: Path) -> File | None:
    """Finds the class list of the data set that `path` is a piece of.

    That is at most one folder up, or two up from an enclosing folder of label maps. Looking
    further would pick up lists that belong to other data.
    """
    for start in dict.fromkeys((path.absolute(), path.resolve())):
        folders = [start, *start.parents] if start.is_dir() else list(start.parents)
        labels = [i for i, each in enumerate(folders[:4]) if place_of(each.name).role == "label"]
        reach = 0 if path.suffix.lower() == ".zip" else labels[0] + 2 if labels else 1
        for folder in folders[: reach + 1]:
            for name in LIST_NAMES:
                if (folder / name).is_file():
                    return File(folder, name)
    return None
