"""Contact sheets: pictures and coloured label maps in a captioned grid."""

import colorsys
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from filit_jax.files import write_atomically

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


def contact_sheet(
    rows: Sequence[tuple[str, Sequence[np.ndarray]]], height: int = 128
) -> np.ndarray:
    """Lays out (caption, uint8 [H, W, 3] pictures) rows, each picture `height` pixels high."""
    # A panorama is squeezed, so that one odd picture cannot make the sheet enormous.
    tiles = [
        [
            Image.fromarray(picture).resize(
                (
                    min(max(round(height * picture.shape[1] / picture.shape[0]), 1), 4 * height),
                    height,
                ),
                Image.Resampling.LANCZOS,
            )
            for picture in pictures
        ]
        for _, pictures in rows
    ]
    width = _GAP + max(sum(tile.width + _GAP for tile in row) for row in tiles)
    sheet = Image.new("RGB", (width, len(rows) * (_LINE + height) + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, ((caption, _), row) in enumerate(zip(rows, tiles, strict=True)):
        left, top = _GAP, index * (_LINE + height)
        draw.text((left, top + 4), " ".join(caption.split()), fill="black", font=font)
        for tile in row:
            sheet.paste(tile, (left, top + _LINE))
            left += tile.width + _GAP
    return np.asarray(sheet)


def save_png(path: Path, pixels: np.ndarray) -> None:
    """Writes uint8 [H, W, 3], or uint8 or uint16 [H, W], as a PNG."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    write_atomically(path, buffer.getvalue())
