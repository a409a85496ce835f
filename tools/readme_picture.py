"""Draws the README's picture: a shipped label map, and a class before and after it is learned.

    python -m filit_jax.tools.readme_picture HORSES docs/outdoors.jpg

HORSES holds ten photos with a horse outlined in each. Neither they nor their outlines are shown.
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import interpolate, ndimage

import filit_jax
from filit_jax import runtime
from filit_jax.model.model import Model
from filit_jax.sheets import colour_labels, contact_sheet

_LANDSCAPE_SEEDS = (0, 1, 2)
_HORSE_SEEDS = (1, 2)
# A horse's outline as (x, y) in a square of 100, clockwise from its muzzle.
_HORSE = (
    *((3, 33), (6, 24), (10, 14), (13, 9), (14, 3), (17, 8), (26, 11), (35, 20), (43, 26)),
    *((55, 29), (68, 26), (79, 27), (87, 32), (93, 42), (96, 58), (94, 70), (90, 58), (86, 42)),
    *((85, 52), (85, 62), (88, 71), (88, 84), (88, 94), (83, 94), (83, 84), (82, 73), (77, 64)),
    *((76, 72), (74, 84), (73, 93), (68, 93), (70, 83), (71, 71), (68, 57), (58, 59), (46, 59)),
    *((45, 70), (46, 82), (46, 93), (41, 93), (41, 82), (40, 70), (38, 62), (36, 72), (35, 84)),
    *((35, 95), (29, 95), (31, 84), (31, 71), (30, 57), (27, 47), (25, 36), (20, 27), (15, 29)),
    *((10, 36), (5, 37), (3, 33)),
)


def _horse(shape: tuple[int, ...]) -> np.ndarray:
    """Returns bool [H, W]: the outline, smoothed, standing low in the middle."""
    height, width = shape
    curve = interpolate.make_interp_spline(range(len(_HORSE)), _HORSE, bc_type="periodic")
    points = curve(np.linspace(0, len(_HORSE) - 1, 600)) / 100 * (0.85, 0.72) * height
    points += (width - 0.85 * height) / 2, 0.26 * height
    mask = Image.new("1", (width, height))
    ImageDraw.Draw(mask).polygon(points.ravel().tolist(), fill=1)
    return np.asarray(mask)


def _named(labels: np.ndarray, model: Model) -> np.ndarray:
    """Colours a label map, and writes each class's name where its region is widest."""
    image = Image.fromarray(colour_labels(labels))
    for row in np.unique(labels):
        depth = ndimage.distance_transform_edt(np.pad(labels == row, 1))
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        place = float(np.clip(x, 40, labels.shape[1] - 40)), float(y)
        font = ImageFont.load_default(16)
        ImageDraw.Draw(image).text(place, model.classes[row], "black", font, anchor="mm")
    return np.asarray(image)


def main() -> None:
    """Writes the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("horses")
    parser.add_argument("out")
    options = parser.parse_args()
    runtime.tune_process()
    before, after = (filit_jax.learn("outdoors", options.horses, steps=n) for n in (0, None))
    layouts = filit_jax.read_label_maps("outdoor-layouts", after)

    lake = layouts["mountain-lake"]
    landscapes = [after.generate(lake, seed) for seed in _LANDSCAPE_SEEDS]
    meadow = np.where(_horse(layouts["meadow"].shape), len(after.classes) - 1, layouts["meadow"])
    horses = [before.generate(meadow, _HORSE_SEEDS[0])]
    horses += [after.generate(meadow, seed) for seed in _HORSE_SEEDS]
    rows = [
        ("A label map, and three of its pictures", [_named(lake, after), *landscapes]),
        ("A new class, from ten photos", [_named(meadow, after), *horses]),
    ]
    notes = [[""] * 4, ["", "Before learning", "After", "After, with another seed"]]
    Image.fromarray(contact_sheet(rows, len(lake), notes)).save(options.out, quality=90)


if __name__ == "__main__":
    main()
