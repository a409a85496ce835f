"""Drawing layouts into a folder of pictures."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from filit_jax.errors import FilitError
from filit_jax.messages import printable
from filit_jax.model.model import Model
from filit_jax.outputs import FileKind, Outputs
from filit_jax.sheets import DRAWN, has_mark, save_png
from filit_jax.synthesis.layouts import Layout, Layouts
from filit_jax.synthesis.synthetic import in_data_set

_LOOSE_PICTURE = FileKind(
    "a picture that filit drew outside a data set",
    lambda path: has_mark(path, DRAWN) and not in_data_set(path),
)


class Folder(Protocol):
    """Where pictures go."""

    def wants(self, layout: Layout) -> bool:
        """Whether to draw this picture. Raises FilitError if it must not be written."""

    def write(self, layout: Layout, picture: np.ndarray) -> None:
        """Stores it."""


class PictureFolder:
    """A `Folder` of `<name>.png`, which may hold other files too."""

    def __init__(self, outputs: Outputs, out: Path) -> None:
        self._outputs = outputs
        self._out = out

    def _target(self, layout: Layout) -> Path:
        return self._outputs.file(self._out / f"{layout.name}.png", _LOOSE_PICTURE)

    def wants(self, layout: Layout) -> bool:
        self._target(layout)
        return True

    def write(self, layout: Layout, picture: np.ndarray) -> None:
        save_png(self._target(layout), picture, DRAWN)


def draw_all(
    model: Model, layouts: Layouts, folder: Folder, options: dict[str, Any]
) -> Iterator[bool | FilitError]:
    """Yields whether each picture had to be written, or the error that ended one map's."""
    for index, label_map in enumerate(layouts.maps):
        try:
            for layout in layouts.of(index):
                if wanted := folder.wants(layout):
                    try:
                        picture = layout.draw(model, **options)
                    except FilitError as error:
                        raise FilitError(f"{printable(label_map.source)}: {error}") from error
                    folder.write(layout, picture)
                yield wanted
        except FilitError as error:
            yield error
