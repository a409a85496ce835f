"""Generating one picture of one label map: its size, its noise and the compiled program."""

import functools
import hashlib
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.compilation import bounded_jit
from filit_jax.data.positions import positional_map
from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.errors import FilitError
from filit_jax.model.colours import Rgb, with_mean_colours
from filit_jax.nets.network import LabelToImage, Mode
from filit_jax.nets.platforms import choose_ops
from filit_jax.nets.styled_generator import recoloured

MAX_NATIVE_PIXELS = 2048 * 2048
# Rows, each with its colour.
Colours = tuple[tuple[int, Rgb], ...]


def noise_key(seed: int, name: str) -> np.ndarray:
    """Returns the uint32 [2] key of the noise for a seed and a map's name."""
    text = f"{seed}:{name}".encode(errors="replace")
    return np.frombuffer(hashlib.sha256(text).digest()[:8], "<u4")


def padding_for(
    shape: tuple[int, int], generator: LabelToImage, size: int
) -> list[tuple[int, int]]:
    """Returns how a map is padded for a model of `size`, or refuses one that is too large."""
    # Each new shape compiles, so sides are multiples of half the model's size too.
    multiple = math.lcm(generator.size_multiple, size // 2)
    if min(shape) < 1 or math.prod(max(side, multiple) for side in shape) > MAX_NATIVE_PIXELS:
        raise FilitError(
            f"{shape[1]} x {shape[0]} is outside the limit of 1 to {MAX_NATIVE_PIXELS:,} pixels "
            "for drawing at a map's own resolution."
        )
    return [(0, -side % multiple) for side in shape]


def render(
    module: LabelToImage, variables: dict, labels: jax.Array, positions: jax.Array, key: jax.Array
) -> jax.Array:
    """Maps int32 [H, W] rows, [H, W, 2] positions and a `noise_key` to uint8 [H, W, 3]."""
    keys = jax.random.wrap_key_data(key[None], impl="threefry2x32")
    noise = module.sample_noise(keys, *labels.shape)
    images: Any = module.apply(variables, labels[None], positions[None], noise)
    return jnp.round((images[0] + 1) * 127.5).astype(jnp.uint8)


_compiled_render = bounded_jit(render, static=1)


class Sampler:
    """Keeps a generator's shared weights on the device, and generates with them."""

    def __init__(self, module: LabelToImage, size: int, variables: dict) -> None:
        self._module = module
        self._size = size
        shared = {name: variables[name] for name in ("params", "batch_stats")}
        self._variables = variables | jax.device_put(shared)
        # Consecutive maps often show the same classes, and so need the same rows on the device.
        self._placed = functools.lru_cache(maxsize=1)(self._place)

    def _place(self, selection: Any, colours: Colours) -> tuple[dict, int]:
        variables = recoloured(self._variables, dict(colours)) if colours else self._variables
        variables = self._module.selected_variables(variables, selection)
        tables = jax.tree.leaves(variables["modulation"])
        num_classes = len(tables[0]) if tables else self._module.mode.num_classes
        return jax.device_put(variables), num_classes

    def generate(
        self,
        labels: np.ndarray,
        shape: tuple[int, int],
        key: np.ndarray,
        precision: str,
        colours: Colours = (),
    ) -> np.ndarray:
        """Generates [H, W] rows at `shape`, and resizes the result to uint8 [H, W, 3]."""
        padding = padding_for(shape, self._module, self._size)
        resized = resize_labels(labels, shape).astype(np.int32)
        positions = np.pad(positional_map(resized), [*padding, (0, 0)], "edge")
        selection, rows = self._module.select(self._variables, np.pad(resized, padding, "edge"))
        variables, num_classes = self._placed(selection, colours)
        module = self._module.in_mode(Mode(num_classes, choose_ops(precision, train=False)))
        picture = _compiled_render(module, variables, rows, positions, key)
        picture = np.asarray(picture)[: shape[0], : shape[1]]
        if colours:
            picture = with_mean_colours(picture, resized, dict(colours))
        return resize_photo(picture, labels.shape)
