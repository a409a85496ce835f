"""The files that a drawing is saved as. Each PNG holds the settings that draw its picture again."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from filit_jax.data.classes import union
from filit_jax.data.writing import class_list, label_png
from filit_jax.errors import FilitError
from filit_jax.readers.images import open_image
from filit_jax.readers.reading import read_label_maps
from filit_jax.readers.tree import open_tree
from filit_jax.sheets import DRAWN, encode_png
from filit_jax.studio.drawings import NAME, Drawing, Settings, Work

_KEYWORD = "filit studio"


def _texts(settings: Settings) -> dict[str, str]:
    return {_KEYWORD: settings.model_dump_json(include=set(Settings.model_fields))}


def picture_png(pixels: np.ndarray, settings: Settings) -> bytes:
    """Returns uint8 [H, W, 3] as a PNG."""
    return encode_png(pixels, DRAWN, _texts(settings))


def map_zip(work: Work, classes: Sequence[str]) -> bytes:
    """Returns a zip of the label map and its class list: `classes`, then any others it shows."""
    listed = union(classes, [work.names[value] for value in sorted(set(work.checked_values()))])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(f"{NAME}.png", label_png(work.rows(listed), len(listed), _texts(work)))
        archive.writestr("classes.txt", class_list(listed))
    return buffer.getvalue()


def open_map(path: Path) -> tuple[Drawing, Settings | None]:
    """Reads the first label map at `path`, with its settings if a studio saved it."""
    listed = read_label_maps(path)
    first = listed.maps[0]
    drawing = Drawing.of(first.labels(), listed.classes)
    for file in open_tree(path).where(lambda f: f.path == first.source and f.suffix == ".png"):
        with open_image(file.read(), file) as image:
            text = image.info.get(_KEYWORD)
        try:
            return drawing, Settings.model_validate_json(text) if text else None
        except ValidationError:
            raise FilitError(f"{file}: the seed and colours that it holds are damaged.") from None
    return drawing, None
