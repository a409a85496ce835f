"""The sheet that shows what a task did: shots, and each new class before and after."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from filit_jax.data.classes import class_key
from filit_jax.data.dataset import Dataset
from filit_jax.data.shots import shot_views
from filit_jax.data.views import View, spread
from filit_jax.model.model import Model
from filit_jax.outputs import FileKind
from filit_jax.sheets import TASK_SHEET, contact_sheet, has_mark, save_png
from filit_jax.synthesis.scenes import GROUND

SHEET = FileKind("a sheet that filit learn drew", lambda path: has_mark(path, TASK_SHEET))
_SHOTS = 5
_HORIZON = 0.3


def sheet_path(model_path: Path) -> Path:
    """Returns where the sheet of a model's file lies."""
    return model_path.with_name(f"{model_path.stem}-sheet.png")


def _square(view: View, first_new: int, size: int) -> View:
    """Cuts a square around the new classes. With one shape, drawing compiles once."""
    centre = np.array(ndimage.center_of_mass(view.labels >= first_new), int)
    top, left = np.clip(centre - size // 2, 0, np.subtract(view.labels.shape, size))
    window = np.s_[top : top + size, left : left + size]
    return View(view.photo[window], view.labels[window])


def _with_backdrop(labels: np.ndarray, model: Model) -> np.ndarray:
    """Puts sky and ground where `labels` has none. A base that lacks them uses its first class."""
    rows = {class_key(info.name): row for row, info in enumerate(model.class_info) if info.seen}
    ground = next((rows[name] for name in GROUND if name in rows), 1)
    above = np.arange(len(labels)) < _HORIZON * len(labels)
    return np.where(labels > 0, labels, np.where(above, rows.get("sky", 1), ground)[:, None])


def write_task_sheet(
    path: Path, before: Model, model: Model, first_new: int, shots: Dataset
) -> None:
    """Draws the classes from the row `first_new` on, among the known classes of their shots.

    `before` has the same classes as `model`, as they were before the task's first step.
    """
    shots = shots.in_rows_of(model.classes)
    showing = np.flatnonzero(shots.pixels[:, first_new:].sum(axis=1))
    shots = shots.select(showing[spread(len(showing), _SHOTS)])
    new_rows = first_new + np.flatnonzero(shots.pixels[:, first_new:].sum(axis=0))
    shown = shot_views(shots, new_rows.tolist(), model.scale, zoom=True, quiet=True)
    squares = [_square(shown[i], first_new, model.scale.size) for i in spread(len(shown), _SHOTS)]
    views = [View(photo, _with_backdrop(labels, model)) for photo, labels in squares]

    def drawn(model: Model, first_seed: int) -> list[np.ndarray]:
        seeds = range(first_seed, first_seed + len(views))
        return list(model.generate([view.labels for view in views], seeds))

    sheet = contact_sheet(
        [
            ("Shots", [view.photo for view in views]),
            ("Before the first step", drawn(before, 0)),
            ("After", drawn(model, 0)),
            ("After, with other seeds", drawn(model, len(views))),
        ],
        height=max(128, model.scale.size),
    )
    save_png(path, sheet, TASK_SHEET)
