"""Decoding every pair once to count its pixels, and keeping the counts for the next run."""

import contextlib
import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from filit_jax import files
from filit_jax.errors import FilitError
from filit_jax.progress import track
from filit_jax.readers.formats.listing import Item
from filit_jax.readers.images import probe_photo
from filit_jax.readers.masks import MaskFile, runs

# Raise this whenever a reader starts to give other labels for the same files.
_VERSION = 2


class Facts(NamedTuple):
    """What the checks need to know of one pair.

    Attributes:
      rows: the classes that the map shows.
      pixels: how many pixels each of those has.
      size: the map's height and width.
      photo: the photo's upright height and width, and its EXIF orientation.
      blended: the classes that look like the work of a smoothing resize.
      palette: as in `Decoded`.
      white: as in `Decoded`.
      snapped: as in `Decoded`.
      notes: as in `Decoded`.
      checksum: of the photo's file and of the labels.
    """

    rows: Sequence[int]
    pixels: Sequence[int]
    size: Sequence[int]
    photo: Sequence[int]
    blended: Sequence[int]
    palette: Sequence[Sequence[int]]
    white: str
    snapped: int
    notes: Sequence[Sequence[str]]
    checksum: int


def index(items: Sequence[Item], classes: Sequence[str], key: str) -> Iterator[Facts | FilitError]:
    """Yields the facts of each pair, or why it cannot be read.

    Facts are kept under `key`, and used again for pairs whose files and classes are unchanged.
    """
    name = f"{_digest(key)}.json"
    known = _load(name)
    kept = {}
    salt = _digest(f"{_VERSION} {list(classes)}")
    for item in track("Indexing", items):
        assert item.photo is not None
        try:
            stamp = _digest(f"{salt} {item.labels.stamp()} {item.photo.stamp()}")
            facts = kept[stamp] = known.get(stamp) or _measure(item)
        except FilitError as error:
            # A copy is yielded, because the traceback would keep the decoded pixels in memory.
            yield FilitError(str(error))
        else:
            yield facts
    if kept.keys() != known.keys():
        _save(name, kept)


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:32]


def _seal(stamp: str, fields: object) -> str:
    """Returns the digest by which an entry that has been damaged is told from a sound one."""
    return _digest(json.dumps([stamp, fields]))


def _save(name: str, entries: dict[str, Facts]) -> None:
    sealed = {stamp: [_seal(stamp, facts), facts] for stamp, facts in entries.items()}
    # The index only saves time, so a cache that cannot be written stops nothing.
    with contextlib.suppress(FilitError, OSError):
        files.write_atomically(files.cache_folder("index") / name, json.dumps(sealed).encode())


def _load(name: str) -> dict[str, Facts]:
    """Returns the sound entries. The pairs of any others are decoded again."""
    entries = {}
    with contextlib.suppress(FilitError, OSError, ValueError, AttributeError, RecursionError):
        stored = json.loads((files.cache_folder("index") / name).read_bytes())
        for stamp, entry in stored.items():
            with contextlib.suppress(ValueError, TypeError):
                seal, fields = entry
                if seal == _seal(stamp, fields):
                    entries[stamp] = Facts(*fields)
    return entries


def _measure(item: Item) -> Facts:
    assert item.photo is not None
    decoded = item.labels.decode()
    values, lengths = runs(decoded.labels)
    counts = np.bincount(values, lengths).astype(np.int64)
    rows = np.flatnonzero(counts)
    may_be_blended = isinstance(item.labels, MaskFile) and len(rows) > 2
    encoded_labels = np.stack([values, lengths]).astype("<i8").tobytes()
    return Facts(
        rows=rows.tolist(),
        pixels=counts[rows].tolist(),
        size=decoded.labels.shape,
        photo=probe_photo(item.photo),
        blended=_blended(decoded.labels, counts) if may_be_blended else [],
        palette=decoded.palette,
        white=decoded.white,
        snapped=decoded.snapped,
        notes=decoded.notes,
        checksum=zlib.crc32(encoded_labels, zlib.crc32(item.photo.read())),
    )


def _blended(labels: np.ndarray, counts: np.ndarray) -> list[int]:
    """Returns the classes whose pixels nearly all lie between a lower and a higher class index.

    A smoothing resize makes such classes, by averaging the indices on the two sides of an edge.
    """
    on_slope = np.zeros(labels.shape, bool)
    for values, found in ((labels, on_slope), (labels.T, on_slope.T)):
        rising = values[1:] > values[:-1]
        falling = values[1:] < values[:-1]
        found[1:-1] |= (rising[1:] & rising[:-1]) | (falling[1:] & falling[:-1])
    sloped = np.bincount(labels[on_slope], minlength=len(counts))
    rows = np.flatnonzero((counts > 0) & (sloped >= 0.9 * counts))
    # A few stray pixels occur in any real map.
    return rows.tolist() if counts[rows].sum() >= 20 else []
