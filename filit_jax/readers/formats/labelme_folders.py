"""The folders that LabelMe exports, one for each photo, each with its own numbering of classes."""

from filit_jax.errors import FilitError
from filit_jax.readers.class_lines import read_lines
from filit_jax.readers.formats.labelme import instance_classes
from filit_jax.readers.formats.listing import Item, Listing, Request
from filit_jax.readers.formats.path_roles import map_name, place_of
from filit_jax.readers.legends import labelme_legend
from filit_jax.readers.masks import MaskFile
from filit_jax.readers.tree import File


def find(request: Request) -> Listing | None:
    """Reads each `label.png` with the `label_names.txt` and the `img.png` beside it."""
    tree = request.tree

    def beside(file: File, base: str) -> File | None:
        return tree.files.get(file.name.removesuffix(file.base) + base)

    lists = {
        mask: listed
        for mask in tree
        if mask.base == "label.png" and (listed := beside(mask, "label_names.txt"))
    }
    if not lists:
        return None
    names = {mask: [text for _, text in read_lines(listed)] for mask, listed in lists.items()}
    # Only releases that numbered instances in their names wrote an info.yaml.
    early = (name for mask in lists if beside(mask, "info.yaml") for name in names[mask])
    classes = instance_classes(early)

    listing = Listing("LabelMe export folders")
    for mask, listed in lists.items():
        if not names[mask]:
            raise FilitError(f"{listed}: lists no class.")
        legend = labelme_legend(str(listed), [classes.get(name, name) for name in names[mask]])
        legend = request.legend or legend
        for name in legend.names:
            listing.table.add(name, legend.source)
        folder = mask.folder.removesuffix("_json") or mask.stem
        place = place_of(folder)
        listing.items.append(
            Item(
                name=place.rest.rstrip("/") or folder,
                map_name=map_name(f"{folder}.png"),
                part=place_of(folder.rpartition("/")[0]).part,
                source=mask.path,
                labels=MaskFile(mask, legend, listing.table),
                photo=beside(mask, "img.png"),
            )
        )
    return listing
