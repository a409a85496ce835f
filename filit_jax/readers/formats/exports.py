"""Annotation exports in JSON, told apart by their content."""

from filit_jax.errors import FilitError
from filit_jax.readers.formats import coco, label_studio, labelme
from filit_jax.readers.formats.documents import Photos, fields_of, read_json
from filit_jax.readers.formats.folders import has_class_list
from filit_jax.readers.formats.listing import Item, Listing, Request, Unreadable
from filit_jax.readers.formats.path_roles import map_name, pair_name, place_of
from filit_jax.readers.tree import File

# These lie beside COCO's instances and would only repeat them.
_COCO_EXTRAS = ("captions_", "person_keypoints_", "image_info_")


def find(request: Request) -> Listing | None:
    """Reads every JSON file of a known format. Other JSON files are passed over."""
    tree = request.tree
    files = [file for file in tree if file.suffix == ".json"]
    files = [file for file in files if not file.base.startswith(_COCO_EXTRAS)] or files
    if not files:
        return None
    listing, photos = Listing(""), Photos(tree)
    first: File | None = None
    broken: dict[File, FilitError] = {}
    for file in files:
        try:
            document = read_json(file)
            reader = next(
                (r for r in (labelme, coco, label_studio) if r.recognises(document)), None
            )
            if reader is None:
                continue
            if first and listing.form != reader.FORM:
                raise FilitError(
                    f"{file}: is {reader.FORM}, but {first} is {listing.form}. Keep one."
                )
            first, listing.form = first or file, reader.FORM
            with fields_of(file, reader.FORM):
                reader.add(listing, file, document, photos)
        except FilitError as error:
            broken[file] = error
    if first is None:
        # A broken file is worth a word only if nothing else here could be the labels.
        masks = any(file.suffix in (".png", ".npy") for file in tree)
        if not broken or (masks and has_class_list(request)):
            return None
    if not listing.items:
        reasons = [*map(str, broken.values()), *listing.warnings]
        raise FilitError(reasons[0] if reasons else f"{first}: has no annotated photos.")
    for file, failure in broken.items():
        listing.errors.append(str(failure))
        part, labels = place_of(file.folder).part, Unreadable(str(failure))
        listing.items.append(
            Item(pair_name(file), map_name(file.name), part, file.path, labels, None)
        )
    listing.lone_photos = photos.unused()
    return listing
