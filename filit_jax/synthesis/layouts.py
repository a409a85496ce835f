"""From label map files to what each picture is to show."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from filit_jax.data.scale import fitted, resize_labels
from filit_jax.data.views import spread
from filit_jax.errors import FilitError
from filit_jax.messages import printable
from filit_jax.model.model import Model
from filit_jax.model.sampler import noise_key
from filit_jax.readers.reading import LabelMap
from filit_jax.synthesis.instances import Outline, cut_out, instances_of, is_material
from filit_jax.synthesis.matching import ClassMatch
from filit_jax.synthesis.photos import draw_onto
from filit_jax.synthesis.scenes import Scene, Scenes

logger = logging.getLogger(__name__)

_VALIDATION_EVERY = 5
_MAPS_TO_JUDGE = 12
# Outlines are cut from a map of at most this many pixels a side.
_OUTLINE_SIDE = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """One picture to draw.

    Attributes:
      labels: [H, W] rows. On a photo, 0 is where the photo stays.
      instances: [H, W] numbers from 1 of the things to annotate, if they are known.
      origin: the "map" and the "seed", and any scene as "onto".
      part: "train" or "val".
      photo: the scene to draw into, if that is a photo.
    """

    name: str
    labels: np.ndarray
    instances: np.ndarray | None
    origin: dict[str, Any]
    part: str
    photo: Scene | None = None

    def draw(self, model: Model, native: bool, **options: Any) -> np.ndarray:
        """Returns uint8 [H, W, 3]. The options are those of `Model.generate`."""
        options |= {"seed": self.origin["seed"], "name": self.origin["map"]}
        if self.photo and self.photo.photo is not None:
            return draw_onto(model, self.photo.photo, self.photo.labels, self.labels, **options)
        return model.generate(self.labels, native=native, **options)


@dataclasses.dataclass(eq=False)
class Layouts:
    """Each map gives the picture `<name>`, or `<name>_<k>` with the seed plus k.

    Attributes:
      scenes: if given, a map's classes are set into one of these.
      material: they replace a region there, instead of standing in it. None to judge by the maps.
      annotated: each layout needs its instances.
    """

    maps: Sequence[LabelMap]
    match: ClassMatch
    base_rows: int
    seed: int = 0
    variations: int | None = None
    scenes: Scenes | None = None
    material: bool | None = None
    annotated: bool = False

    def __post_init__(self) -> None:
        self._warned_of_outlines = False
        if self.scenes and self.material is None:
            self.material = is_material(list(self._some_maps()))
            if self.material:
                logger.info(
                    "The outlines run past their frames, so they are taken for a material, which "
                    "replaces a region of each scene. --object stands them in it instead."
                )

    def _some_maps(self) -> Iterator[np.ndarray]:
        for index in spread(len(self.maps), _MAPS_TO_JUDGE):
            try:
                yield _shrunk(self.match.rows(self.maps[index]))
            except FilitError:
                continue  # It is reported when its turn comes.

    def _part(self, index: int, variation: int) -> str:
        """Whole maps are held out, so that no outline is in both parts, unless there is one."""
        count = len(self.maps)
        if count == 1:
            index, count = variation, self.variations or 1
        every = max(2, min(count, _VALIDATION_EVERY))
        return "val" if index % every == every - 1 else "train"

    def of(self, index: int) -> Iterator[Layout]:
        """Yields the layouts of a map, or raises FilitError for this map alone."""
        label_map = self.maps[index]
        rows = self.match.rows(label_map)
        instances = None
        outlines = []
        if not self.scenes:
            self._warn_of_bare_outline(label_map, rows)
            instances = instances_of(rows, label_map.instances()) if self.annotated else None
        elif not self.material:
            outlines = _outlines(label_map, rows)
        if self.scenes and not (rows.any() if self.material else outlines):
            logger.warning("%s: has no whole outline, so it is skipped.", printable(label_map.name))
            return

        for k in range(self.variations or 1):
            name = f"{label_map.name}_{k}" if self.variations else label_map.name
            origin = {"map": label_map.name, "seed": self.seed + k}
            part = self._part(index, k)
            if not self.scenes:
                yield Layout(name, rows, instances, origin, part)
                continue
            random = np.random.default_rng(noise_key(self.seed + k, label_map.name))
            if self.material:
                row = int(np.bincount(rows[rows > 0]).argmax())
                scene, placed = self.scenes.with_material(row, random)
            else:
                scene, placed = self.scenes.with_objects(outlines, random)
            origin["onto"] = scene.name
            if scene.photo is None:
                labels = np.where(placed.labels > 0, placed.labels, scene.labels)
                yield Layout(name, labels, placed.instances, origin, part)
            else:
                yield Layout(name, placed.labels, placed.instances, origin, part, scene)

    def _warn_of_bare_outline(self, label_map: LabelMap, rows: np.ndarray) -> None:
        if self._warned_of_outlines or rows.max() < self.base_rows:
            return
        added = rows >= self.base_rows
        if added.mean() < 0.9 and (added | (rows == 0)).all():
            logger.warning(
                "%s: holds only an outline, so its surroundings will look like nothing. "
                "--onto sets it into photos or scenes, such as outdoor-layouts.",
                printable(label_map.name),
            )
            self._warned_of_outlines = True


def _shrunk(labels: np.ndarray) -> np.ndarray:
    return resize_labels(labels, fitted(labels.shape, _OUTLINE_SIDE))


def _outlines(label_map: LabelMap, rows: np.ndarray) -> list[Outline]:
    rows = _shrunk(rows)
    given = label_map.instances()
    if given is None:
        return cut_out(rows, instances_of(rows), rows > 0)
    given = _shrunk(given)
    # Where only objects are outlined, any other outline is something that stood in front.
    occluders = given > 0 if (given > 0).mean() < 0.9 else rows > 0
    return cut_out(rows, instances_of(rows, given), occluders)
