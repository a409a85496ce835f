"""What `--onto` names, label maps or photos, and setting a map's classes into one of them."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from filit_jax.data.classes import class_key
from filit_jax.data.scale import resize_labels
from filit_jax.data.views import spread
from filit_jax.errors import FilitError
from filit_jax.messages import some
from filit_jax.model.model import Model
from filit_jax.readers.reading import LabelMap, LabelMaps, Photo, read_label_maps, read_photos
from filit_jax.synthesis.instances import Outline, instances_of
from filit_jax.synthesis.matching import ClassMatch
from filit_jax.synthesis.photos import label_photo
from filit_jax.synthesis.placement import Placed, place

# What things stand on, unless the user names something.
GROUND = (
    *("grass", "field", "meadow", "sand", "desert", "snow", "earth", "ground", "dirt", "terrain"),
    *("road", "sidewalk", "pavement", "crosswalk", "path", "floor"),
)
_MOST_SCENES_TRIED = 50
_LEAST_GROUND = 0.02
# A label map has fewer, even one with soft edges or a lossy format.
_PHOTO_COLOURS = 64


class Scene(NamedTuple):
    """[H, W] rows, and for a photo its uint8 [H, W, 3] pixels, of which the rows are a guess."""

    name: str
    labels: np.ndarray
    photo: np.ndarray | None = None


def _is_photo(photo: Photo) -> bool:
    """Whether it takes many colours to cover nine tenths of an image's pixels."""
    pixels = photo.pixels()
    step = max(1, max(pixels.shape) // 256)
    _, counts = np.unique(pixels[::step, ::step].astype(int) @ [65536, 256, 1], return_counts=True)
    return bool(np.sort(counts)[-_PHOTO_COLOURS:].sum() < 0.9 * counts.sum())


def read_scenes(path: Path) -> LabelMaps | list[Photo]:
    """Lists the label maps at `path` or, if it has none, the photos."""
    try:
        return read_label_maps(path)
    except FilitError as not_maps:
        try:
            photos = read_photos(path)
            if all(_is_photo(photos[index]) for index in spread(len(photos), 3)):
                return photos
        except FilitError:
            pass
        raise not_maps from None


@dataclasses.dataclass(eq=False)
class Scenes:
    """Scenes in a model's rows.

    Attributes:
      on: the classes to stand on or to replace; empty for the default.
      perceptual_source: as the setting `perceptual.weights`, for labelling photos.
      flat: objects lie on the ground, instead of standing on it.
    """

    model: Model
    listed: LabelMaps | list[Photo]
    on: Sequence[str] = ()
    perceptual_source: str = ""
    flat: bool = False

    def __post_init__(self) -> None:
        listed = self.listed
        self._sources: Sequence[LabelMap | Photo] = (
            listed.maps if isinstance(listed, LabelMaps) else listed
        )
        self._match = ClassMatch(
            self.model, listed.classes if isinstance(listed, LabelMaps) else ()
        )
        self._guesses: dict[int, np.ndarray] = {}
        self._scene = functools.lru_cache(maxsize=4)(self._read)
        known = enumerate(map(class_key, self.model.classes))
        self._ground = self.model.rows_of(self.on) or [row for row, key in known if key in GROUND]

    def _read(self, index: int) -> Scene:
        source = self._sources[index]
        if isinstance(source, LabelMap):
            return Scene(source.name, self._match.rows(source))
        photo = source.pixels()
        if index not in self._guesses:
            self._guesses[index] = label_photo(self.model, photo, self.perceptual_source)
        return Scene(source.name, resize_labels(self._guesses[index], photo.shape[:2]), photo)

    def _ground_of(self, scene: Scene) -> np.ndarray:
        # With classes of other names, the ground is whatever fills the bottom of the frame.
        rows = self._ground or [int(np.bincount(scene.labels[-1]).argmax())]
        ground = np.isin(scene.labels, rows)
        return ground & (ground.mean() >= _LEAST_GROUND)

    def _in_random_order(self, random: np.random.Generator) -> list[int]:
        count = len(self._sources)
        return random.choice(count, min(count, _MOST_SCENES_TRIED), replace=False).tolist()

    def _lacking(self, what: str) -> FilitError:
        names = some([repr(self.model.classes[row]) for row in self._ground])
        return FilitError(f"No scene has {what} {names or 'its ground'}. --on names another class.")

    def with_objects(
        self, outlines: Sequence[Outline], random: np.random.Generator
    ) -> tuple[Scene, Placed]:
        """Returns a random scene that has room for some of the objects, and their places in it."""
        for scene in map(self._scene, self._in_random_order(random)):
            if placed := place(outlines, self._ground_of(scene), random, self.flat):
                return scene, placed
        raise self._lacking("room for an object on")

    def with_material(self, row: int, random: np.random.Generator) -> tuple[Scene, Placed]:
        """Returns a random scene, and the region of one of its classes as the class `row`."""
        info = self.model.class_info[row]
        namesake = self.model.rows_of([info.renamed_from]) if info.renamed_from else []
        for scene in map(self._scene, self._in_random_order(random)):
            if namesake and not self.on:
                candidates = scene.labels[scene.labels == namesake[0]]
            else:
                candidates = scene.labels[self._ground_of(scene)]
            if len(candidates):
                labels = np.where(scene.labels == np.bincount(candidates).argmax(), row, 0)
                return scene, Placed(labels, instances_of(labels))
        if namesake and not self.on:
            raise FilitError(f"No scene has {info.renamed_from!r}. --on names a class to replace.")
        raise self._lacking("a region of")
