"""Class names, and how two lists of them are matched."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from filit_jax.data.limits import MAX_CLASSES, MAX_NAME_LENGTH
from filit_jax.errors import FilitError
from filit_jax.messages import quoted

UNLABELLED = "unlabelled"


def _normalised(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def class_key(name: str) -> str:
    """Returns the form in which names are compared: without case or stray spaces."""
    return _normalised(name).casefold()


def rows_by_name(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Returns int32 [len(names)]: each name's place in `classes`, or -1 where it has none."""
    rows = {class_key(name): row for row, name in enumerate(classes)}
    return np.array([rows.get(class_key(name), -1) for name in names], np.int32)


def union(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    """Returns the names in `first`, and then those of `second` that it lacks."""
    known = set(map(class_key, first))
    return (*first, *(name for name in second if class_key(name) not in known))


def with_prefix(names: Sequence[str], prefix: str | None) -> tuple[str, ...]:
    """Reads every name but "unlabelled" as `prefix/name`."""
    if not prefix:
        return tuple(names)
    return tuple(
        name
        if class_key(name) == UNLABELLED
        else clean_name(f"{prefix.strip()}/{name}", "The prefix")
        for name in names
    )


def clean_name(name: object, source: object) -> str:
    """Returns a class name from the file `source` without stray spaces, or refuses it."""
    text = _normalised(str(name))
    if name is None or not text:
        raise FilitError(f"{source}: a class has no name.")
    if len(text) > MAX_NAME_LENGTH:
        raise FilitError(f"{source}: {quoted(text)} is over {MAX_NAME_LENGTH} characters long.")
    if any(unicodedata.category(c) in ("Cc", "Cs") for c in text):
        raise FilitError(f"{source}: the class name {quoted(text)} holds a control character.")
    return UNLABELLED if class_key(text) in (UNLABELLED, "unlabeled") else text


class ClassTable:
    """Gives each class name the next index, with "unlabelled" at 0. Equal names share an index."""

    def __init__(self) -> None:
        self.names = [UNLABELLED]
        self._rows = {UNLABELLED: 0}

    def add(self, name: str, source: object) -> int:
        """Returns the index of `name`, which the file `source` declares."""
        row = self._rows.setdefault(class_key(name), len(self.names))
        if row > MAX_CLASSES:
            raise FilitError(f"{source}: over the limit of {MAX_CLASSES:,} classes.")
        if row == len(self.names):
            self.names.append(name)
        return row

    def __getitem__(self, name: str) -> int:
        return self._rows[class_key(name)]


def mirror_pairs(names: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Returns the (left, right) names that differ only in the word left or right, or l or r."""

    def words(name: str) -> tuple[str, ...]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
        return tuple(re.findall(r"[^\W_]+", class_key(spaced)))

    by_words = {words(name): name for name in names}
    other_side = {"left": "right", "l": "r"}
    pairs = []
    for key, name in by_words.items():
        mirrored = tuple(other_side.get(word, word) for word in key)
        # On their own, "L" and "R" are as likely to be letters as sides.
        if mirrored != key and mirrored in by_words and key != ("l",):
            pairs.append((name, by_words[mirrored]))
    return tuple(pairs)
