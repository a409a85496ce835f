"""A stride-1 convolution and its gradients, in the forms that XLA's CPU backend runs fastest.

XLA's own forward convolution comes close to the machine's matrix rate, but its kernel gradient is
several times slower, so that one is written as a matrix product. Large layers also use Winograd's
minimal filtering (Lavin and Gray, 2016) down the columns, which halves a 3x3's multiplications.
Doing so in both directions saves more of them, and loses as much again in moving memory.
"""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_TILE = 4  # Output rows for each Winograd tile.
# Below these, Winograd's transforms, or the time to compile them, cost more than they save.
_FEWEST_CHANNELS = 48
_FEWEST_PIXELS = 1024
_FEWEST_PRODUCTS = 2.5e8


def plain_convolution(x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
    """Correlates [B, H, W, C], zero-padded on every side, with [k, k, C, O] at stride 1."""
    return _correlate(x, kernel, (padding, padding), (padding, padding))


def product_convolution(x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
    """Equals `plain_convolution`, as one matrix product and a sum of its shifted columns.

    XLA's convolution divides its work by the number of threads, and its rounding changes with that
    division. The rounding of its matrix product does not.
    """
    size, _, channels, features = kernel.shape
    padded = jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    columns = kernel.transpose(2, 0, 1, 3).reshape(channels, -1)
    products = jnp.matmul(padded.reshape(-1, channels), columns, preferred_element_type=jnp.float32)
    products = products.reshape(*padded.shape[:3], size, size, features)
    height, width = (side - size + 1 for side in padded.shape[1:3])
    shifted = [
        products[:, i : i + height, j : j + width, i, j] for i in range(size) for j in range(size)
    ]
    return functools.reduce(jnp.add, shifted).astype(x.dtype)


def _correlate(x: jax.Array, kernel: jax.Array, *padding: tuple[int, int]) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _pays(x: jax.Array, size: int, features: int) -> bool:
    channels = x.shape[-1]
    return (
        x.dtype == jnp.float32  # The transforms would magnify bfloat16's rounding.
        and size <= 3
        and min(channels, features) >= _FEWEST_CHANNELS
        and x.size // channels >= _FEWEST_PIXELS
        and x.size * size * size * features >= _FEWEST_PRODUCTS
    )


@functools.cache
def _transforms(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom-Cook's matrices for inputs [n, n], kernels [n, size] and outputs [n, _TILE]."""
    count = _TILE + size - 1

    def powers(terms: int) -> np.ndarray:
        points = np.vander([0, 1, -1, 2, -2][: count - 1], terms, increasing=True)
        return np.vstack([points, np.eye(terms)[-1]]).astype(np.float32)

    inputs = np.linalg.inv(powers(count).astype(np.float64)).T.round(12).astype(np.float32)
    return inputs, powers(size), powers(_TILE)


def _tile_rows(x: jax.Array, size: int, padding: int) -> list[jax.Array]:
    """Returns row i of every overlapping tile of the padded input, as [B, tiles, W', C]."""
    batch, height, width, channels = x.shape
    tiles = -(-(height + 2 * padding - size + 1) // _TILE)
    below = (tiles + 1) * _TILE - height - padding
    padded = jnp.pad(x, ((0, 0), (padding, below), (padding, padding), (0, 0)))
    # Without the barrier, whatever produced x is computed again for every row that reads it.
    padded = jax.lax.optimization_barrier(padded)
    padded = padded.reshape(batch, tiles + 1, _TILE, width + 2 * padding, channels)
    return [padded[:, i // _TILE :, i % _TILE][:, :tiles] for i in range(_TILE + size - 1)]


def _mix(weights: Iterable[Any], arrays: Iterable[jax.Array]) -> jax.Array:
    terms = [weight * x for weight, x in zip(weights, arrays, strict=True) if np.any(weight)]
    return functools.reduce(jnp.add, terms)


def _side_by_side(x: jax.Array, size: int) -> jax.Array:
    """Joins `size` horizontal neighbours: [..., W, C] -> [..., W - size + 1, size * C]."""
    width = x.shape[-2] - size + 1
    return jnp.concatenate([x[..., j : j + width, :] for j in range(size)], -1)


@functools.partial(jax.jit, static_argnums=2, inline=True)
def winograd(x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
    """Equals `plain_convolution`, for 2x2 and 3x3 kernels."""
    size, _, channels, features = kernel.shape
    to_inputs, to_kernel, from_outputs = _transforms(size)
    rows = _tile_rows(x, size, padding)
    batch, tiles, width, _ = rows[0].shape
    parts = []
    for on_rows, on_kernel, on_outputs in zip(to_inputs, to_kernel, from_outputs, strict=True):
        mixed = _mix(on_rows, rows)
        weights = _mix(on_kernel, kernel)
        # As one long line of pixels, because XLA shares out the work only along the width.
        line = _correlate(mixed.reshape(1, 1, -1, channels), weights[None], (0, 0), (0, size - 1))
        line = line.reshape(batch, tiles, 1, width, features)[:, :, :, : width - size + 1]
        parts.append(line * on_outputs[:, None, None])
    output = functools.reduce(jnp.add, parts).reshape(batch, tiles * _TILE, -1, features)
    return jax.lax.optimization_barrier(output)[:, : x.shape[1] + 2 * padding - size + 1]


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def winograd_kernel_gradient(x: jax.Array, grad: jax.Array, size: int, padding: int) -> jax.Array:
    """Equals `kernel_gradient`, for 2x2 and 3x3 kernels."""
    to_inputs, to_kernel, from_outputs = (
        m.T[..., None, None, None, None] for m in _transforms(size)
    )
    rows = _tile_rows(x, size, padding)
    batch, height, width, features = grad.shape
    grad = jnp.pad(grad, ((0, 0), (0, -height % _TILE), (0, 0), (0, 0)))
    grad = grad.reshape(batch, -1, _TILE, width, features)
    inputs = jax.lax.optimization_barrier(_mix(to_inputs, rows))
    outputs = _mix(from_outputs, jnp.unstack(grad, axis=2))
    products = jnp.einsum("kbtwc,kbtwo->kco", _side_by_side(inputs, size), outputs)
    return _mix(to_kernel.swapaxes(0, 1)[..., 0, 0], products).reshape(size, size, -1, features)


def kernel_gradient(x: jax.Array, grad: jax.Array, size: int, padding: int) -> jax.Array:
    """Returns the [size, size, C, O] gradient, given the input and the output's gradient.

    The input carries the horizontal shifts and the gradient the vertical ones, so one product
    gives every weight from `size` copies of each, not `size` squared of the input.
    """
    padded = jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    inputs = _side_by_side(jax.lax.optimization_barrier(padded), size)
    shifted = [jnp.pad(grad, ((0, 0), (i, size - 1 - i), (0, 0), (0, 0))) for i in range(size)]
    products = jnp.einsum("bhwc,bhwo->co", inputs, jnp.concatenate(shifted, -1))
    return products.reshape(size, x.shape[-1], size, -1).transpose(2, 0, 1, 3)


def _forward(x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
    form = winograd if _pays(x, len(kernel), kernel.shape[-1]) else plain_convolution
    return form(x, kernel, padding)


def _backward(
    padding: int, inputs: tuple[jax.Array, jax.Array], grad: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    size = len(kernel)
    form = winograd_kernel_gradient if _pays(x, size, grad.shape[-1]) else kernel_gradient
    mirrored = kernel[::-1, ::-1].swapaxes(2, 3)
    return _forward(grad, mirrored, size - 1 - padding), form(x, grad, size, padding)


cpu_convolution = jax.custom_vjp(_forward, nondiff_argnums=(2,))
cpu_convolution.defvjp(
    lambda x, kernel, padding: (_forward(x, kernel, padding), (x, kernel)), _backward
)
