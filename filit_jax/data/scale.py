"""The resize rule that a model's training, learning and drawing all follow."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

# A longer strip is squeezed, or a map one pixel high would be drawn at an enormous width.
_LONGEST_ASPECT = 16


@dataclasses.dataclass(frozen=True)
class Scale:
    """The side of a training crop, and how pictures are brought to it.

    Attributes:
      rule: "squash" resizes to `size` x `size`; "shorter" brings the shorter side to `size`.
    """

    size: int
    rule: str

    def shape(self, height: int, width: int) -> tuple[int, int]:
        """Returns the height and width at which the model sees a picture."""
        if self.rule == "squash":
            return self.size, self.size
        shorter = min(height, width)
        rows, columns = (
            round(self.size * min(n / shorter, _LONGEST_ASPECT)) for n in (height, width)
        )
        return rows, columns


def fitted(shape: Sequence[int], longest_side: int) -> tuple[int, int]:
    """Returns the height and width of `shape`, both shrunk alike if one is over `longest_side`."""
    factor = min(1, longest_side / max(shape[:2]))
    height, width = (max(1, round(side * factor)) for side in shape[:2])
    return height, width


def resize_labels(labels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resizes [H, W] labels by taking the one under each new pixel's centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(labels.shape, shape, strict=True)
    )
    return labels[rows][:, columns]


def resize_photo(photo: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resizes uint8 [H, W, 3] bicubically, with antialiasing."""
    resized = Image.fromarray(photo).resize(shape[::-1], Image.Resampling.BICUBIC, reducing_gap=3)
    return np.asarray(resized)
