"""Annotation exports in JSON or XML, told apart by their content, and their records as pairs."""

import collections
import posixpath
from collections.abc import Callable, Sequence
from typing import Any

from filit_jax.errors import FilitError
from filit_jax.messages import some
from filit_jax.readers.formats import (
    coco,
    cvat,
    folders,
    isat,
    label_studio,
    labelme,
    panoptic,
    supervisely,
    via,
)
from filit_jax.readers.formats.documents import Document, Format
from filit_jax.readers.formats.list_search import has_any_class_list
from filit_jax.readers.formats.listing import Item, Listing, Request, Unreadable
from filit_jax.readers.formats.path_roles import map_name, pair_name, part_of, place_of
from filit_jax.readers.formats.photo_search import find_photos, without_upload_prefix
from filit_jax.readers.images import IMAGE_SUFFIXES
from filit_jax.readers.notes import summarise
from filit_jax.readers.orientation import DrawnOn, Siblings
from filit_jax.readers.outlines import Record
from filit_jax.readers.parsing import fields_of, read_json, read_xml
from filit_jax.readers.tree import File, Tree

# The other tools convert to these, and the result often lies beside its source. These then win.
_INTERCHANGE = (labelme.FORMAT, coco.FORMAT, label_studio.FORMAT)
_OTHERS = (panoptic.FORMAT, isat.FORMAT, supervisely.FORMAT, via.FORMAT)
# These lie beside COCO's instances and would only repeat them.
_COCO_EXTRAS = ("captions_", "person_keypoints_", "image_info_")
# How many of a file's photos are looked at to learn whether it was drawn on unturned pixels.
_MAX_SIBLINGS = 200

Broken = dict[File, FilitError]


def find_json(request: Request) -> Listing | None:
    """Reads every JSON file of a known format. Other JSON files are passed over."""
    files = [file for file in request.tree if file.suffix == ".json"]
    files = [file for file in files if not file.base.startswith(_COCO_EXTRAS)] or files
    return _read(request, files, read_json, (*_INTERCHANGE, *_OTHERS))


def find_xml(request: Request) -> Listing | None:
    """Reads CVAT's XML files. Other XML files are passed over."""
    files = [file for file in request.tree if file.suffix == ".xml" and cvat.may_be_export(file)]
    return _read(request, files, read_xml, (cvat.FORMAT,))


def to_listing(form: Format, documents: list[Document], tree: Tree, broken: Broken) -> Listing:
    """Pairs the records of `documents` with the photos of `tree`, and numbers their classes."""
    listing = Listing(form.name)
    maps = {record.map_file for document in documents for record in document.records}
    photos = [file for file in tree if file.suffix in IMAGE_SUFFIXES and file not in maps]
    used, listing.errors = find_photos(documents, photos)
    listing.lone_photos = [(place_of(p.folder).part, p) for p in photos if p not in used]
    if form.revise:
        listing.errors += form.revise(documents)
    listing.warnings = _warnings(documents)

    # Declared classes come first, as `revise` may have moved regions between documents.
    for document in documents:
        for name in document.classes:
            listing.table.add(name, document.file)
    for document in documents:
        shown = (region.name for record in document.records for region in record.regions)
        for name in dict.fromkeys(shown):
            listing.table.add(name, document.file)
        _set_siblings(document.records)
        for record in document.records:
            name, own_name, part = _names(record, document.uploads)
            labels = form.labels(record, listing.table)
            source = record.file.path
            listing.items.append(
                Item(name, own_name, part, source, labels, record.photo, record.title)
            )
    for file, failure in broken.items():
        listing.errors.append(str(failure))
        part = place_of(file.folder).part
        unreadable = Unreadable(str(failure))
        listing.items.append(
            Item(pair_name(file), map_name(file.name), part, file.path, unreadable, None)
        )
    return listing


def _read(
    request: Request, files: list[File], parse: Callable[[File], Any], formats: Sequence[Format]
) -> Listing | None:
    tree = request.tree
    documents: dict[Format, list[Document]] = collections.defaultdict(list)
    broken: Broken = {}
    for file in files:
        try:
            content = parse(file)
            if form := next((each for each in formats if each.recognises(content)), None):
                document = Document(file, form.name, tree)
                with fields_of(file, form.name):
                    form.read(document, content)
                documents[form].append(document)
        except FilitError as error:
            broken[file] = error

    usable = [form for form, own in documents.items() if any(each.records for each in own)]
    preferred = [form for form in usable if form in _INTERCHANGE]
    # Maps that lie beside their photos rank below the interchange formats, and above all others.
    if not preferred and (flat := folders.find_flat(request)):
        return flat
    if not usable:
        _explain_failure(request, [each for own in documents.values() for each in own], broken)
        return None
    chosen, *rivals = preferred or usable
    if rivals:
        raise FilitError(
            f"{documents[rivals[0]][0].file}: is {rivals[0].name}, but "
            f"{documents[chosen][0].file} is {chosen.name}. Keep one."
        )
    listing = to_listing(chosen, documents.pop(chosen), tree, broken)
    for form, own in documents.items():
        passed_over = some([document.file for document in own], 1)
        listing.warnings.append(f"{passed_over}: left out as {form.name}; {chosen.name} is read.")
    return listing


def _explain_failure(request: Request, documents: list[Document], broken: Broken) -> None:
    """Raises why no file gave a record, unless the labels may be elsewhere in the data."""
    has_maps = any(file.suffix in (".png", ".npy") for file in request.tree)
    if not documents and (not broken or (has_maps and has_any_class_list(request))):
        return
    reasons = [*map(str, broken.values()), *_warnings(documents)]
    raise FilitError(reasons[0] if reasons else f"{documents[0].file}: has no annotated photos.")


def _warnings(documents: list[Document]) -> list[str]:
    return summarise((str(each.file), note) for each in documents for note in each.notes)


def _set_siblings(records: list[Record]) -> None:
    """Lets each record whose orientation is unknown consult the other records of its file."""
    unknown = [record for record in records if record.drawn_on is DrawnOn.UNKNOWN]
    sizes = [(record.photo, record.size) for record in unknown if record.photo and record.size]
    if len(sizes) > 1:
        siblings = Siblings(tuple(sizes[:_MAX_SIBLINGS]))
        for record in unknown:
            record.siblings = siblings


def _names(record: Record, uploads: bool) -> tuple[str, str, str]:
    """Returns the pair's name, the map's own name, and their part."""
    file = record.file
    photo = record.photo
    if not record.title:
        # The annotation file is this photo's alone, so it gives the names.
        return pair_name(file), map_name(file.name), record.part or place_of(file.folder).part
    if isinstance(photo, File):
        return pair_name(photo), map_name(photo.name), record.part or part_of(file, photo)
    path = record.path
    if uploads:
        path = posixpath.basename(without_upload_prefix(path))
    name = map_name(path)
    return name, name, record.part or part_of(file)
