"""Decoding every pair once to count its pixels, and keeping the counts for the next run."""

import contextlib
import hashlib
import json
import logging
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from filit_jax import files
from filit_jax.errors import FilitError
from filit_jax.readers.formats.listing import Item
from filit_jax.readers.images import probe_photo
from filit_jax.readers.masks import MaskFile, runs

logger = logging.getLogger(__name__)

# Raise this whenever a reader starts to give other labels for the same files.
_VERSION = 1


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
      checksum: of the photo's file and of the labels.
    """

    rows: Sequence[int]
    pixels: Sequence[int]
    size: Sequence[int]
    photo: Sequence[int]
    blended: Sequence[int]
    palette: Sequence[Sequence[int]]
    white: str
    checksum: int


def index(items: Sequence[Item], classes: Sequence[str], key: str) -> Iterator[Facts | FilitError]:
    """Yields the facts of each pair, or why it cannot be read.

    Facts are kept under `key`, and used again for pairs whose files and classes are unchanged.
    """
    name = f"{_digest(key)}.json"
    known, kept = _load(name), {}
    salt, announced = _digest(f"{_VERSION} {list(classes)}"), False
    for position, item in enumerate(items):
        assert item.photo is not None
        try:
            stamp = _digest(f"{salt} {item.labels.stamp()} {item.photo.stamp()}")
            if stamp not in known and not announced and len(items) - position > 2000:
                logger.info("Indexing %s pairs. Later runs reuse this.", f"{len(items):,}")
                announced = True
            facts = kept[stamp] = known.get(stamp) or _measure(item)
        except FilitError as error:
            # Without its traceback, which would keep the decoded pixels alive.
            yield FilitError(str(error))
        else:
            yield facts
    if kept.keys() != known.keys():
        # The index only saves time, so a cache that cannot be written stops nothing.
        with contextlib.suppress(FilitError, OSError):
            files.write_atomically(files.cache_folder("index") / name, json.dumps(kept).encode())


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:32]


def _load(name: str) -> dict[str, Facts]:
    try:
        stored = json.loads((files.cache_folder("index") / name).read_bytes())
        return {stamp: Facts(*fields) for stamp, fields in stored.items()}
    except (FilitError, OSError, ValueError, TypeError, AttributeError):
        return {}


def _measure(item: Item) -> Facts:
    assert item.photo is not None
    labels, palette, white = item.labels.decode()
    values, lengths = runs(labels)
    counts = np.bincount(values, lengths).astype(np.int64)
    rows = np.flatnonzero(counts)
    blended = (
        _blended(labels, counts) if isinstance(item.labels, MaskFile) and len(rows) > 2 else []
    )
    photo = probe_photo(item.photo)
    checksum = zlib.crc32(
        np.stack([values, lengths]).astype("<i8").tobytes(), zlib.crc32(item.photo.read())
    )
    return Facts(
        rows.tolist(), counts[rows].tolist(), labels.shape, photo, blended, palette, white, checksum
    )


def _blended(labels: np.ndarray, counts: np.ndarray) -> list[int]:
    """Returns the classes that lie almost only on a slope between a lower and a higher class."""
    on_slope = np.zeros(labels.shape, bool)
    for values, found in ((labels, on_slope), (labels.T, on_slope.T)):
        rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
        found[1:-1] |= (rising[1:] & rising[:-1]) | (falling[1:] & falling[:-1])
    sloped = np.bincount(labels[on_slope], minlength=len(counts))
    rows = np.flatnonzero((counts > 0) & (sloped >= 0.9 * counts))
    # A few stray pixels occur in any real map.
    return rows.tolist() if counts[rows].sum() >= 20 else []
