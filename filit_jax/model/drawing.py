"""Drawing one label map, in such a way that classes it does not show cannot affect a single bit."""

import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.compilation import bounded_jit
from filit_jax.data.positions import positional_map
from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.errors import FilitError
from filit_jax.model.tensors import take_rows
from filit_jax.nets.compute import Compute, choose_compute
from filit_jax.nets.generator import Generator, GeneratorLayout, draw_noise

MAX_NATIVE_PIXELS = 2048 * 2048
_FEWEST_ROWS = 32


def noise_key(noise: str) -> np.ndarray:
    """Returns the uint32 [2] key of the noise that is named "<seed>:<the map's name>"."""
    return np.frombuffer(hashlib.sha256(noise.encode(errors="replace")).digest()[:8], "<u4")


def as_keys(key_data: jax.Array) -> jax.Array:
    """Turns a `noise_key` into the keys of a batch of one."""
    return jax.random.wrap_key_data(key_data[None], impl="threefry2x32")


def as_pixels(pictures: Any) -> jax.Array:
    """Maps [1, H, W, 3] in [-1, 1] to uint8 [H, W, 3]."""
    return jnp.round((pictures[0] + 1) * 127.5).astype(jnp.uint8)


def shown_rows(labels: np.ndarray) -> tuple[tuple[int, ...], np.ndarray]:
    """Returns the rows that a map shows, repeated up to a power of two, and the map in those."""
    shown = np.bincount(labels.ravel()) > 0
    capacity = max(_FEWEST_ROWS, 1 << int(shown.sum() - 1).bit_length())
    rows = np.resize(np.flatnonzero(shown), capacity)
    return tuple(rows.tolist()), (np.cumsum(shown, dtype=np.int32) - 1)[labels]


def draw_at(
    network: Callable[[np.ndarray, np.ndarray, np.ndarray], jax.Array],
    labels: np.ndarray,
    shape: tuple[int, int],
    multiple: int,
    noise: str,
) -> np.ndarray:
    """Draws [H, W] rows at `shape`, and returns uint8 [H, W, 3].

    `network` gets the labels and the positions, padded to sides of a `multiple`, and a key.
    """
    if math.prod(max(side, multiple) for side in shape) > MAX_NATIVE_PIXELS:
        raise FilitError(
            f"{shape[1]} x {shape[0]} is over the limit of {MAX_NATIVE_PIXELS:,} pixels for "
            "drawing at a map's own resolution."
        )
    small = resize_labels(labels, shape).astype(np.int32)
    padding = [(0, -side % multiple) for side in shape]
    positions = np.pad(positional_map(small), [*padding, (0, 0)], "edge")
    picture = network(np.pad(small, padding, "edge"), positions, noise_key(noise))
    return resize_photo(np.asarray(picture)[: shape[0], : shape[1]], labels.shape)


def render(
    layout: GeneratorLayout,
    compute: Compute,
    variables: dict,
    labels: jax.Array,
    positions: jax.Array,
    key_data: jax.Array,
) -> jax.Array:
    """Maps int32 [H, W] rows, [H, W, 2] positions and a uint32 [2] key to uint8 [H, W, 3]."""
    generator = Generator(layout, len(variables["modulation"]["stem"]["labels"]), compute)
    noise = draw_noise(as_keys(key_data), layout, *labels.shape)
    return as_pixels(generator.apply(variables, labels[None], positions[None], noise))


_compiled_render = bounded_jit(render, static=2)


class Painter:
    """Keeps a generator's shared weights on the device, and draws with them.

    Each call is given only the rows that its map shows. A map of older classes therefore runs the
    same program on the same numbers however many classes are added, and costs the same.
    """

    def __init__(
        self, layout: GeneratorLayout, size: int, params: dict, modulation: dict, batch_stats: dict
    ) -> None:
        self._layout, self._modulation = layout, modulation
        # Each new shape compiles, so maps are padded to multiples of half the model's `size`.
        self._multiple = math.lcm(layout.strides[0], size // 2)
        self._shared = jax.device_put({"params": params, "batch_stats": batch_stats})
        # Maps in a row often show the same classes.
        self._tables = functools.lru_cache(maxsize=1)(self._place_rows)

    def _place_rows(self, rows: tuple[int, ...]) -> dict:
        return jax.device_put(take_rows(self._modulation, np.array(rows)))

    def draw(
        self, labels: np.ndarray, shape: tuple[int, int], noise: str, precision: str
    ) -> np.ndarray:
        """Draws [H, W] rows at `shape`, with the noise named `noise`; returns uint8 [H, W, 3]."""

        def network(labels: np.ndarray, positions: np.ndarray, key_data: np.ndarray) -> jax.Array:
            rows, places = shown_rows(labels)
            variables = {**self._shared, "modulation": self._tables(rows)}
            compute = choose_compute(precision, drawing=True)
            return _compiled_render(self._layout, compute, variables, places, positions, key_data)

        return draw_at(network, labels, shape, self._multiple, noise)
