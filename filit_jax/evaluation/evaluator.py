"""The one evaluator: of `filit evaluate`, of a training run's log and of an experiment."""

import dataclasses
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from filit_jax.data.classes import rows_by_name
from filit_jax.data.dataset import Dataset, Pair
from filit_jax.data.scale import Scale, resize_labels, resize_photo
from filit_jax.evaluation.features import Embedder
from filit_jax.evaluation.flat_paint import FlatPaint
from filit_jax.evaluation.objects import object_boxes
from filit_jax.evaluation.observation import Observation, Part
from filit_jax.evaluation.segmentation import Segmenter, confusion_counts
from filit_jax.files import cache_folder
from filit_jax.model.model import Model
from filit_jax.nets.platforms import choose_ops
from filit_jax.progress import track
from filit_jax.sheets import SCORED, colour_labels, save_png
from filit_jax.tensors import picture_hash
from filit_jax.training import devices

Painter = Model | FlatPaint
_CROP_SIZE = 224
_GREY = np.uint8(128)


class _Measured(NamedTuple):
    """One picture's part of an `Observation`, with the crops whose features are still to come."""

    hash: bytes
    seconds: float
    changes: np.ndarray
    confusion: np.ndarray | int
    crops: list[tuple[Part, int, np.ndarray]]


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluator:
    """Scores pictures by one protocol.

    Attributes:
      classes: the names that labels are indices into.
      new: bool [classes], true for those that are also scored alone.
      crops: the most objects to cut from a picture, and as many of the new classes; 0 for all.
      export: a folder to write every picture to, for an outside segmenter or a study.
      cache: a file for the features of drawn pictures. Those of photos go to the user's cache.
      precision: the `runtime.precision` that the pictures are drawn in.
    """

    embedder: Embedder
    segmenter: Segmenter | None
    scale: Scale
    classes: tuple[str, ...]
    new: np.ndarray
    crops: int = 0
    export: Path | None = None
    cache: Path | None = None
    precision: str = "auto"

    @property
    def protocol(self) -> dict[str, Any]:
        """All that decides a score, but for the pictures and the photos."""
        suffix = self.embedder.suffix
        return {
            "names": {
                "frechet": f"FID{suffix}",
                "scene_frechet": f"SceneFID{suffix}",
                "kid": f"KID{suffix}",
                "scene_kid": f"SceneKID{suffix}",
            },
            "features": self.embedder.protocol,
            "segmenter": self.segmenter.protocol if self.segmenter else None,
            "scale": dataclasses.asdict(self.scale),
            "precision": choose_ops(self.precision, train=False).name,
            "objects": "8-connected regions of 1/256 of a picture or more, "
            f"bicubic to {_CROP_SIZE} x {_CROP_SIZE}",
            "objects_per_picture": self.crops or "all",
            "ignored": "unlabelled pixels; in mIoU, classes without pixels in the test maps",
            "new_classes": [name for name, new in zip(self.classes, self.new, strict=True) if new],
        }

    def generate_with(self, model: Painter) -> Callable[..., np.ndarray]:
        """Returns the model's `generate` for maps of [H, W] indices into `classes`.

        A class that the model lacks is unlabelled.
        """
        rows = np.maximum(rows_by_name(self.classes, model.classes), 0)

        def generate(labels: np.ndarray, seed: int = 0, name: str = "") -> np.ndarray:
            return model.generate(rows[labels], seed, name=name, precision=self.precision)

        return generate

    def _crops(
        self, name: str, labels: np.ndarray, picture: np.ndarray, thorough: bool
    ) -> Iterator[tuple[Part, int, np.ndarray]]:
        yield Part.WHOLE, 0, picture
        if self.new[labels].any():
            yield Part.NEW_PIXELS, 0, np.where(self.new[labels][..., None], picture, _GREY)
        if not thorough:
            return
        boxes = object_boxes(labels)
        order = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
        boxes = [boxes[i] for i in order.permutation(len(boxes))]
        new = [(row, box) for row, box in boxes if self.new[row]]
        for part, found in ((Part.OBJECT, boxes), (Part.NEW_OBJECT, new)):
            for row, box in found[: self.crops or None]:
                yield part, row, resize_photo(picture[box], (_CROP_SIZE, _CROP_SIZE))

    def _measure(self, pair: Pair, model: Painter | None, place: str, thorough: bool) -> _Measured:
        generate = self.generate_with(model) if model else None
        labels = pair.labels()
        labels = resize_labels(labels, self.scale.shape(*labels.shape))
        start = time.perf_counter()
        if generate:
            picture = generate(labels, 0, pair.name)
        else:
            picture = resize_photo(pair.photo(), labels.shape)
        seconds = time.perf_counter() - start
        changes = np.zeros((2, 2))
        if generate and thorough:
            change = np.abs(generate(labels, 1, pair.name).astype(int) - picture).mean(-1)
            changes[:] = [(c.sum(), c.size) for c in (change, change[self.new[labels]])]
        if self.export:
            save_png(self.export / "pictures" / place / f"{pair.name}.png", picture, SCORED)
            if not model:
                path = self.export / "maps" / place / f"{pair.name}.png"
                save_png(path, colour_labels(labels), SCORED)
        found = self.segmenter.segment(place, pair.name, picture) if self.segmenter else None
        return _Measured(
            picture_hash(picture)[:8],
            seconds,
            changes,
            0 if found is None else confusion_counts(labels, found, len(self.classes)),
            list(self._crops(pair.name, labels, picture, thorough)),
        )

    def observe(
        self, data: Dataset, model: Painter | None, place: str, thorough: bool = True
    ) -> Observation:
        """Measures the model's pictures of the data's label maps or, without one, the photos.

        Args:
          place: the pictures' folder within an export.
          thorough: also cut out the objects, and draw each map with a second seed.
        """
        # Each device gets its own copy of the weights, and draws just what `Model.generate` does.
        copies = {d: dataclasses.replace(model) for d in jax.local_devices()[1:]} if model else {}

        def measure(device: Any, pair: Pair) -> _Measured:
            return self._measure(pair, copies.get(device, model), place, thorough)

        pairs = data.in_rows_of(self.classes).pairs
        parts = []
        hashes = []
        seconds = []
        changes = []
        confusion = np.zeros((3, len(self.classes)), np.int64)

        def crops() -> Iterator[np.ndarray]:
            for one in devices.map_over_devices(measure, track(f"Scoring {place}", pairs)):
                hashes.append(one.hash)
                seconds.append(one.seconds)
                changes.append(one.changes)
                confusion[:] += one.confusion
                for part, row, crop in one.crops:
                    parts.append((part, row))
                    yield crop

        cache = self.cache if model else cache_folder("features") / "photos.sqlite"
        return Observation(
            self.embedder.embed(crops(), cache),
            np.array(parts, np.int32).reshape(-1, 2),
            confusion[None],
            np.frombuffer(b"".join(hashes), np.uint64),
            np.array(seconds),
            np.array(changes, float).reshape(-1, 2, 2),
        )
