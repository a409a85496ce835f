"""The checks that data passes before anything is trained on it."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from filit_jax.data.classes import mirror_pairs
from filit_jax.data.dataset import Dataset, same_shape
from filit_jax.errors import FilitError
from filit_jax.messages import counted, printable, quoted, some
from filit_jax.readers.formats.listing import Item, Listing
from filit_jax.readers.images import read_photo
from filit_jax.readers.index import Facts, index
from filit_jax.readers.masks import Labels, MaskFile
from filit_jax.readers.notes import Note, summarise
from filit_jax.readers.tree import Blob

_Measured = Sequence[tuple[Item, Facts]]


@dataclasses.dataclass(frozen=True, slots=True)
class _StoredPair:
    name: str
    photo_blob: Blob
    label_map: Labels
    checksum: int

    def photo(self, least_side: int = 0) -> np.ndarray:
        return read_photo(self.photo_blob, least_side)

    def labels(self) -> np.ndarray:
        return self.label_map.decode().labels


@dataclasses.dataclass(frozen=True)
class Checked:
    """The pairs that can be read, the faults that stop training, and those that do not."""

    dataset: Dataset
    errors: list[str]
    warnings: list[str]


def check_pairs(listing: Listing, items: Sequence[Item], where: str, key: str) -> Checked:
    """Decodes and checks `items`, which all have photos. `key` identifies them to the index."""
    classes = tuple(listing.table.names)
    errors = []
    measured = []
    for item, facts in zip(items, index(items, classes, key), strict=True):
        if isinstance(facts, FilitError):
            errors.append(str(facts))
        elif not same_shape(facts.size, facts.photo[:2]):
            errors.append(_misfit(item, facts))
        else:
            measured.append((item, facts))

    pixels = sparse.csr_array(
        (
            np.array([count for _, facts in measured for count in facts.pixels], np.int64),
            np.array([row for _, facts in measured for row in facts.rows], np.int64),
            np.cumsum([0, *(len(facts.rows) for _, facts in measured)]),
        ),
        shape=(len(measured), len(classes)),
    )
    names = unique_names([item.name for item, _ in measured])
    pairs = tuple(
        _StoredPair(name, item.photo, item.labels, facts.checksum)
        for name, (item, facts) in zip(names, measured, strict=True)
        if item.photo
    )
    renumbered, differing = _compare_palettes(measured)
    errors += renumbered
    notes = summarise((item.title, Note(*note)) for item, facts in measured for note in facts.notes)
    warnings = [*notes, *differing, *_doubts(measured, classes)]
    if not errors and not pixels.sum(axis=0)[1:].any():
        nothing = f"{where}: no label map has a pixel of any class; all is unlabelled."
        likely_cause = [*notes, *listing.warnings][:1]
        errors.append(" ".join([nothing, *likely_cause]))
    return Checked(Dataset(classes, pairs, pixels, mirror_pairs(classes)), errors, warnings)


def unique_names(names: Sequence[str]) -> list[str]:
    """Adds ~2, ~3 and so on to repeated names. Case is ignored, as some file systems ignore it."""
    reserved = {name.casefold() for name in names}
    copies: dict[str, int] = {}
    result = []
    for name in names:
        key = name.casefold()
        copies[key] = copies.get(key, 0) + 1
        while copies[key] > 1 and f"{key}~{copies[key]}" in reserved:
            copies[key] += 1
        result.append(name if copies[key] == 1 else f"{name}~{copies[key]}")
    return result


def snapped_pixels(count: int) -> str:
    """Says that soft edges were made hard."""
    return f"snapped {counted(count, 'blended pixel')} along edges to a neighbouring class."


def _misfit(item: Item, facts: Facts) -> str:
    height, width = facts.size
    photo_height, photo_width, orientation = facts.photo
    cause = ", a different aspect ratio."
    if orientation > 4 and same_shape(facts.size, (photo_width, photo_height)):
        cause = " once turned upright by its EXIF tag. Turn the map as the photo is turned."
    return (
        f"{item.title}: the label map is {width} x {height}, but {item.photo} is "
        f"{photo_width} x {photo_height}{cause}"
    )


def _compare_palettes(measured: _Measured) -> tuple[list[str], list[str]]:
    """Returns errors for palettes that an editor has renumbered, and warnings for the others."""
    first: dict[tuple[object, int], tuple[tuple[int, ...], Item]] = {}
    places: dict[tuple[object, tuple[int, ...]], tuple[int, Item]] = {}
    errors = []
    differing = []
    for item, facts in measured:
        if not isinstance(item.labels, MaskFile):
            continue
        legend = item.labels.legend
        for value, *rgb in facts.palette:
            colour = tuple(rgb)
            usual, example = first.setdefault((legend, value), (colour, item))
            usual_value, witness = places.setdefault((legend, colour), (value, item))
            # Both must differ, since two classes that always share one colour are no fault.
            if usual != colour and usual_value != value:
                errors.append(
                    f"{printable(item.source)}: its palette has the colour {colour} at index "
                    f"{value}, but {printable(witness.source)} has it at {usual_value}. If an "
                    'editor renumbered it, list the classes by colour, as in "128,0,0 <name>".'
                )
                break
            if usual != colour:
                differing.append(
                    f"{printable(item.source)}: its palette differs from that of "
                    f"{printable(example.source)}. The indices are read, not the colours."
                )
    return errors, differing[:1]


def _doubts(measured: _Measured, classes: Sequence[str]) -> Iterator[str]:
    if whites := [(item, facts) for item, facts in measured if facts.white]:
        yield (
            f"{some([item.source for item, _ in whites], 1)}: black and white, so 255 is read as "
            f"{quoted(whites[0][1].white)}."
        )
    if snapped := [(item, facts) for item, facts in measured if facts.snapped]:
        total = sum(facts.snapped for _, facts in snapped)
        yield f"{some([item.source for item, _ in snapped], 1)}: {snapped_pixels(total)}"
    if blends := [(item, facts) for item, facts in measured if facts.blended]:
        names = some([classes[row] for row in blends[0][1].blended])
        yield (
            f"{some([item.source for item, _ in blends], 1)}: some classes ({names}) occur only "
            "along borders, as after resizing with smoothing. Resize maps by nearest neighbour."
        )
    # Sizes prove that a map fits the upright photo only if that is oblong and turned by a quarter.
    if turned := [
        item.photo
        for item, facts in measured
        if isinstance(item.labels, MaskFile)
        and facts.photo[2] > 1
        and (facts.photo[2] < 5 or facts.photo[0] == facts.photo[1])
    ]:
        yield (
            f"{some(turned, 1)}: {counted(len(turned), 'photo')} turned upright by an EXIF tag. "
            "See that the labels line up, with `filit check --out sheet.png`."
        )
