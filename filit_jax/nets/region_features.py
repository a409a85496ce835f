"""What the styled generator knows of a pixel besides its class, as weighted entries of a table.

A class has its own feature vector for every entry. So it can learn where its parts go, what its
edges look like and which way it is striped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.nets.ops import Ops, pad, windows

_GRID = 5
_ORIENTATIONS = 4
_WAVE_SIZE = 7
_LINE_ENTRIES = 4
# How many entries `textures` has. They come first in a table, as does that of `grain`.
_NOISE_ENTRIES = 1 + _ORIENTATIONS + _LINE_ENTRIES


class Entries(NamedTuple):
    """K of `size` entries at each pixel: their int `indices` and `weights`, both [K, B, H, W]."""

    size: int
    indices: jax.Array
    weights: jax.Array


def is_noise_entry(table: jax.Array | np.ndarray) -> np.ndarray:
    """Returns bool [K, 1] for a table [N, K, C]: true for the entries that multiply noise."""
    return np.arange(table.shape[1])[:, None] < _NOISE_ENTRIES


def is_oriented_entry(table: jax.Array | np.ndarray) -> np.ndarray:
    """Returns bool [K, 1] for a table [N, K, C]: true for all noise entries but white noise's."""
    return is_noise_entry(table) & (np.arange(table.shape[1])[:, None] > 0)


def is_line_entry(table: jax.Array | np.ndarray) -> np.ndarray:
    """Returns bool [K, 1] for a table [N, K, C]: true for the entries that draw straight lines."""
    late = np.arange(table.shape[1])[:, None] >= _NOISE_ENTRIES - _LINE_ENTRIES
    return is_noise_entry(table) & late


def joined(kinds: Sequence[Entries]) -> Entries:
    """Numbers the entries of several kinds one after another."""
    starts = np.cumsum([0, *(kind.size for kind in kinds)])
    indices = [start + kind.indices for start, kind in zip(starts, kinds, strict=False)]
    weights = [kind.weights for kind in kinds]
    return Entries(int(starts[-1]), jnp.concatenate(indices), jnp.concatenate(weights))


def _all_entries(weights: jax.Array) -> Entries:
    indices = np.arange(len(weights))[:, None, None, None]
    return Entries(len(weights), jnp.broadcast_to(indices, weights.shape), weights)


def place(positions: jax.Array) -> Entries:
    """Interpolates a grid that is stretched over each object. `positions` is [B, H, W, 2]."""
    y, x = jnp.unstack(jnp.clip((positions + 1) / 2 * (_GRID - 1), 0, _GRID - 1.001), axis=-1)
    down, right = np.indices((2, 2)).reshape(2, 4, 1, 1, 1)
    corners = (y.astype(int) + down) * _GRID + x.astype(int) + right
    return Entries(_GRID**2, corners, jnp.abs(1 - down - y % 1) * jnp.abs(1 - right - x % 1))


def edges(labels: jax.Array) -> Entries:
    """Gives one of 16 entries, by which of the pixel's four neighbours have another class."""
    around = windows(jnp.pad(labels, ((0, 0), (1, 1), (1, 1)), "edge"))
    entry = sum((around[side] != labels) << bit for bit, side in enumerate((1, 3, 5, 7)))
    return Entries(16, jnp.asarray(entry)[None], jnp.ones((1, *labels.shape)))


def grain(noise: jax.Array) -> Entries:
    """Weights one entry by the white noise [B, H, W, 1]."""
    return _all_entries(noise[None, ..., 0])


def _gabor_filters() -> np.ndarray:
    """Returns [taps, 1 + orientations]: the identity, and stripes with a period of four pixels."""
    y, x = np.indices((_WAVE_SIZE, _WAVE_SIZE)).reshape(2, -1, 1) - _WAVE_SIZE // 2
    angles = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
    waves = np.sin(np.pi / 2 * (y * np.cos(angles) + x * np.sin(angles))) * np.exp(
        -(x**2 + y**2) / 12
    )
    filters = np.concatenate([(x == 0) & (y == 0), waves], 1)
    return (filters / np.linalg.norm(filters, axis=0)).astype(np.float32)


def _lines(values: jax.Array) -> list[jax.Array]:
    """Maps standard normal [B, L] to two patterns [B, L]: those values, and a regular wave."""
    # The wave's period, from 3 to 6 pixels, and its phase follow the first and the last value.
    frequency = (1.5 + 0.5 * jnp.tanh(values[:, :1])) * np.pi / 3
    wave = jnp.sin(frequency * np.arange(values.shape[1]) + 3 * values[:, -1:])
    return [values, wave]


def textures(noise: jax.Array, ops: Ops) -> Entries:
    """Weights entries by the white noise [B, H, W, 1], by its oriented bands, and by lines.

    Convolutions reach only a few pixels, so they cannot make long straight lines out of noise.
    Walls, windows and fences get those from the patterns that are constant along a row or column.
    """
    shape = noise.shape[:3]
    padded = pad(noise, _WAVE_SIZE // 2)[..., 0]
    # One direction at a time, since 49 shifted views would each have to be compiled.
    rows = jnp.stack([padded[..., j : j + shape[2]] for j in range(_WAVE_SIZE)])
    patches = jnp.stack([rows[..., i : i + shape[1], :] for i in range(_WAVE_SIZE)])
    patches = patches.reshape(_WAVE_SIZE**2, -1)
    bands = jnp.matmul(_gabor_filters().T, patches, precision=ops.precision)
    across = [jnp.broadcast_to(line[:, :, None], shape) for line in _lines(noise[:, :, 0, 0])]
    down = [jnp.broadcast_to(line[:, None], shape) for line in _lines(noise[:, 0, :, 0])]
    return _all_entries(jnp.concatenate([bands.reshape(-1, *shape), jnp.stack(across + down)]))
