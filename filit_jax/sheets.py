"""Contact sheets: pictures and coloured label maps in a captioned grid."""

import colorsys
import io
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from filit_jax.files import write_atomically

# A PNG's "Software" note, by which a command knows its own earlier output.
DRAWN = "filit_jax"
CHECK_SHEET = "filit_jax check"
TASK_SHEET = "filit_jax learn"
SCORED = "filit_jax evaluate"
_GAP = 4
_LINE = 22


def class_colours(count: int) -> np.ndarray:
    """Returns uint8 [count, 3]: black for row 0, and colours that do not depend on `count`."""
    # Irrational strides keep neighbouring rows far apart in hue, saturation and brightness.
    colours = [
        colorsys.hsv_to_rgb(row * 0.618034 % 1, 0.8 - row * 0.4142 % 0.4, 1 - row * 0.7321 % 0.35)
        for row in range(1, count)
    ]
    return np.round(255 * np.array([(0, 0, 0), *colours])).astype(np.uint8)


def colour_labels(labels: np.ndarray) -> np.ndarray:
    """Paints integer [H, W] rows as uint8 [H, W, 3]."""
    return class_colours(int(labels.max()) + 1)[labels]


def _tile(picture: np.ndarray, height: int) -> Image.Image:
    # A panorama is squeezed, so that one odd picture cannot make the sheet enormous.
    width = min(max(round(height * picture.shape[1] / picture.shape[0]), 1), 4 * height)
    return Image.fromarray(picture).resize((width, height), Image.Resampling.LANCZOS)


def contact_sheet(
    rows: Sequence[tuple[str, Sequence[np.ndarray]]],
    height: int = 128,
    notes: Sequence[Sequence[str]] = (),
) -> np.ndarray:
    """Lays out (caption, uint8 [H, W, 3] pictures) rows, each picture `height` pixels high.

    `notes`, if given, holds for each row the words to put under its pictures.
    """
    tiles = [[_tile(picture, height) for picture in pictures] for _, pictures in rows]
    width = _GAP + max(sum(tile.width + _GAP for tile in row) for row in tiles)
    pitch = _LINE + height + (_LINE if notes else 0)
    sheet = Image.new("RGB", (width, len(rows) * pitch + _GAP), "white")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(14)
    small = ImageFont.load_default(12)
    for index, ((caption, _), row) in enumerate(zip(rows, tiles, strict=True)):
        left, top = _GAP, index * pitch + _LINE
        draw.text((left, top - _LINE + 4), " ".join(caption.split()), fill="black", font=font)
        for column, tile in enumerate(row):
            sheet.paste(tile, (left, top))
            if notes:
                draw.text(
                    (left, top + height + 2), notes[index][column], fill="dimgray", font=small
                )
            left += tile.width + _GAP
    return np.asarray(sheet)


def encode_png(pixels: np.ndarray, mark: str = "", texts: Mapping[str, str] | None = None) -> bytes:
    """Returns uint8 [H, W, 3], or uint8 or uint16 [H, W], as a PNG with `mark` and `texts`."""
    buffer = io.BytesIO()
    notes = PngImagePlugin.PngInfo()
    if mark:
        notes.add_text("Software", mark)
    for keyword, text in (texts or {}).items():
        notes.add_text(keyword, text)
    # On photos, zlib's run-length strategy is five times as fast as its default, and as compact.
    Image.fromarray(pixels).save(buffer, "PNG", pnginfo=notes, compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def save_png(path: Path, pixels: np.ndarray, mark: str = "") -> None:
    """Writes what `encode_png` makes of `pixels`."""
    write_atomically(path, encode_png(pixels, mark))


def has_mark(path: Path, mark: str) -> bool:
    """Whether a file is a PNG that was written with `mark`."""
    try:
        with PngImagePlugin.PngImageFile(path) as image:
            return image.info.get("Software") == mark
    except (OSError, SyntaxError, ValueError):  # Pillow raises SyntaxError for another format.
        return False
