"""The layout of Pascal VOC, which CVAT's mask export and LabelMe's converter share."""

import dataclasses
import re

from filit_jax.errors import FilitError
from filit_jax.readers.formats.folders import read_masks
from filit_jax.readers.formats.list_search import lists_in
from filit_jax.readers.formats.listing import Listing, Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.legends import standard_legend
from filit_jax.readers.masks import MaskFile

# Instance masks, previews, and second copies of the class masks.
_OTHER_FOLDERS = re.compile(r"(?:^|/)Segmentation(?:Object\w*|Class\w+)/")


def find(request: Request) -> Listing | None:
    """Reads SegmentationClass, with the parts that ImageSets/Segmentation lists."""
    whole = request.tree
    above = whole.path.absolute().parts[-2:]
    if "SegmentationClass" not in above and not any("SegmentationClass/" in f.name for f in whole):
        if "SegmentationObject" in above or any("SegmentationObject/" in f.name for f in whole):
            raise FilitError(
                f"{whole}: SegmentationObject holds instances, not classes. "
                "Give the whole export, with SegmentationClass."
            )
        return None
    tree = whole.where(lambda file: not _OTHER_FOLDERS.search(file.name))
    cvat = any(file.base == "labelmap.txt" for file in lists_in(tree).values())
    standard = standard_legend("voc")
    listing = read_masks(
        dataclasses.replace(request, tree=tree),
        "CVAT masks" if cvat else "Pascal VOC",
        standard,
        instances={
            file: whole.files[name]
            for file in tree
            if (name := file.name.replace("SegmentationClass/", "SegmentationObject/")) != file.name
            and name in whole.files
        },
    )
    first = listing.items[0]
    assumed = isinstance(first.labels, MaskFile) and first.labels.legend is standard
    if assumed and not re.fullmatch(r"(\d{4}_)?\d{6}", first.source.stem):
        listing.warnings.append(
            f"{tree}: has no class list, so the 20 classes of Pascal VOC are assumed. "
            "If the classes are your own, add a classes.txt."
        )

    parts = {}
    for file in tree:
        if file.folder.endswith("ImageSets/Segmentation") and (part := place_of(file.stem).part):
            home = file.folder.removesuffix("ImageSets/Segmentation")
            for line in file.text().splitlines():
                parts[f"{home}SegmentationClass/{line.strip()}"] = part
    listing.items = [
        dataclasses.replace(item, part=parts.get(item.map_name, item.part))
        for item in listing.items
    ]
    return listing
