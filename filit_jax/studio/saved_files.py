"""The files that a drawing is saved as. Each PNG holds the settings that draw its picture again."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from pydantic import ValidationError

from filit_jax.data.classes import union
from filit_jax.data.writing import class_list, label_png
from filit_jax.errors import FilitError
from filit_jax.readers.images import open_image
from filit_jax.readers.reading import read_label_maps
from filit_jax.readers.tree import open_tree
from filit_jax.sheets import DRAWN
from filit_jax.studio.drawings import NAME, Drawing, Settings, Work

_KEYWORD = "filit studio"


def _png(image: Image.Image, settings: Settings, **texts: str) -> bytes:
    notes = PngImagePlugin.PngInfo()
    texts[_KEYWORD] = settings.model_dump_json(include=set(Settings.model_fields))
    for keyword, text in texts.items():
        notes.add_text(keyword, text)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", pnginfo=notes)
    return buffer.getvalue()


def picture_png(pixels: np.ndarray, settings: Settings) -> bytes:
    """Returns uint8 [H, W, 3] as a PNG."""
    return _png(Image.fromarray(pixels), settings, Software=DRAWN)


def map_zip(work: Work, classes: Sequence[str]) -> bytes:
    """Returns a zip of the label map and its class list: `classes`, then any others it shows."""
    listed = union(classes, [work.names[value] for value in sorted(set(work.checked_values()))])
    labels = Image.open(io.BytesIO(label_png(work.rows(listed), len(listed))))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(f"{NAME}.png", _png(labels, work))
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
