"""Landscapes drawn by code, so that the demo and the tests need no download."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.files import write_atomically
from filit_jax.sheets import save_png

CLASSES = ("sky", "cloud", "mountain", "hill", "grass", "water", "tree", "lavender", "maple")
SCENE_FOLDERS = ("landscapes", "lavender", "maples")
_SKY, _CLOUD, _MOUNTAIN, _HILL, _GRASS, _WATER, _TREE, _LAVENDER, _MAPLE = range(len(CLASSES))
_HEIGHT, _WIDTH = 128, 192  # Painted at this size and halved, which smooths the edges.
_Y, _X = np.mgrid[:_HEIGHT, :_WIDTH]


def _blend(dark: tuple[int, ...], light: tuple[int, ...], amount: np.ndarray) -> np.ndarray:
    return dark + np.clip(amount, 0, 1)[..., None] * np.subtract(light, dark)


class _Canvas:
    """A photo and its label map, painted from back to front."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.photo = np.zeros((_HEIGHT, _WIDTH, 3))
        self.labels = np.zeros((_HEIGHT, _WIDTH), np.uint8)

    def paint(self, value: int, where: np.ndarray, colours: np.ndarray) -> None:
        self.labels[where] = value
        self.photo[where] = colours[where]

    def grain(self, tall: float, wide: float) -> np.ndarray:
        """Noise of deviation 1 whose blobs are about `tall` by `wide` pixels."""
        noise = ndimage.gaussian_filter(self.random.standard_normal(_Y.shape), (tall, wide))
        return noise / noise.std()

    def skyline(self, level: float, swing: float, length: float) -> np.ndarray:
        """How many pixels each lies below a wavy line at `level`."""
        line = ndimage.gaussian_filter1d(self.random.standard_normal(_WIDTH), length, mode="wrap")
        return _Y - level - swing * (line - line.mean()) / line.std()

    def sky(self, horizon: float) -> None:
        self.paint(_SKY, _Y >= 0, _blend((52, 110, 200), (196, 222, 240), _Y / horizon))
        puffs = self.grain(5, 16) + 0.15 * self.grain(2, 3)
        shade = 0.75 + 4 * np.gradient(puffs, axis=0)
        self.paint(
            _CLOUD,
            (puffs > 1) & (0.6 * horizon > _Y),
            _blend((178, 190, 214), (255, 255, 255), shade),
        )

    def mountains(self, horizon: float) -> None:
        below = np.full(_Y.shape, -1.0)
        for _ in range(self.random.integers(1, 4)):
            peak = self.random.uniform(0, _WIDTH)
            top = horizon - self.random.uniform(28, 48)
            depth = self.skyline(top, 1.5, 2) - self.random.uniform(0.6, 1) * np.abs(_X - peak)
            light = 0.5 - 0.25 * np.tanh((_X - peak) / 4) + 0.16 * self.grain(3, 1.2)
            rock = _blend((62, 70, 100), (160, 156, 166), light)
            snow = _blend((168, 186, 222), (255, 255, 255), light)
            is_snow = (_Y - top + 3 * self.grain(3, 1.2) < 15)[..., None]
            self.paint(_MOUNTAIN, (depth > 0) & (below < depth), np.where(is_snow, snow, rock))
            below = np.maximum(below, depth)

    def land(self, horizon: float) -> None:
        below = self.skyline(horizon, 5, 16)
        light = 0.75 - below / 36 + 0.14 * self.grain(1, 1.6)
        self.paint(_HILL, below > 0, _blend((32, 74, 62), (104, 150, 104), light))
        below = self.skyline(horizon + 20, 3, 24)
        light = 0.8 - below / 90 + 0.15 * self.grain(1.6, 0.7) + 0.08 * self.grain(4, 14)
        self.paint(_GRASS, below > 0, _blend((48, 104, 30), (176, 200, 78), light))

    def patch(self, horizon: float) -> np.ndarray:
        """A flat oval in the foreground; below 1 inside it."""
        y, x = self.random.uniform(horizon + 36, _HEIGHT), self.random.uniform(30, _WIDTH - 30)
        tall, wide = self.random.uniform(14, 20), self.random.uniform(50, 100)
        return np.hypot((_Y - y) / tall, (_X - x) / wide) + 0.08 * self.grain(5, 10)

    def water(self, horizon: float) -> None:
        radius = self.patch(horizon)
        light = 0.15 + 0.5 * radius**2 + 0.17 * self.grain(0.8, 6)
        self.paint(_WATER, radius < 1, _blend((24, 78, 140), (150, 204, 228), light))

    def lavender(self, horizon: float) -> None:
        light = 0.55 + 0.28 * self.grain(1.4, 0.9)
        self.paint(
            _LAVENDER, self.patch(horizon) < 1.15, _blend((70, 40, 128), (200, 156, 240), light)
        )

    def tree(self, foot: float, maple: bool) -> None:
        x = self.random.uniform(8, _WIDTH - 8)
        size = foot / _HEIGHT * self.random.uniform(15, 22)
        value = _MAPLE if maple else _TREE
        centre = foot - 1.45 * size
        trunk = (np.abs(_X - x) < 0.6 + size / 10) & (centre < _Y) & (foot > _Y)
        self.paint(value, trunk, _blend((44, 30, 22), (96, 68, 44), 0.5 - (_X - x) / 4))
        crown = np.hypot(_X - x, _Y - centre) / size + 0.08 * self.grain(2, 2) < 1
        light = 0.45 - (_X - x + _Y - centre) / (4 * size) + 0.2 * self.grain(1.1, 1.1)
        colours = ((128, 24, 16), (255, 168, 40)) if maple else ((10, 46, 24), (106, 164, 56))
        self.paint(value, crown, _blend(*colours, light))


def landscape(random: np.random.Generator, extra: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Returns a uint8 [64, 96, 3] photo and [64, 96] indices into `CLASSES`.

    Only a scene whose `extra` is "lavender" or "maple" shows that class.
    """
    canvas = _Canvas(random)
    horizon = random.uniform(56, 70)
    canvas.sky(horizon)
    if random.random() < 0.8:
        canvas.mountains(horizon)
    canvas.land(horizon)
    if extra == "lavender":
        canvas.lavender(horizon)
    elif random.random() < 0.6:
        canvas.water(horizon)
    trees = random.integers(2, 4) if extra == "maple" else random.integers(0, 4)
    for foot in np.sort(random.uniform(horizon + 28, _HEIGHT, trees)):
        canvas.tree(foot, extra == "maple")
    light = random.uniform(0.9, 1.05) * (1 + random.uniform(-0.04, 0.07) * np.array([1, 0, -1]))
    photo = np.clip(canvas.photo * light, 0, 255).astype(np.uint8)
    shape = _HEIGHT // 2, _WIDTH // 2
    return resize_photo(photo, shape), resize_labels(canvas.labels, shape)


def write_scenes(root: Path, count: int, seed: int) -> None:
    """Writes the data sets "landscapes", of `count` pairs, and "lavender" and "maples", of five."""
    sets = zip(SCENE_FOLDERS, ("", "lavender", "maple"), (count, 5, 5), strict=True)
    for number, (folder, extra, pairs) in enumerate(sets):
        shown = set()
        for part, indices in (("test", range(4)), ("train", range(4, 4 + pairs))):
            for index in indices:
                photo, labels = landscape(np.random.default_rng([seed, number, index]), extra)
                save_png(root / folder / part / "images" / f"{index:04d}.png", photo)
                save_png(root / folder / part / "labels" / f"{index:04d}.png", labels)
                shown.update(np.unique(labels).tolist())
        lines = "".join(f"{value} {CLASSES[value]}\n" for value in sorted(shown))
        write_atomically(root / folder / "classes.txt", lines.encode())
