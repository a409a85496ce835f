"""Telling a format from its files."""

import dataclasses
from pathlib import Path

from filit_jax.errors import FilitError
from filit_jax.readers.formats import celeba, exports, folders, label_studio, public, voc
from filit_jax.readers.formats.listing import Listing, Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.legends import Legend
from filit_jax.readers.tree import File, Tree, open_tree

# The most particular come first. Maps with a class list come before JSON, which they were
# probably made from and which is slower to read.
_READERS = (
    celeba.find,
    voc.find,
    public.find_cityscapes,
    public.find_deepfashion,
    public.find_ade20k,
    public.find_coco_stuff,
    folders.find_marked,
    exports.find,
)


def list_data(path: Path, *, photos: bool = True, legend: Legend | None = None) -> Listing:
    """Lists the label maps at `path`, in whatever format, with their photos if `photos`."""
    tree = open_tree(path)
    if photos and path.is_file() and path.suffix.lower() == ".json":
        tree = _with_photos(path)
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
    return folders.read_masks(request, "")


def _with_photos(document: Path) -> Tree:
    """Returns one JSON file with the other files of its data set, but no other annotations."""
    folder = document.absolute().parent
    root = folder.parent if place_of(folder.name).role == "label" else folder
    name = document.absolute().relative_to(root).as_posix()

    def wanted(file: File) -> bool:
        return file.name == name or (
            file.suffix not in (".json", ".txt", ".csv") and place_of(file.folder).role != "label"
        )

    return dataclasses.replace(open_tree(root).where(wanted), path=document)
