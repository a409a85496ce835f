"""Label maps as image files beside a class list: our own form, and the base of the others."""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Mapping

import numpy as np

from filit_jax.data.classes import ClassTable
from filit_jax.errors import FilitError
from filit_jax.readers.formats import list_search
from filit_jax.readers.formats.listing import Item, Listing, Request
from filit_jax.readers.formats.path_roles import (
    LABEL_ENDING,
    loose_name,
    map_name,
    pair_name,
    place_of,
)
from filit_jax.readers.formats.twin_folders import find_twins
from filit_jax.readers.images import IMAGE_SUFFIXES, LOSSY_SUFFIXES
from filit_jax.readers.legends import Legend, NoValues, read_legend
from filit_jax.readers.masks import Decoded, Labels, MaskFile
from filit_jax.readers.orientation import DrawnOn, align, header_if_readable
from filit_jax.readers.tree import File, Tree


class NoMaps(FilitError):
    """Nothing marks any file as a label map, so the labels may be in a format that is not read."""


def find_marked(request: Request) -> Listing | None:
    """Reads maps that a class list and their folder or name mark as such."""
    marked = [file for file in _marked(_images(request.tree)) if file.suffix not in LOSSY_SUFFIXES]
    return _read_if_listed(request) if marked else None


def find_flat(request: Request) -> Listing | None:
    """Reads maps that a class list and a JPEG of the same name mark as such."""
    return _read_if_listed(request) if _beside_jpegs(_images(request.tree)) else None


def read_masks(
    request: Request,
    form: str,
    standard: Legend | None = None,
    instances: Mapping[File, File] | None = None,
) -> Listing:
    """Pairs the label maps of a tree with its photos, by name.

    Args:
      request: what to read.
      form: the format's name; if empty, the class list's name decides it.
      standard: the class list for maps that come without one.
      instances: the image of instances for each label map that has one.
    """
    tree = request.tree
    images = _images(tree)
    masks, photos = _sort_out(images, request.photos)
    lists = _ClassLists(request, standard, masks)
    find = _photo_finder(photos)
    if not standard and not any(map(find, masks)):
        twins = find_twins(images, lists.decodes, by_content=request.photos)
        if twins:
            masks, photos = _sort_out_twins(images, masks, twins)
            find = _photo_finder(photos, twins)
    if not masks:
        raise NoMaps(
            f"{tree}: holds no label maps. Expected images/, labels/ and classes.txt, or an export "
            "from LabelMe, CVAT, Label Studio, Roboflow, Supervisely, VIA or ISAT, or COCO or YOLO."
        )

    listing = Listing(form or "Folders")
    legends = {folder: lists.legend(folder) for folder in dict.fromkeys(m.folder for m in masks)}
    for legend in dict.fromkeys(legends.values()):
        for name in legend.names:
            listing.table.add(name, legend.source)
        if not form and legend.source.lower().endswith("/_classes.csv"):
            listing.form = "Roboflow PNG masks"

    taken = set()
    for mask in masks:
        found = find(mask)
        photo = found[0] if found else None
        if len(found) > 1:
            listing.errors.append(f"{mask}: both {found[0]} and {found[1]} could be its photo.")
        taken.update(found)
        legend = legends[mask.folder]
        labels: Labels = MaskFile(mask, legend, listing.table, (instances or {}).get(mask))
        # X-AnyLabeling's class list is the only one in JSON.
        if photo and legend.source.lower().endswith(".json"):
            labels = _OnStoredPixels(labels, photo)
        part = place_of((photo or mask).folder).part
        name = pair_name(photo or mask)
        listing.items.append(Item(name, map_name(mask.name), part, mask.path, labels, photo))
    listing.lone_photos = [(place_of(p.folder).part, p) for p in photos if p not in taken]
    return listing


def _read_if_listed(request: Request) -> Listing | None:
    try:
        return read_masks(request, "") if list_search.has_class_list(request) else None
    except NoValues:
        # A list of names alone belongs to other labels, such as YOLO's.
        return None


class _ClassLists:
    """The class list for each folder of maps."""

    def __init__(self, request: Request, standard: Legend | None, masks: list[File]) -> None:
        tree = request.tree
        self._request = request
        self._standard = standard
        self._masks = masks
        self._read = functools.cache(read_legend)
        self._lists = list_search.lists_in(tree)
        # A whole public data set, with its own folder of labels, ignores the lists above it.
        home = masks[0].folder if masks else ""
        whole = standard and place_of(home).role == "label" and "labels" not in home.split("/")
        self._above = None if whole else list_search.list_above(tree.path)
        if not (request.legend or standard or self._lists or self._above):
            self._lists = list_search.spare_lists_in(tree)
            self._above = list_search.spare_list_above(tree.path)

    def legend(self, folder: str) -> Legend:
        """Returns the list that was given, else the nearest one, else the standard one."""
        request = self._request
        file = list_search.nearest(self._lists, folder, self._above)
        if legend := request.legend or (self._read(file) if file else self._standard):
            return legend
        if self._masks and self._masks[0].base.endswith("_seg.png"):
            raise FilitError(
                f"{self._masks[0]}: has no class list. If it is from the full release of ADE20K, "
                "use ADEChallengeData2016.zip instead; if it is your own, add a classes.txt."
            )
        failure = FilitError if request.photos or _marked(self._masks) else NoMaps
        raise failure(
            f"{request.tree}: no class list says what the pixel values mean. Put a classes.txt "
            'with lines such as "1 sky" beside the label maps'
            + ("." if request.photos else ", or name one with --classes.")
        )

    def decodes(self, file: File) -> bool:
        """Tells whether a file is a label map that its class list explains."""
        try:
            legend = self.legend(file.folder)
            table = ClassTable()
            for name in legend.names:
                table.add(name, legend.source)
            MaskFile(file, legend, table).decode()
        except FilitError:
            return False
        return True


@dataclasses.dataclass(frozen=True)
class _OnStoredPixels:
    """A map from X-AnyLabeling, which shows a photo without applying its EXIF tag."""

    mask: Labels
    photo: File

    def stamp(self) -> str:
        return f"{self.mask.stamp()} stored"

    def decode(self) -> Decoded:
        decoded = self.mask.decode()
        labels, _ = align(decoded.labels, header_if_readable(self.photo), DrawnOn.STORED)
        return decoded._replace(labels=labels.astype(np.int16, copy=False))

    def instances(self) -> None:
        return None


def _images(tree: Tree) -> list[File]:
    return [file for file in tree if file.suffix in IMAGE_SUFFIXES or file.suffix == ".npy"]


def _marked(files: list[File]) -> list[File]:
    in_folders = [file for file in files if place_of(file.folder).role == "label"]
    return in_folders or [file for file in files if LABEL_ENDING.search(file.stem)]


def _beside_jpegs(files: list[File]) -> list[File]:
    """In one flat folder, 1.png beside 1.jpg is its label map."""
    jpegs = {(f.folder, f.stem) for f in files if f.suffix in LOSSY_SUFFIXES}
    return [f for f in files if f.suffix not in LOSSY_SUFFIXES and (f.folder, f.stem) in jpegs]


def _sort_out(files: list[File], need_photos: bool) -> tuple[list[File], list[File]]:
    """Returns the label maps and the photos among `files`."""
    masks = _marked(files) or _beside_jpegs(files)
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


def _sort_out_twins(
    files: list[File], known_masks: list[File], twins: Mapping[str, str]
) -> tuple[list[File], list[File]]:
    """Like `_sort_out`, given the folder of photos for each folder of maps."""
    photo_folders = set(twins.values())
    known = {file for file in known_masks if file.folder not in photo_folders}
    masks = [file for file in files if file.folder in twins or file in known]
    return masks, [file for file in files if file.folder not in twins and file not in known]


def _photo_finder(
    photos: list[File], twins: Mapping[str, str] | None = None
) -> Callable[[File], list[File]]:
    """Returns a look-up by part and name, which prefers an exact match to a loose one."""
    exact = collections.defaultdict(list)
    loose = collections.defaultdict(list)
    for photo in photos:
        part = place_of(photo.folder).part
        name = unicodedata.normalize("NFC", pair_name(photo))
        exact[part, name].append(photo)
        loose[part, loose_name(name)].append(photo)

    def find(mask: File) -> list[File]:
        _, part, rest = place_of((twins or {}).get(mask.folder, mask.folder))
        name = unicodedata.normalize("NFC", rest + mask.stem)
        bare = LABEL_ENDING.sub("", name)
        return (
            exact.get((part, name))
            or exact.get((part, bare))
            or loose.get((part, loose_name(name)))
            or loose.get((part, loose_name(bare)), [])
        )

    return find
