"""CelebAMask-HQ, which has one black-and-white file for each part of a face."""

import collections
import dataclasses
import re

import numpy as np

from filit_jax.errors import FilitError
from filit_jax.readers.formats.listing import Item, Listing, Request
from filit_jax.readers.formats.path_roles import map_name, place_of
from filit_jax.readers.images import IMAGE_SUFFIXES
from filit_jax.readers.masks import Decoded, read_binary
from filit_jax.readers.tree import File

# Later parts cover earlier ones. This is the order of the data set's own merged maps.
PAINT_ORDER = (
    *("background", "skin", "nose", "eye_g", "l_eye", "r_eye", "l_brow", "r_brow", "l_ear"),
    *("r_ear", "mouth", "u_lip", "l_lip", "hair", "hat", "ear_r", "neck_l", "neck", "cloth"),
)
_PART_FILE = re.compile(rf"(\d{{5}})_({'|'.join(PAINT_ORDER[1:])})\.png")


@dataclasses.dataclass(frozen=True, slots=True)
class _Face:
    layers: tuple[tuple[int, File], ...]

    def stamp(self) -> str:
        return " ".join(file.stamp() for _, file in self.layers)

    def decode(self) -> Decoded:
        labels = None
        for row, file in self.layers:
            covered = read_binary(file.read(), file)
            if labels is None:
                labels = np.ones(covered.shape, np.int16)
            if covered.shape != labels.shape:
                raise FilitError(f"{file}: differs in size from {self.layers[0][1]}.")
            labels[covered] = row
        assert labels is not None
        return Decoded(labels)

    def instances(self) -> None:
        return None


def find(request: Request) -> Listing | None:
    """Reads the part files, and pairs `00012_skin.png` with `12.jpg`."""
    faces = collections.defaultdict(list)
    photos = collections.defaultdict(list)
    for file in request.tree:
        if match := _PART_FILE.fullmatch(file.base):
            faces[file.folder, match[1]].append((PAINT_ORDER.index(match[2]) + 1, file))
        elif file.suffix in IMAGE_SUFFIXES and file.stem.isdecimal():
            photos[place_of(file.folder).part, int(file.stem)].append(file)
    if not faces:
        return None
    listing = Listing("CelebAMask-HQ")
    for name in PAINT_ORDER:
        listing.table.add(name, request.tree)
    for (folder, number), layers in faces.items():
        face = _Face(tuple(sorted(layers, key=lambda layer: layer[0])))
        first = face.layers[0][1]
        part = place_of(folder).part
        found = photos.pop((part, int(number)), [])
        if len(found) > 1:
            listing.errors.append(f"{first}: both {found[0]} and {found[1]} could be its photo.")
        photo = found[0] if found else None
        listing.items.append(
            Item(number, map_name(f"{folder}/{number}.png"), part, first.path, face, photo)
        )
    listing.lone_photos = [(part, file) for (part, _), files in photos.items() for file in files]
    return listing
