"""Pairs at a model's scale."""

import contextlib
import io
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale, resize_labels, resize_photo
from filit_jax.runtime import processes_on_host

# A pair with this many times its view's pixels costs far more to decode than to keep.
_WORTH_KEEPING = 4
# The most of the temporary folder's free space that views may take.
_SHARE_OF_DISK = 1 / 4


class View(NamedTuple):
    """A uint8 [H, W, 3] photo and its int16 [H, W] labels."""

    photo: np.ndarray
    labels: np.ndarray


class Views(Protocol):
    """Views by index."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> View: ...


def spread(length: int, count: int) -> list[int]:
    """Returns up to `count` evenly spaced indices below `length`, the first and last among them."""
    return np.unique(np.linspace(0, length - 1, min(count, length)).astype(int)).tolist()


def view_of(photo: np.ndarray, labels: np.ndarray, scale: Scale) -> View:
    """Brings a photo and its labels to `scale`."""
    shape = scale.shape(*labels.shape)
    return View(resize_photo(photo, shape), resize_labels(labels, shape).astype(np.int16))


class _DatasetViews:
    def __init__(self, dataset: Dataset, scale: Scale, folder: Path) -> None:
        self._pairs = dataset.pairs
        self._scale = scale
        self._folder = folder
        self._room = _SHARE_OF_DISK * shutil.disk_usage(folder).free / processes_on_host()

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> View:
        path = self._folder / str(index)
        if path.exists():
            kept = io.BytesIO(path.read_bytes())
            return View(np.load(kept), np.load(kept))
        pair = self._pairs[index]
        photo = pair.photo(least_side=self._scale.size)
        labels = pair.labels()
        view = view_of(photo, labels, self._scale)
        # The space used is estimated from the index, so worker processes need no shared counter.
        fits = (index + 1) * (view.photo.nbytes + view.labels.nbytes) <= self._room
        if fits and max(photo.size // 3, labels.size) >= _WORTH_KEEPING * view.labels.size:
            self._keep(view, path)
        return view

    def _keep(self, view: View, path: Path) -> None:
        partial = path.with_name(uuid.uuid4().hex)
        try:
            with partial.open("wb") as file:
                np.save(file, view.photo)
                np.save(file, view.labels)
            partial.replace(path)
        except OSError:
            partial.unlink(missing_ok=True)  # Out of room: the photo is decoded again next time.


@contextlib.contextmanager
def open_views(dataset: Dataset, scale: Scale) -> Iterator[Views]:
    """Yields the pairs at `scale`. Large photos are decoded once.

    Their views are kept in a temporary folder, which worker processes share, up to a quarter of
    the free space there. The processes of a job on one host divide that quarter.
    """
    with tempfile.TemporaryDirectory(prefix="filit-views-", ignore_cleanup_errors=True) as folder:
        yield _DatasetViews(dataset, scale, Path(folder))
