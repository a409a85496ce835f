"""The real photos that drawings are painted on."""

import collections
import threading
from typing import NamedTuple

import numpy as np

from filit_jax.errors import FilitError
from filit_jax.model.model import Model
from filit_jax.studio.uploads import shrunk
from filit_jax.synthesis.photos import label_photo
from filit_jax.tensors import picture_hash

# The size of a drawing on a photo, and of its picture while it is painted.
_PAINTING_SIDE = 768
_MOST = 4


class UnknownBackdrop(FilitError):
    """The server does not hold this photo any more, and the page should send it again."""


class Backdrop(NamedTuple):
    """A photo to paint on.

    Attributes:
      id: a hash of its pixels, so that it is the same after a restart.
      photo: uint8 [H, W, 3], at its full size.
      small: the same, at the size for painting.
      labels: integer [h, w], the base's classes that it seems to show.
    """

    id: str
    photo: np.ndarray
    small: np.ndarray
    labels: np.ndarray


class Backdrops:
    """The last few photos that were opened. They are held in memory only."""

    def __init__(self, perceptual_source: str) -> None:
        self._perceptual_source = perceptual_source
        self._recent: collections.deque[Backdrop] = collections.deque(maxlen=_MOST)
        self._lock = threading.Lock()

    def open(self, model: Model, photo: np.ndarray) -> Backdrop:
        """Labels a uint8 [H, W, 3] photo, and holds it."""
        labels = label_photo(model, photo, self._perceptual_source)
        backdrop = Backdrop(picture_hash(photo).hex(), photo, shrunk(photo, _PAINTING_SIDE), labels)
        with self._lock:
            self._recent.append(backdrop)
        return backdrop

    def __getitem__(self, wanted: str) -> Backdrop:
        with self._lock:
            for backdrop in self._recent:
                if backdrop.id == wanted:
                    return backdrop
        raise UnknownBackdrop("The studio no longer has this drawing's photo. Open it again.")
