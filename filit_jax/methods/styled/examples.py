"""The styled generator's training examples: crops that say how each of their classes looks."""

import dataclasses

import numpy as np

from filit_jax.data.pipeline import Crops
from filit_jax.data.positions import positional_map
from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.data.views import View
from filit_jax.methods.styled.appearance import Regions, measure

_MOST_BANDS = 3
_WIDENING_CHANCE = 0.2
# A class with this share of a shot's pixels has no neighbours there to learn among.
_FILLING_SHARE = 0.9
_CUTTING_CHANCE = 0.6


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class StyledCrops(Crops):
    """Each crop also holds "appearance", float32 [num_rows, A], measured on its whole photo."""

    num_rows: int
    _measured: dict[tuple[int, bool], Regions] = dataclasses.field(default_factory=dict)

    def crop(self, place: int, index: int) -> dict[str, np.ndarray]:
        random = np.random.default_rng([self.seed, place])
        view, appearance = self._view_and_appearance(index, random)
        return self.cut(view, random) | {"appearance": appearance}

    def _view_and_appearance(
        self, index: int, random: np.random.Generator
    ) -> tuple[View, np.ndarray]:
        original = self.views[index]
        view = self.mirror(original, random)
        key = index, view is original
        if key not in self._measured:
            self._measured[key] = measure(view)
        return view, self._measured[key].table(self.num_rows)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ShotCrops(StyledCrops):
    """For a task. Only the new classes, `focus`, are compared with the photo.

    Everything else is free to vary, so the new rows cannot come to rely on it.
    Each crop also holds bool [H, W] "textured". Where it is false, the photo gives only a colour.

    Attributes:
      palette: the model's, [N, scenes, A]. The older classes take a random scene's appearance.
      backdrops: the rows that may stand around the new classes; empty to keep the shots' own.
      zooms: a shot is seen at sizes between these multiples of its own; None for only its own.
      narrow: new rows that the shots show only in strips, though a user may paint them widely.
    """

    palette: np.ndarray
    backdrops: np.ndarray
    zooms: tuple[float, float] | None
    narrow: tuple[int, ...] = ()

    def crop(self, place: int, index: int) -> dict[str, np.ndarray]:
        random = np.random.default_rng([self.seed, place])
        view, appearance = self._view_and_appearance(index, random)
        if self.zooms:
            view = self._resized(view, np.exp(random.uniform(*np.log(self.zooms))))
        if len(self.backdrops):
            view = View(view.photo, self._surrounded(view.labels, random))
        first_new = min(self.focus)
        appearance[:first_new] = self.palette[:first_new, random.integers(self.palette.shape[1])]
        narrow = np.intersect1d(view.labels, self.narrow)
        if len(narrow) and random.random() < _WIDENING_CHANCE:
            row = int(random.choice(narrow))
            view = self._widened(view, row, appearance[row], random)
            crop = dataclasses.replace(self, focus=(row,)).cut(view, random)
            textured = crop["labels"] != row
        else:
            crop = self.cut(view, random)
            textured = np.ones_like(crop["labels"], bool)
        return crop | {"appearance": appearance, "textured": textured}

    def _widened(
        self, view: View, row: int, appearance: np.ndarray, random: np.random.Generator
    ) -> View:
        """Paints a band of the class across the view, plainly, in its appearance's colours.

        A strip is all edge. Learned from strips alone, a wide region takes any colour at all.
        """
        height = self.size // 2
        top = random.choice([0, (len(view.labels) - height) // 2, len(view.labels) - height])
        band = slice(top, top + height)
        photo, labels = view.photo.copy(), view.labels.copy()
        labels[band] = row
        mean, slope, _ = np.split(appearance, 3)
        colours = mean + slope * positional_map(labels)[band, :, :1]
        photo[band] = np.clip(np.round((colours + 1) * 127.5), 0, 255)
        return View(photo, labels)

    def _resized(self, view: View, zoom: float) -> View:
        zoom = max(zoom, self.size / min(view.labels.shape))
        height, width = (round(zoom * side) for side in view.labels.shape)
        labels = resize_labels(view.labels, (height, width))
        if not np.isin(labels, self.focus).any():
            return view
        return View(resize_photo(view.photo, (height, width)), labels)

    def _surrounded(self, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Puts bands of known classes in place of the unlabelled pixels, or of all older ones."""
        edges = np.sort(random.integers(len(labels), size=_MOST_BANDS - 1))
        bands = random.choice(self.backdrops, _MOST_BANDS)
        backdrop = bands[np.searchsorted(edges, np.arange(len(labels)))]
        first_kept = min(self.focus) if random.random() < 0.5 else 1
        kept = labels >= first_kept
        fills_frame = max((labels == row).mean() for row in self.focus) >= _FILLING_SHARE
        if fills_frame and random.random() < _CUTTING_CHANCE:
            kept &= _random_ellipse(labels.shape, random)
        return np.where(kept, labels, backdrop[:, None])


def _random_ellipse(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Returns bool [H, W]. Its centre is in the frame's middle half, and it may run past a side."""
    y = np.linspace(0, 1, shape[0])[:, None]
    x = np.linspace(0, 1, shape[1])
    centre_y, centre_x = random.uniform(0.25, 0.75, 2)
    radius_y, radius_x = random.uniform(0.25, 0.5, 2)
    return np.hypot((y - centre_y) / radius_y, (x - centre_x) / radius_x) < 1
