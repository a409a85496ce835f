"""Class names, and how two lists of them are matched."""

import unicodedata
from collections.abc import Sequence

import numpy as np

UNLABELLED = "unlabelled"


def class_key(name: str) -> str:
    """Returns the form in which names are compared: without case or outer spaces."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def rows_by_name(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Returns int32 [len(names)]: each name's place in `classes`, or -1 where it has none."""
    rows = {class_key(name): row for row, name in enumerate(classes)}
    return np.array([rows.get(class_key(name), -1) for name in names], np.int32)


def with_prefix(names: Sequence[str], prefix: str | None) -> tuple[str, ...]:
    """Reads every name but "unlabelled" as `prefix/name`."""
    if not prefix:
        return tuple(names)
    return tuple(n if class_key(n) == UNLABELLED else f"{prefix.strip()}/{n}" for n in names)
