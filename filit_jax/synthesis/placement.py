"""Setting an outlined object into a whole scene's label map."""

import numpy as np
from scipy import ndimage

from filit_jax.data.scale import resize_labels

_SCALES = (0.5, 1.0)


def set_into(scene: np.ndarray, outline: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns [H, W] `scene` with the labelled pixels of [h, w] `outline` laid over it.

    The bottom of the object stays at the same relative height. Its place across the frame is
    random, and so is its size, from half of what it was to all of it.
    """
    if not outline.any():
        return scene
    ((rows, columns),) = ndimage.find_objects((outline > 0).view(np.uint8))
    cutout = outline[rows, columns]
    height, width = scene.shape
    factor = random.uniform(*_SCALES) * min(height / len(outline), width / cutout.shape[1])
    tall, wide = (max(1, int(side * factor)) for side in cutout.shape)
    cutout = resize_labels(cutout, (tall, wide))
    bottom = max(tall, round(rows.stop * height / len(outline)))
    left = random.integers(width - wide, endpoint=True)
    scene = scene.copy()
    np.copyto(scene[bottom - tall : bottom, left : left + wide], cutout, where=cutout > 0)
    return scene
