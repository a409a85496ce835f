"""Drawing classes into a real photo. Every pixel away from them stays the photo's own."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

import jax
import numpy as np
from scipy import ndimage

from filit_jax.data.dataset import same_shape
from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.data.views import View
from filit_jax.errors import FilitError
from filit_jax.model.colours import Colour
from filit_jax.model.file import as_model
from filit_jax.model.labelling import pseudo_label
from filit_jax.model.model import Model
from filit_jax.nets.perceptual import Perceptual
from filit_jax.weights.perceptual import load_perceptual

Window = tuple[slice, slice]
# A region is drawn in a square of this many times its longer side, to give it the model's pixels.
_WINDOW_SIDE = 1.6
_MOST_WINDOWS = 16
# How much of the surroundings' brightness and tint is put down to the light, and not to what they
# are made of.
_BRIGHTNESS_SHARE = 0.6
_TINT_SHARE = 0.3
# The soft edge reaches this far to either side of a region's outline, in the generator's pixels.
EDGE = 0.75


@functools.lru_cache(maxsize=1)
def _perceptual_params(perceptual: Perceptual, source: str) -> dict:
    return jax.device_put(load_perceptual(perceptual, source)[1])


def _checked(photo: np.ndarray) -> np.ndarray:
    photo = np.asarray(photo)
    if photo.dtype != np.uint8 or photo.ndim != 3 or photo.shape[2] != 3 or not photo.size:
        raise FilitError(f"A photo is uint8 [H, W, 3], not {photo.dtype} {photo.shape}.")
    return photo


def label_photo(
    model: Model | str | Path, photo: np.ndarray, perceptual_source: str = ""
) -> np.ndarray:
    """Guesses the base's class at each place of a uint8 [H, W, 3] photo.

    Returns integer [h, w] rows at the model's scale. `perceptual_source` is as the setting
    `perceptual.weights`.
    """
    model = as_model(model)
    photo = _checked(photo)
    shape = model.scale.shape(*photo.shape[:2])
    # FILIT's discriminator sees pixels, and so needs no download.
    params = _perceptual_params(model.perceptual, perceptual_source) if model.has_colours else {}
    view = View(resize_photo(photo, shape), np.zeros(shape, np.int16))
    return pseudo_label(view, model, params).labels


def _windows(painted: np.ndarray, least_side: int) -> Iterator[tuple[Window, np.ndarray]]:
    """Yields a window around each region of bool [H, W], and that region within it."""
    regions, count = ndimage.label(painted, np.ones((3, 3)))
    if count > _MOST_WINDOWS:
        regions = painted.view(np.uint8)
    shape = np.array(painted.shape)
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        start, stop = np.array([(side.start, side.stop) for side in box]).T
        longer = (stop - start).max()
        side = min(max(round(_WINDOW_SIDE * longer), least_side), shape.min())
        if side < longer:
            window = np.s_[0 : shape[0], 0 : shape[1]]
        else:
            top, left = np.clip((start + stop - side) // 2, 0, shape - side)
            window = np.s_[top : top + side, left : left + side]
        yield window, regions[window] == number


def _mean_colours(picture: np.ndarray, labels: np.ndarray) -> dict[int, np.ndarray]:
    """Returns the mean colour of each class but "unlabelled"."""
    return {row: picture[labels == row].mean(0) for row in np.unique(labels[labels > 0]).tolist()}


def _light(
    found: Mapping[int, np.ndarray], usual: Mapping[int, np.ndarray], labels: np.ndarray
) -> np.ndarray:
    """Returns the gain [3] by which the classes in a photo differ from their usual colours."""
    if not found:
        return np.ones(3)
    logarithms = [np.log((found[row] + 8) / (usual[row] + 8)) for row in found]
    ratio = np.average(logarithms, 0, [(labels == row).sum() for row in found])
    gain = np.exp(_BRIGHTNESS_SHARE * ratio.mean() + _TINT_SHARE * (ratio - ratio.mean()))
    return np.clip(gain, 0.25, 1.4)


def _draw_window(
    model: Model,
    photo: np.ndarray,
    scene: np.ndarray,
    painted: np.ndarray,
    colours: Mapping[str, Colour],
    **options: object,
) -> np.ndarray:
    """Returns float [h, w, 3]: the `painted` classes among the `scene`'s, in the photo's light."""
    around = np.where(painted > 0, 0, scene)
    found = _mean_colours(photo, around)
    labels = np.where(painted > 0, painted, scene)
    if model.has_colours:
        # The surroundings are drawn in the photo's own colours, so that no edge shows.
        unpainted = found.keys() - set(np.unique(painted).tolist())
        kept = {model.classes[row]: found[row].round().astype(int).tolist() for row in unpainted}
        chosen = {model.classes[row]: rgb for row, rgb in model.colours_by_row(colours).items()}
        picture = model.generate(labels, colours=chosen | kept, **options)  # type: ignore[arg-type]
        palette = model.modulation["palette"]
        usual = {row: 127.5 * (1 + np.median(palette[row, :, :3], 0)) for row in found}
    else:
        picture = model.generate(labels, colours=colours, **options)  # type: ignore[arg-type]
        usual = _mean_colours(picture, around)
    lit = (painted > 0) & ~np.isin(painted, list(model.colours_by_row(colours)))
    return np.where(lit[..., None], picture * _light(found, usual, around), picture)


def draw_onto(
    model: Model | str | Path,
    photo: np.ndarray,
    scene_labels: np.ndarray,
    painted: np.ndarray,
    seed: int = 0,
    *,
    name: str = "",
    colours: Mapping[str, Colour] | None = None,
    precision: str = "auto",
) -> np.ndarray:
    """Returns a copy of the uint8 [H, W, 3] photo, with the `painted` classes drawn into it.

    Args:
      scene_labels: the photo's classes, from `label_photo`.
      painted: integer [h, w] rows of the model, with the photo's aspect ratio. 0 keeps the photo.
      seed, name, colours, precision: as for `Model.generate`.
    """
    model = as_model(model)
    photo = _checked(photo)
    shape = photo.shape[0], photo.shape[1]
    painted = np.asarray(painted)
    if painted.ndim != 2 or not same_shape(painted.shape, shape):
        raise FilitError(f"A map of {painted.shape} does not fit a photo of {shape}.")
    painted = resize_labels(painted, shape)
    scene = resize_labels(np.asarray(scene_labels), shape)
    result = photo.copy()
    for window, region in _windows(painted > 0, model.scale.size):
        small = model.scale.shape(*region.shape)
        picture = _draw_window(
            model,
            resize_photo(photo[window], small),
            resize_labels(scene[window], small),
            resize_labels(painted[window], small),
            colours or {},
            seed=seed,
            name=name,
            precision=precision,
        )
        picture = resize_photo(picture.clip(0, 255).round().astype(np.uint8), region.shape)
        reach = max(1, round(EDGE * len(region) / small[0]))
        opacity = ndimage.uniform_filter(region.astype(np.float32), 2 * reach + 1)[..., None]
        result[window] = np.round(
            result[window] + opacity * (picture - result[window].astype(np.float32))
        )
    return result
