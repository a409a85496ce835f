"""One studio's model as it is edited, and the lesson that may be going on."""

import contextlib
import dataclasses
import logging
import queue
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from filit_jax.api import training
from filit_jax.data.dataset import Dataset
from filit_jax.data.views import View
from filit_jax.errors import FilitError
from filit_jax.files import real_path
from filit_jax.model import container, editing, packs
from filit_jax.model.model import Model
from filit_jax.outputs import Outputs
from filit_jax.studio.drawings import default_layouts, read_drawings
from filit_jax.tensors import digest
from filit_jax.training.new_classes import choose_classes
from filit_jax.training.trainer import Progress

logger = logging.getLogger(__name__)


class _Cancelled(Exception):
    pass


@dataclasses.dataclass(eq=False)
class Lesson:
    """Classes being learned.

    Attributes:
      state: "running", and then "done", "cancelled" or "failed".
      model: the session's with the new classes as they now stand, once they have rows.
      example: a shot, in that model's rows.
      files: the upload that holds the shots' files. They are deleted when it is released.
    """

    shots: Dataset | None
    wanted: Mapping[str, str]
    names: list[str]
    files: object = None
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
        self.model = model
        self._config = config
        self._keep = real_path(keep)
        self._outputs = outputs or Outputs()
        self.layouts = read_drawings(layouts, model) if layouts else default_layouts(model)
        self.lesson: Lesson | None = None
        self._lock = threading.Lock()
        self._lessons = queue.SimpleQueue[Lesson | None]()
        self._kept: dict[str, Path] = {}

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

    def add(self, pack: packs.Pack) -> None:
        """Installs a pack."""
        with self._editing():
            self.model = packs.add(self.model, pack)

    def forget(self, name: str) -> list[str]:
        """Erases a class, with any pack kept of it here. Returns the classes with traces of it."""
        with self._editing():
            traces = editing.influenced(self.model, [name])
            (row,) = self.model.rows_of([name])
            kept = self._kept.pop(self.model.classes[row], None)
            self.model = editing.forget(self.model, [name])
            if kept:
                kept.unlink(missing_ok=True)
            return traces

    def begin(self, shots: Dataset, wanted: Mapping[str, str], files: object = None) -> None:
        """Queues the learning of the shots' `wanted` classes, each under the name it maps to."""
        with self._editing():
            names = choose_classes(self.model, shots, wanted)[1]
            self.lesson = Lesson(shots, wanted, names, files)
            self._lessons.put(self.lesson)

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
        while lesson := self._lessons.get():
            try:
                self._teach(lesson)
            except _Cancelled:
                pass
            except Exception as error:  # A failed lesson must not stop the studio.
                if not isinstance(error, FilitError):
                    logger.warning("Learning failed: %r", error)
                lesson.message = str(error)
                lesson.state = "failed"
            lesson.shots = lesson.files = lesson.model = lesson.example = None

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
            self.model, lesson.shots, self._config, classes=lesson.wanted, watch=watch
        )
        with self._lock:
            if lesson.state == "running":
                self.model = grown
                lesson.message = self._save(grown, lesson.names)
                lesson.state = "done"

    def _save(self, model: Model, names: Sequence[str]) -> str:
        """Keeps each class in a pack, so that stopping the studio loses none."""
        try:
            for name in names:
                pack = packs.pack(model, [name])
                stem = "-".join(re.findall(r"\w+", name))[:40] or "class"
                path = self._keep / f"{stem}-{digest(pack.modulation, name)[:8]}.safetensors"
                container.check_output(self._outputs, path, "pack")
                packs.save_pack(pack, path, force=self._outputs.force)
                self._kept[name] = path
                logger.info("Saved %r as %s.", name, path)
        except FilitError as error:
            return f"Download it before you stop the studio, since it was not saved. {error}"
        return f"Saved in {self._keep}."

    def state(self) -> dict[str, Any]:
        """Returns what the page shows of the classes and the lesson."""
        with self._lock:
            model = self.painting_model
            lesson = self.lesson
            learned = len(self.model.classes)
            shown = ("names", "state", "step", "steps", "seconds_left", "message")
            return {
                "base": self.model.base_hash,
                "classes": [
                    dataclasses.asdict(info) | {"learning": row >= learned}
                    for row, info in enumerate(model.class_info)
                ],
                "lesson": lesson and {name: getattr(lesson, name) for name in shown},
            }
