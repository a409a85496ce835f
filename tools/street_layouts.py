"""Draws the label maps that ship with the starter model: streets as a driver sees them.

    python -m tools.street_layouts

Lengths are in metres: x to the right of the camera, y above the road, z ahead.
"""

import io
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from filit_jax import pretrained
from filit_jax.files import write_atomically
from filit_jax.sheets import class_colours

CLASSES = (
    *("unlabelled", "sky", "building", "pole", "road", "sidewalk"),
    *("tree", "sign", "car", "pedestrian"),
)
# What lines the left and the right side.
STREETS = {
    "high-street": ("building", "building"),
    "avenue": ("tree", "tree"),
    "park-side": ("building", "tree"),
    "suburb": ("tree", "building"),
}
_WIDTH, _HEIGHT, _FOCAL, _EYE, _FAR = 342, 256, 330, 1.3, 90
_KERB, _WALL = 3.4, 5.8
# Right halves of outlines, from the top down.
_CAR = ((0.5, 1.45), (0.65, 1.38), (0.82, 0.95), (0.88, 0.7), (0.86, 0), (0.6, 0), (0.55, 0.12))
_PERSON = ((0.08, 1.75), (0.11, 1.52), (0.25, 1.42), (0.27, 0.9), (0.17, 0.8), (0.15, 0), (0.04, 0))


class _Street:
    def __init__(self, random: np.random.Generator) -> None:
        self.random, self.image = random, Image.new("P", (_WIDTH, _HEIGHT), CLASSES.index("sky"))
        self._centre = _WIDTH * random.uniform(0.46, 0.56), _HEIGHT * 0.55

    def paint(self, name: str, corners: Iterable[tuple[float, float, float]]) -> None:
        across, down = self._centre
        seen = [(across + _FOCAL * x / z, down + _FOCAL * (_EYE - y) / z) for x, y, z in corners]
        ImageDraw.Draw(self.image).polygon(seen, CLASSES.index(name))

    def ground(self, name: str, half_width: float) -> None:
        edges = ((-1, 1), (-1, _FAR), (1, _FAR), (1, 1))
        self.paint(name, [(side * half_width, 0, z) for side, z in edges])

    def wall(self, name: str, x: float, near: float, far: float, top: float) -> None:
        self.paint(name, [(x, 0, near), (x, top, near), (x, top, far), (x, 0, far)])

    def board(self, name: str, x: float, z: float, half: Iterable[tuple[float, float]]) -> None:
        """Paints an upright shape that faces the camera, from the right half of its outline."""
        right = [(x + across, y, z) for across, y in half]
        self.paint(name, right + [(2 * x - across, y, z) for across, y, _ in reversed(right)])

    def tree(self, x: float, z: float) -> None:
        radius = self.random.uniform(2.5, 4)
        turn = np.linspace(0, 2 * np.pi, 48)
        reach = radius * self.random.uniform(0.8, 1.1, len(turn))
        crown = zip(x + reach * np.cos(turn), 1.3 * (radius + reach * np.sin(turn)), strict=True)
        self.paint("tree", [(across, y + 0.5, z) for across, y in crown])


def street(seed: int, sides: tuple[str, str]) -> Image.Image:
    """Returns a palette image whose values index `CLASSES`."""
    random = np.random.default_rng(seed)
    scene = _Street(random)
    scene.ground("sidewalk", 60)
    scene.ground("road", _KERB)
    scene.board(sides[0], 0, _FAR, [(6, 9), (12, 7), (12, 0)])
    for side, lining in zip((-1, 1), sides, strict=True):
        for far in range(_FAR, 8, -8):
            if lining == "building":
                top = random.uniform(6, 11)
                scene.wall("building", side * _WALL, far - 8, far, top)
                scene.board("building", side * (_WALL + 10), far - 8, [(10, top), (10, 0)])
            else:
                for depth in (9, 2.5):
                    scene.tree(side * (_WALL + depth), far)
        if lining == "tree":
            scene.wall("tree", side * _WALL, 2, _FAR, 2.2)
        for z in (random.uniform(30, 45), random.uniform(14, 20)):
            scene.board("pole", side * (_KERB + 0.4), z, [(0.05, 5), (0.06, 0)])
        scene.board("sign", side * (_KERB + 0.4), z, [(0.25, 3), (0.25, 2.4)])
        for z in sorted(random.uniform(11, 30, 2), reverse=True):
            scene.board("pedestrian", side * random.uniform(_KERB + 0.8, _WALL - 0.5), z, _PERSON)
    for x, z in ((-0.6, random.uniform(22, 30)), (2.2, random.uniform(9, 14))):
        for depth in np.linspace(z + 3, z, 8):
            scene.board("car", x, depth, _CAR)
    scene.image.putpalette(class_colours(len(CLASSES)).tobytes())
    return scene.image


def main() -> None:
    """Writes the maps and their class list into the package."""
    names = "".join(f"{value} {name}\n" for value, name in enumerate(CLASSES))
    write_atomically(pretrained.LAYOUTS["street-layouts"] / "classes.txt", names.encode())
    for seed, (name, sides) in enumerate(STREETS.items()):
        buffer = io.BytesIO()
        street(seed, sides).save(buffer, "PNG")
        write_atomically(pretrained.LAYOUTS["street-layouts"] / f"{name}.png", buffer.getvalue())


if __name__ == "__main__":
    main()
