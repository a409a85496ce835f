"""Label maps as the page and the server exchange them, and those that a drawing can start from."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from filit_jax.data.classes import rows_by_name
from filit_jax.data.limits import MAX_CLASSES
from filit_jax.data.scale import fitted, resize_labels
from filit_jax.data.views import spread
from filit_jax.errors import FilitError
from filit_jax.messages import printable, quoted, some
from filit_jax.model.model import Model
from filit_jax.pretrained import LAYOUTS
from filit_jax.readers.reading import read_label_maps

LONGEST_SIDE = 1024
# A drawing is saved under this name, which also names its noise, as in `filit generate`.
NAME = "drawing"
_MOST_LAYOUTS = 12
# JavaScript's numbers hold every whole number of 15 digits exactly.
LARGEST_SEED = 10**15 - 1

Side = Annotated[int, Field(ge=1, le=LONGEST_SIDE)]
Counts = list[Annotated[int, Field(ge=0, le=LONGEST_SIDE**2)]]


class Drawing(BaseModel):
    """Runs of pixels in reading order, each with a length and an index into `names`.

    It holds names, since rows move when a class is forgotten.
    """

    width: Side
    height: Side
    names: Annotated[list[str], Field(min_length=1, max_length=4 * MAX_CLASSES)]
    values: Counts
    lengths: Counts

    @classmethod
    def of(cls, labels: np.ndarray, names: Sequence[str]) -> "Drawing":
        """Encodes [H, W] indices into `names`, shrunk if a side is over the limit."""
        height, width = fitted(labels.shape, LONGEST_SIDE)
        shown, flat = np.unique(resize_labels(labels, (height, width)).ravel(), return_inverse=True)
        starts = np.flatnonzero(np.diff(flat, prepend=-1))
        return cls(
            width=width,
            height=height,
            names=[names[index] for index in shown],
            values=flat[starts].tolist(),
            lengths=np.diff(starts, append=flat.size).tolist(),
        )

    def checked_values(self) -> list[int]:
        """Returns `values`, or refuses runs that do not make up the drawing."""
        if (
            len(self.values) != len(self.lengths)
            or sum(self.lengths) != self.width * self.height
            or max(self.values) >= len(self.names)
        ):
            raise FilitError("The drawing is damaged: its runs do not fit its size and names.")
        return self.values

    def rows(self, classes: Sequence[str]) -> np.ndarray:
        """Returns [H, W] rows of `classes`. A name that is not among them is unlabelled."""
        rows = np.maximum(rows_by_name(self.names, classes), 0)
        return np.repeat(rows[self.checked_values()], self.lengths).reshape(self.height, self.width)


class Settings(BaseModel):
    """What a picture depends on, besides its drawing and the model.

    Attributes:
      colours: by class name.
      photo: the hash of the photo that the drawing is painted on, or "".
    """

    seed: Annotated[int, Field(ge=0, le=LARGEST_SEED)] = 0
    colours: dict[str, Annotated[str, Field(pattern="^#[0-9a-f]{6}$")]] = {}
    photo: Annotated[str, Field(pattern="^[0-9a-f]{0,64}$")] = ""

    def colours_for(self, model: Model) -> dict[str, str]:
        """Returns the colours that `model` can use. A drawing may outlive a class, or its model."""
        rows = rows_by_name(list(self.colours), model.classes)
        pairs = zip(self.colours.items(), rows, strict=True)
        return {name: colour for (name, colour), row in pairs if row >= 0 and model.has_colours}


class Work(Drawing, Settings):
    """A drawing with its settings."""


def read_drawings(path: Path, model: Model) -> dict[str, Drawing]:
    """Reads a few label maps, by name. They may show only the model's classes."""
    listed = read_label_maps(path)
    drawings = {}
    for one in (listed.maps[index] for index in spread(len(listed.maps), _MOST_LAYOUTS)):
        drawings[one.name] = drawing = Drawing.of(one.labels(), listed.classes)
        rows = rows_by_name(drawing.names, model.classes)
        if unknown := [quoted(drawing.names[index]) for index in np.flatnonzero(rows < 0)]:
            raise FilitError(f"{printable(one.source)}: the model has no class {some(unknown)}.")
    return drawings


def default_layouts(model: Model) -> dict[str, Drawing]:
    """Returns shipped layouts that the model can draw, or else bands of its classes."""
    for folder in LAYOUTS.values():
        with contextlib.suppress(FilitError):
            return read_drawings(folder, model)
    height = min(2 * model.scale.size, LONGEST_SIDE * 3 // 4)
    width = height if model.scale.rule == "squash" else height * 4 // 3
    seen = np.array([row for row, info in enumerate(model.class_info) if row and info.seen] or [0])
    down, across = np.mgrid[:height, :width] / height
    depth = np.clip(down + 0.06 * np.sin(5 * across + 4 * down), 0, 0.999)
    return {
        name: Drawing.of(seen[:count][(depth * len(seen[:count])).astype(int)], model.classes)
        for name, count in (("bands", 4), ("horizon", 2), ("plain", 1))
    }
