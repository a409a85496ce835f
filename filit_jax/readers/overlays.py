"""A sheet of photos with their labels laid over them and named, to check by eye."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from filit_jax import sheets
from filit_jax.data.dataset import Dataset
from filit_jax.messages import printable

_HEIGHT = 320


def overlay_sheet(dataset: Dataset, count: int = 8) -> np.ndarray:
    """Returns uint8 [H, W, 3]: up to `count` photos, each beside its overlay."""
    rows = []
    for i in _varied(dataset, count):
        pair = dataset.pairs[i]
        photo = Image.fromarray(pair.photo())
        width = min(max(round(_HEIGHT * photo.width / photo.height), 1), 4 * _HEIGHT)
        small = np.asarray(photo.resize((width, _HEIGHT), Image.Resampling.LANCZOS))
        rows.append(
            (printable(pair.name), [small, _overlay(small, pair.labels(), dataset.classes)])
        )
    return sheets.contact_sheet(rows, _HEIGHT)


def _varied(dataset: Dataset, count: int) -> list[int]:
    """Picks pairs one by one, each showing the most classes that those before it do not."""
    shows = (dataset.pixels > 0).astype(np.int32)
    unseen = np.arange(len(dataset.classes)) > 0
    chosen: list[int] = []
    for _ in range(min(count, len(dataset))):
        gain = shows @ unseen.astype(np.int32)
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        unseen &= shows[chosen[-1:]].toarray()[0] == 0
    return sorted(chosen)


def _overlay(photo: np.ndarray, labels: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    height, width = photo.shape[:2]
    ys = ((np.arange(height) + 0.5) * labels.shape[0] / height).astype(int)
    xs = ((np.arange(width) + 0.5) * labels.shape[1] / width).astype(int)
    small = labels[np.ix_(ys, xs)]
    # Unlabelled pixels take row 0's black, so they show as darkened.
    tinted = 0.45 * photo + 0.55 * sheets.class_colours(len(classes))[small]
    image = Image.fromarray(tinted.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(13)
    counts = np.bincount(labels.ravel())[1:]
    # Only the 40 largest classes are named, as more names would hide one another.
    for row in 1 + np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), 40)]:
        if (inside := small == row).any():
            depth = ndimage.distance_transform_cdt(np.pad(inside, 1))[1:-1, 1:-1]
            y, x = divmod(int(depth.argmax()), width)
        else:
            # Too small to show at this scale, so its name marks the spot.
            y, x = divmod(int((labels == row).argmax()), labels.shape[1])
            y, x = y * height // labels.shape[0], x * width // labels.shape[1]
        half = draw.textlength(classes[row], font) / 2 + 2
        place = max(min(x, width - half), half), min(max(y, 8), height - 8)
        draw.text(place, classes[row], "white", font, "mm", stroke_width=2, stroke_fill="black")
    return np.asarray(image)
