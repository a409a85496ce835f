"""One studio's model as it is edited, and the lesson that may be going on."""

import contextlib
import dataclasses
import logging
import queue
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from filit_jax.api import training
from filit_jax.data.dataset import Dataset
from filit_jax.data.views import View
from filit_jax.errors import FilitError
from filit_jax.model import editing, packs
from filit_jax.model.model import Model
from filit_jax.outputs import Outputs
from filit_jax.studio.advice import for_page
from filit_jax.studio.drawings import default_layouts, read_drawings
from filit_jax.studio.kept import KeptPacks
from filit_jax.training.new_classes import choose_classes
from filit_jax.training.trainer import Progress
from filit_jax.weights.perceptual import load_perceptual

logger = logging.getLogger(__name__)


class _Cancelled(Exception):
    pass


@dataclasses.dataclass(eq=False)
class Lesson:
    """Classes being learned.

    Attributes:
      id: no other lesson has it, in this studio or a later one.
      state: "running", and then "done", "cancelled" or "failed".
      model: the session's with the new classes as they now stand, once they have rows.
      example: a shot, in that model's rows.
      files: the upload that holds the shots' files. They are deleted when it is released.
    """

    shots: Dataset | None
    wanted: Mapping[str, str]
    names: list[str]
    files: object = None
    id: str = dataclasses.field(default_factory=secrets.token_hex)
    state: str = "running"
    step: int = 0
    steps: int = 0
    seconds_left: float | None = None
    message: str = ""
    model: Model | None = None
    example: View | None = None


class Session:
    """Every method may be called from any thread. Models never change, so readers need no lock."""

    def __init__(
        self,
        model: Model,
        config: ConfigDict,
        keep: Path,
        layouts: Path | None = None,
        outputs: Outputs | None = None,
    ) -> None:
        self.config = config
        self._kept = KeptPacks(keep, outputs or Outputs())
        self._base_hash = model.base_hash
        self._file_classes = model.classes
        self.model, self._problems = self._kept.restore(model)
        for problem in self._problems:
            logger.warning("%s", problem)
        self.layouts = read_drawings(layouts, self.model) if layouts else default_layouts(model)
        self.lesson: Lesson | None = None
        self._lock = threading.Lock()
        self._lessons = queue.SimpleQueue[Lesson | None]()
        self._teaching = False
        # Why a class has no pack in the folder, by its name.
        self._unsaved: dict[str, str] = {}
        # It changes with `model`, so that a page can tell when its picture is stale.
        self._revision = secrets.token_hex()

    @property
    def painting_model(self) -> Model:
        """The model to paint with, which has the classes that are still being learned too."""
        lesson = self.lesson
        model = lesson.model if lesson and lesson.state == "running" else None
        return model or self.model

    @contextlib.contextmanager
    def _editing(self) -> Iterator[None]:
        with self._lock:
            if self.lesson and self.lesson.state == "running":
                raise FilitError("A class is being learned. Wait for it, or cancel it, first.")
            self.lesson = None
            yield

    def _adopt(self, model: Model, new_names: Sequence[str] = ()) -> None:
        """Makes `model` the session's, and keeps a pack of each new class."""
        self.model = model
        self._revision = secrets.token_hex()
        for name in new_names:
            try:
                self._kept.save(model, name)
            except FilitError as error:
                logger.warning("%r was not saved. %s", name, error)
                self._unsaved[name] = for_page(error)

    def add(self, pack: packs.Pack) -> None:
        """Installs a pack."""
        with self._editing():
            self._adopt(packs.add(self.model, pack), pack.classes)

    def forget(self, name: str) -> list[str]:
        """Erases a class, with any pack kept of it. Returns the classes with traces of it."""
        with self._editing():
            traces = editing.influenced(self.model, [name])
            (row,) = self.model.rows_of([name])
            self._kept.delete(self.model, name)
            self._unsaved.pop(self.model.classes[row], None)
            self._adopt(editing.forget(self.model, [name]))
            return traces

    def begin(self, shots: Dataset, wanted: Mapping[str, str], files: object = None) -> str:
        """Queues the learning of the shots' `wanted` classes, each under the name it maps to.

        Returns the lesson's id.
        """
        with self._editing():
            names = choose_classes(self.model, shots, wanted)[1]
            lesson = Lesson(shots, wanted, names, files)
            if self._teaching:
                # A cancelled lesson cannot stop while it compiles. The new brush need not wait.
                lesson.model = training.learn(
                    self.model, shots, self.config, classes=wanted, steps=0
                )
            self.lesson = lesson
            self._lessons.put(lesson)
            return lesson.id

    def cancel(self) -> None:
        """Drops the lesson at once. Its training stops within a few steps."""
        with self._lock:
            if self.lesson and self.lesson.state == "running":
                self.lesson.state = "cancelled"

    def close(self) -> None:
        """Makes `teach_forever` return."""
        self.cancel()
        self._lessons.put(None)

    def teach_forever(self) -> None:
        """Learns each lesson as it comes, on the calling thread."""
        self._prepare()
        while lesson := self._lessons.get():
            self._teaching = True
            try:
                self._teach(lesson)
            except _Cancelled:
                pass
            except Exception as error:  # A failed lesson must not stop the studio.
                if not isinstance(error, FilitError):
                    logger.warning("Learning failed: %r", error)
                lesson.message = for_page(error)
                lesson.state = "failed"
            lesson.shots = lesson.files = lesson.model = lesson.example = None
            self._teaching = False

    def _prepare(self) -> None:
        """Fetches the weights that a lesson needs, so that the first new brush need not wait."""
        if self.model.perceptual.network != "resnet18":
            return  # A VGG is 550 MB, which is too much to fetch for someone who may only paint.
        # Painting needs none of them, and a lesson that cannot get them says so.
        with contextlib.suppress(FilitError):
            load_perceptual(self.model.perceptual, self.config.perceptual.weights)

    def _teach(self, lesson: Lesson) -> None:
        def watch(progress: Progress) -> None:
            if lesson.state != "running":
                raise _Cancelled
            lesson.example = progress.example
            lesson.model = progress.model
            lesson.step = progress.step
            lesson.steps = progress.steps
            lesson.seconds_left = progress.seconds_left

        if lesson.state != "running" or lesson.shots is None:
            raise _Cancelled
        grown = training.learn(
            self.model, lesson.shots, self.config, classes=lesson.wanted, watch=watch
        )
        with self._lock:
            if lesson.state == "running":
                self._adopt(grown, lesson.names)
                lesson.state = "done"

    def state(self) -> dict[str, Any]:
        """Returns what the page shows of the classes and the lesson."""
        with self._lock:
            model = self.painting_model
            lesson = self.lesson
            # Only a styled base records how much of its data each class covered.
            areas = dict(enumerate(map(float, model.d_variables.get("areas", ()))))
            classes = [
                {
                    "name": info.name,
                    "added": info.added,
                    "seen": info.seen,
                    "donor": info.donor,
                    "learning": row >= len(self.model.classes),
                    "in_file": info.name in self._file_classes,
                    "unsaved": self._unsaved.get(info.name),
                    "area": areas.get(row, 0),
                    "usual_colour": _usual_colour(model, row),
                }
                for row, info in enumerate(model.class_info)
            ]
            shown = ("id", "names", "state", "step", "steps", "seconds_left", "message")
            return {
                "base": self._base_hash,
                "revision": self._revision,
                "keep": for_page(self._kept.folder),
                "problems": [for_page(problem) for problem in self._problems],
                "classes": classes,
                "lesson": lesson and {name: getattr(lesson, name) for name in shown},
            }


def _usual_colour(model: Model, row: int) -> str | None:
    """Returns a class's median colour as "#rrggbb", or None if its colour cannot be chosen."""
    if not model.has_colours:
        return None
    colour = np.median(model.modulation["palette"][row, :, :3], axis=0)
    return "#" + np.clip(np.round((colour + 1) * 127.5), 0, 255).astype(np.uint8).tobytes().hex()
