"""Drawing one label map, in such a way that classes it does not show cannot affect a single bit."""

import functools
import hashlib
import math

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.data.positions import positional_map
from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.errors import FilitError
from filit_jax.model.tensors import take_rows
from filit_jax.nets.compute import Compute, choose_compute
from filit_jax.nets.generator import Generator, GeneratorLayout, draw_noise

MAX_NATIVE_PIXELS = 2048 * 2048
_FEWEST_ROWS = 32


@functools.partial(jax.jit, static_argnums=(0, 1))
def render(
    layout: GeneratorLayout,
    compute: Compute,
    variables: dict,
    labels: jax.Array,
    positions: jax.Array,
    key_data: jax.Array,
) -> jax.Array:
    """Maps int32 [H, W] rows, [H, W, 2] positions and a uint32 [2] key to uint8 [H, W, 3]."""
    keys = jax.random.wrap_key_data(key_data[None], impl="threefry2x32")
    generator = Generator(layout, len(variables["modulation"]["stem"]["labels"]), compute)
    noise = draw_noise(keys, layout, *labels.shape)
    picture: jax.Array = generator.apply(variables, labels[None], positions[None], noise)  # type: ignore[assignment]
    return jnp.round((picture[0] + 1) * 127.5).astype(jnp.uint8)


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
        capacity = max(_FEWEST_ROWS, 1 << (len(rows) - 1).bit_length())
        padded = np.resize(rows, capacity)
        return jax.device_put(take_rows(self._modulation, padded))

    def draw(
        self, labels: np.ndarray, shape: tuple[int, int], noise: str, precision: str
    ) -> np.ndarray:
        """Draws [H, W] rows at `shape`, with the noise named `noise`; returns uint8 [H, W, 3]."""
        padding = [(0, -side % self._multiple) for side in shape]
        if math.prod(max(side, self._multiple) for side in shape) > MAX_NATIVE_PIXELS:
            raise FilitError(
                f"{shape[1]} x {shape[0]} is over the limit of {MAX_NATIVE_PIXELS:,} pixels for "
                "drawing at a map's own resolution."
            )
        small = resize_labels(labels, shape).astype(np.int32)
        shown = np.bincount(small.ravel()) > 0
        places = (np.cumsum(shown, dtype=np.int32) - 1)[small]
        picture = render(
            self._layout,
            choose_compute(precision, drawing=True),
            {**self._shared, "modulation": self._tables(tuple(np.flatnonzero(shown)))},
            np.pad(places, padding, "edge"),
            np.pad(positional_map(small), [*padding, (0, 0)], "edge"),
            np.frombuffer(hashlib.sha256(noise.encode(errors="replace")).digest()[:8], "<u4"),
        )
        return resize_photo(np.asarray(picture)[: shape[0], : shape[1]], labels.shape)
