"""Telling a format from its files."""

import dataclasses
from pathlib import Path

from filit_jax.errors import FilitError
from filit_jax.readers.formats import (
    celeba,
    exports,
    folders,
    label_studio,
    labelme_folders,
    public,
    voc,
    yolo,
)
from filit_jax.readers.formats.listing import Listing, Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.formats.unread import refuse_unread
from filit_jax.readers.formats.yolo_settings import NAME_LISTS
from filit_jax.readers.images import IMAGE_SUFFIXES
from filit_jax.readers.legends import Legend
from filit_jax.readers.parsing import YAML_SUFFIXES
from filit_jax.readers.tree import File, Tree, open_tree

# The first reader that finds its files wins, so the most particular layouts come first.
# Maps with a class list come before annotation files, from which they were probably made.
_READERS = (
    celeba.find,
    voc.find,
    public.find_cityscapes,
    public.find_deepfashion,
    public.find_ade20k,
    public.find_coco_stuff,
    folders.find_marked,
    exports.find_json,
    exports.find_xml,
    yolo.find,
    labelme_folders.find,
)


def list_data(path: Path, *, photos: bool = True, legend: Legend | None = None) -> Listing:
    """Lists the label maps at `path`, in whatever format, with their photos if `photos`."""
    tree = open_tree(path)
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix in YAML_SUFFIXES or (photos and suffix in (".json", ".xml")):
        tree = _with_its_data(path)
    brushes = [file for file in tree if label_studio.BRUSH_FILE.fullmatch(file.base)]
    if brushes:
        tree = tree.where(lambda file: not label_studio.BRUSH_FILE.fullmatch(file.base))
    request = Request(tree, photos, legend)
    for find in _READERS:
        if listing := find(request):
            return listing
    if brushes:
        raise FilitError(
            f"{brushes[0]}: Label Studio's brush files do not say which photo they belong to. "
            "Export the project as JSON, and put that with the photos."
        )
    try:
        return folders.read_masks(request, "")
    except folders.NoMaps:
        refuse_unread(tree)
        raise


def _with_its_data(document: Path) -> Tree:
    """Returns one annotation file with the other files of its data set, but no other labels."""
    folder = document.absolute().parent
    root = folder.parent if place_of(folder.name).role == "label" else folder
    name = document.absolute().relative_to(root).as_posix()
    # A panoptic file's PNGs are in a folder of its name, and a YOLO YAML's labels are text files.
    own_folder = name.removesuffix(document.suffix) + "/"
    is_yolo = document.suffix.lower() in YAML_SUFFIXES

    def wanted(file: File) -> bool:
        if file.name == name or file.name.startswith(own_folder):
            return True
        if is_yolo and file.suffix == ".txt":
            return file.base.lower() not in NAME_LISTS
        return file.suffix in IMAGE_SUFFIXES and place_of(file.folder).role != "label"

    return dataclasses.replace(open_tree(root).where(wanted), path=document)
