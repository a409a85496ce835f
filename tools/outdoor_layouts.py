"""Draws the label maps that ship with the `outdoors` model.

    python -m filit_jax.tools.outdoor_layouts

Places are shares of the frame: x from the left, and y from the top.
"""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from filit_jax import pretrained
from filit_jax.files import write_atomically
from filit_jax.sheets import class_colours

CLASSES = (
    *("unlabelled", "sky", "sea", "sand", "rock", "mountain", "river", "tree", "plant", "field"),
    *("grass", "building", "road", "sidewalk", "car"),
)
_HEIGHT, _WIDTH = 256, 384
_Y = np.linspace(0, 1, _HEIGHT)[:, None]
_X = np.linspace(0, 1, _WIDTH)


class _Scene:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.labels = np.full((_HEIGHT, _WIDTH), CLASSES.index("sky"), np.uint8)

    def paint(self, name: str, where: np.ndarray) -> None:
        self.labels[np.broadcast_to(where, self.labels.shape)] = CLASSES.index(name)

    def line(self, heights: list[float], roughness: float = 0.0) -> np.ndarray:
        """Returns y at each x: straight between evenly spaced `heights`, plus fractal noise."""
        line = np.interp(_X, np.linspace(0, 1, len(heights)), heights)
        for knots in (12, 30, 70):
            bumps = self.random.uniform(-1, 1, knots) * roughness * (12 / knots) ** 0.7
            line += np.interp(_X, np.linspace(0, 1, knots), bumps)
        return line

    def below(self, name: str, heights: list[float], roughness: float = 0.0) -> None:
        self.paint(name, self.line(heights, roughness) < _Y)

    def blob(self, name: str, x: float, y: float, width: float, height: float) -> None:
        """Paints an ellipse with a ragged edge."""
        across, down = (_X - x) / width, (_Y - y) / height
        angles = np.linspace(-np.pi, np.pi, 24)
        radii = self.random.uniform(0.85, 1.1, len(angles))
        reach = np.interp(np.arctan2(down, across), angles, radii, period=2 * np.pi)
        self.paint(name, np.hypot(across, down) < reach)


def coast(scene: _Scene) -> None:
    """A headland, and a beach that curves towards the viewer."""
    scene.below("mountain", [0.24, 0.27, 0.36, 0.5, 0.6, 0.6], 0.015)
    scene.below("sea", [0.5, 0.46, 0.45, 0.45])
    scene.below("sand", [0.66, 0.72, 0.81, 0.93, 1.05], 0.008)
    scene.blob("rock", 0.78, 0.66, 0.1, 0.06)


def mountain_lake(scene: _Scene) -> None:
    """Peaks over a wooded shore."""
    scene.below("mountain", [0.36, 0.22, 0.3, 0.12, 0.26, 0.2, 0.38], 0.025)
    scene.below("tree", [0.42, 0.54, 0.62, 0.6, 0.48], 0.03)
    scene.below("river", [0.73, 0.7, 0.7, 0.74], 0.004)


def forest(scene: _Scene) -> None:
    """A stream between trees."""
    scene.below("tree", [-0.2, -0.05, 0.22, 0.02, -0.2], 0.06)
    scene.below("plant", [0.62, 0.68, 0.64], 0.03)
    middle = 0.5 + 0.1 * np.sin(9 * _Y)
    scene.paint("river", (_Y > 0.66) & (np.abs(_X - middle) < 0.7 * (_Y - 0.6)))
    scene.blob("rock", 0.2, 0.9, 0.12, 0.09)
    scene.blob("rock", 0.74, 0.8, 0.08, 0.06)


def meadow(scene: _Scene) -> None:
    """Fields with far hills and one tree."""
    scene.below("mountain", [0.46, 0.4, 0.43, 0.37, 0.44], 0.008)
    scene.below("tree", [0.5, 0.53, 0.5], 0.02)
    scene.below("field", [0.58, 0.57, 0.59], 0.003)
    scene.blob("tree", 0.76, 0.42, 0.13, 0.22)


def street(scene: _Scene) -> None:
    """A road between buildings, seen from its middle."""
    horizon = 0.66
    side = np.abs(_X - 0.5)
    # Each block has its own height, and its roof line runs to the vanishing point.
    block = np.digitize(_X, [0.22, 0.36, 0.44, 0.56, 0.63, 0.76])
    slopes = np.array([2.2, 1.7, 2.4, 3.2, 2.6, 1.9, 2.3])[block]
    scene.paint("building", horizon - slopes * np.maximum(side, 0.06) < _Y)
    scene.paint("sidewalk", horizon + 0.01 + 0.3 * side < _Y)
    scene.paint("road", horizon + 0.01 + 0.52 * side < _Y)
    scene.blob("tree", 0.33, 0.56, 0.055, 0.13)
    for x, y, size in ((0.44, 0.71, 0.03), (0.63, 0.77, 0.065)):
        across, down = np.abs(_X - x) / size, (_Y - y) / (1.2 * size)
        scene.paint("car", (np.abs(down) < 1) & (across < np.minimum(1, 1.05 + 0.4 * down)))


SCENES: dict[str, Callable[[_Scene], None]] = {
    "coast": coast,
    "mountain-lake": mountain_lake,
    "forest": forest,
    "meadow": meadow,
    "street": street,
}


def layout(name: str) -> Image.Image:
    """Returns a palette image whose values index `CLASSES`."""
    scene = _Scene(list(SCENES).index(name))
    SCENES[name](scene)
    image = Image.fromarray(scene.labels)
    image.putpalette(class_colours(len(CLASSES)).tobytes())
    return image


def main() -> None:
    """Writes the maps and their class list into the package."""
    folder = pretrained.LAYOUTS["outdoor-layouts"]
    names = "".join(f"{value} {name}\n" for value, name in enumerate(CLASSES))
    write_atomically(folder / "classes.txt", names.encode())
    for name in SCENES:
        buffer = io.BytesIO()
        layout(name).save(buffer, "PNG")
        write_atomically(folder / f"{name}.png", buffer.getvalue())


if __name__ == "__main__":
    main()
