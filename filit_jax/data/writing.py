"""Writing label maps and their class list in our own folder form."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from filit_jax.data.classes import UNLABELLED
from filit_jax.outputs import FileKind
from filit_jax.sheets import encode_png

# A word that starts with a digit could be read back as a value or a colour.
_PLAIN = re.compile(r"[^\W\d][\w/'&-]*(?: [^\W\d][\w/'&-]*)*")


def class_list(classes: Sequence[str]) -> bytes:
    """Returns a classes.txt in which each class's value is its place in `classes`."""
    names = (n if _PLAIN.fullmatch(n) else json.dumps(n, ensure_ascii=False) for n in classes)
    return "".join(f"{value} {name}\n" for value, name in enumerate(names)).encode()


def _is_class_list(path: Path) -> bool:
    start = class_list([UNLABELLED])
    with path.open("rb") as file:
        return file.read(len(start)) == start


CLASS_LIST = FileKind("a class list that filit wrote", _is_class_list)


def label_png(labels: np.ndarray, classes: int, texts: Mapping[str, str] | None = None) -> bytes:
    """Returns [H, W] values below `classes` as a grey PNG that also holds `texts`."""
    return encode_png(labels.astype(np.uint8 if classes <= 256 else np.uint16), texts=texts)
