"""A stride-1 convolution and its gradients, in the forms that XLA's CPU backend runs fastest.

XLA's own forward convolution comes close to the machine's float32 matrix rate, but its kernel
gradient is several times slower, so that one is written as a matrix product. Large layers also use
Winograd's minimal filtering (Lavin and Gray, 2016) down the columns, which saves up to half of the
multiplications. Doing so in both directions saves more, and loses as much again in moving memory.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from filit_jax.nets.cpu.products import multiply, outer_sum
from filit_jax.nets.ops import Ops, pad, windows

barrier = jax.lax.optimization_barrier
# XLA has a fast convolution only where the input or the output has this many channels.
FEWEST_CHANNELS = 32
_BFLOAT16_CHANNELS = 64


class Form(NamedTuple):
    """How one layer is computed.

    Attributes:
      dtype: of the products' inputs.
      transposed: the kernel's last two axes lie swapped in memory, as in the backward pass.
    """

    winograd: bool
    dtype: str
    transposed: bool = False


def direct(x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
    """Equals `Ops.convolve`. For a narrow layer, pixels side by side become one wider pixel."""
    batch, height, width, channels = x.shape
    size, _, _, features = kernel.shape
    group = 1 << (-(-FEWEST_CHANNELS // max(channels, features)) - 1).bit_length()
    if group == 1 or width % group or size != 2 * padding + 1 or padding > group:
        return Ops().convolve(x, kernel, padding)
    # Input pixel i of the previous, this or the next group reaches output pixel j of this group.
    neighbour, i, j = np.ogrid[-1:2, :group, :group]
    reaches = (neighbour * group + i - j + padding)[..., None] == np.arange(size)
    wide = jnp.einsum("nijs,rsco->rnicjo", reaches.astype(np.float32), kernel, precision="highest")
    wide = wide.reshape(size, 3, group * channels, group * features)
    grouped = x.reshape(batch, height, width // group, group * channels)
    return _correlate(grouped, wide, (padding, padding), (1, 1)).reshape(batch, height, width, -1)


def by_product(x: jax.Array, kernel: jax.Array, padding: int, dtype: str) -> jax.Array:
    """Equals `Ops.convolve`, as one matrix product and a sum of its shifted columns.

    It suits a layer with few outputs, where XLA's convolution is slow and rounds differently for
    each number of threads.
    """
    size, _, channels, features = kernel.shape
    padded = pad(x, padding)
    columns = kernel.transpose(2, 0, 1, 3).reshape(channels, -1)
    products = multiply(padded, columns, dtype).reshape(*padded.shape[:3], size * size, features)
    shifted = [window[..., place, :] for place, window in enumerate(windows(products, size))]
    return functools.reduce(jnp.add, shifted)


def by_columns(x: jax.Array, kernel: jax.Array, padding: int, form: Form) -> jax.Array:
    """Equals `Ops.convolve`, as one product of the stacked windows. That can be in bfloat16."""
    size = len(kernel)
    rows = _side_by_side(barrier(pad(x, padding).astype(form.dtype)), size)
    height = rows.shape[1] - size + 1
    columns = jnp.stack([rows[:, i : i + height] for i in range(size)], 3)
    columns = columns.reshape(*columns.shape[:3], -1)
    return multiply(columns, kernel.reshape(-1, kernel.shape[-1]), form.dtype, form.transposed)


def _correlate(x: jax.Array, kernel: jax.Array, *padding: tuple[int, int]) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)


@functools.cache
def _transforms(size: int, tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom-Cook's matrices for inputs [n, n], kernels [n, size] and outputs [n, tile]."""
    count = tile + size - 1

    def powers(terms: int) -> np.ndarray:
        points = np.vander([0, 1, -1, 2, -2][: count - 1], terms, increasing=True)
        return np.vstack([points, np.eye(terms)[-1]]).astype(np.float32)

    inputs = np.linalg.inv(powers(count).astype(np.float64)).T.round(12).astype(np.float32)
    return inputs, powers(size), powers(tile)


def _tile_rows(x: jax.Array, size: int, padding: int, tile: int) -> list[jax.Array]:
    """Returns row i of every overlapping tile of the padded input, as [B, tiles, W', C]."""
    batch, height, width, channels = x.shape
    tiles = -(-(height + 2 * padding - size + 1) // tile)
    below = (tiles + 1) * tile - height - padding
    # Without the barrier, whatever produced x is computed again for every row that reads it.
    padded = barrier(jnp.pad(x, ((0, 0), (padding, below), (padding, padding), (0, 0))))
    padded = padded.reshape(batch, tiles + 1, tile, width + 2 * padding, channels)
    return [padded[:, i // tile :, i % tile][:, :tiles] for i in range(tile + size - 1)]


def _mix(weights: Iterable[Any], arrays: Iterable[jax.Array]) -> jax.Array:
    terms = [weight * x for weight, x in zip(weights, arrays, strict=True) if np.any(weight)]
    return functools.reduce(jnp.add, terms)


def _side_by_side(x: jax.Array, size: int) -> jax.Array:
    """Joins `size` horizontal neighbours: [..., W, C] to [..., W - size + 1, size * C]."""
    width = x.shape[-2] - size + 1
    stacked = jnp.stack([x[..., j : j + width, :] for j in range(size)], -2)
    return stacked.reshape(*x.shape[:-2], width, -1)


def _along_rows(x: jax.Array, kernel: jax.Array, form: Form) -> jax.Array:
    """Correlates each row of [B, H, W, C] with [size, C, O], without padding."""
    size, channels, features = kernel.shape
    if form.dtype != "float32":  # XLA's convolution has no bfloat16 form.
        columns = _side_by_side(barrier(x.astype(form.dtype)), size)
        return multiply(columns, kernel.reshape(-1, features), form.dtype, form.transposed)
    # As one long line of pixels, because XLA shares out the work only along the width.
    line = _correlate(x.reshape(1, 1, -1, channels), kernel[None], (0, 0), (0, size - 1))
    return line.reshape(*x.shape[:3], features)[:, :, : x.shape[2] - size + 1]


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def winograd(x: jax.Array, kernel: jax.Array, padding: int, form: Form) -> jax.Array:
    """Equals `Ops.convolve`, for 2x2 and 3x3 kernels."""
    size = len(kernel)
    # A tile of over four input rows would magnify bfloat16's rounding.
    tile = 4 if form.dtype == "float32" else 5 - size
    rows = _tile_rows(x, size, padding, tile)
    parts = []
    for on_rows, on_kernel, on_outputs in zip(*_transforms(size, tile), strict=True):
        part = _along_rows(_mix(on_rows, rows), _mix(on_kernel, kernel), form)
        parts.append(part[:, :, None] * on_outputs[:, None, None])
    output = functools.reduce(jnp.add, parts)
    output = barrier(output.reshape(len(x), -1, *output.shape[3:]))
    return output[:, : x.shape[1] + 2 * padding - size + 1]


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def winograd_kernel_gradient(x: jax.Array, grad: jax.Array, size: int, padding: int) -> jax.Array:
    """Equals `kernel_gradient`, for 2x2 and 3x3 kernels."""
    tile = 4
    batch, height, _, features = grad.shape
    rim = (size - 1, size - 1)
    grad = barrier(jnp.pad(grad, ((0, 0), (0, -height % tile), rim, (0, 0))))
    grad_rows = jnp.unstack(grad.reshape(batch, -1, tile, *grad.shape[2:]), axis=2)
    rows = _tile_rows(x, size, padding, tile)
    parts = []
    for on_rows, on_kernel, on_outputs in zip(*_transforms(size, tile), strict=True):
        shifted_grads = _side_by_side(barrier(_mix(on_outputs, grad_rows)), size)
        product = outer_sum(barrier(_mix(on_rows, rows)), shifted_grads)
        parts.append(on_kernel[:, None, None] * product)
    total = functools.reduce(jnp.add, parts).reshape(size, -1, size, features)
    return total[:, :, ::-1].swapaxes(1, 2)


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def kernel_gradient(
    x: jax.Array, grad: jax.Array, size: int, padding: int, dtype: str
) -> jax.Array:
    """Returns the [size, size, C, O] gradient, given the input and the output's gradient.

    The input carries the horizontal shifts and the gradient the vertical ones, so one product
    gives every weight from `size` copies of each, not `size` squared of the input.
    """
    grad = grad.astype(dtype)
    shifts = [jnp.pad(grad, ((0, 0), (i, size - 1 - i), (0, 0), (0, 0))) for i in range(size)]
    grads = jnp.stack(shifts, 3).reshape(-1, size * grad.shape[-1])
    padded = pad(x.astype(dtype), padding)
    if dtype == "float32":
        products = outer_sum(_side_by_side(barrier(padded), size), grads)
    else:  # XLA's bfloat16 product cannot transpose, and one copy is quicker to turn than three.
        planes = barrier(padded.transpose(3, 0, 1, 2))
        inputs = jnp.stack([planes[..., j : j + grad.shape[2]] for j in range(size)])
        products = multiply(inputs.reshape(-1, len(grads)), grads, dtype)
    return products.reshape(size, x.shape[-1], size, -1).transpose(2, 0, 1, 3)


def _forward(x: jax.Array, kernel: jax.Array, padding: int, form: Form) -> jax.Array:
    if form.winograd:
        # With fewer channels, moving memory takes longer than the products that bfloat16 halves.
        if form.dtype != "float32" and min(kernel.shape[2:]) >= _BFLOAT16_CHANNELS:
            return winograd(x, kernel, padding, form)
        # Without the barrier, a kernel would be turned again for each of its transforms.
        return winograd(x, barrier(kernel), padding, form._replace(dtype="float32"))
    if form.dtype == "float32" or max(kernel.shape[2:]) < FEWEST_CHANNELS:
        return direct(x, kernel, padding)
    if 2 * kernel.shape[3] < kernel.shape[2]:
        return by_product(x, kernel, padding, form.dtype)
    return by_columns(x, kernel, padding, form)


def _backward(
    padding: int, form: Form, saved: tuple, grad: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    size = len(kernel)
    turned = kernel[::-1, ::-1].swapaxes(2, 3)
    x_grad = _forward(grad, turned, size - 1 - padding, form._replace(transposed=True))
    # Over many pixels, transposing for bfloat16 costs more than it saves.
    if form.winograd and (form.dtype == "float32" or x.size > 2**20):
        return x_grad, winograd_kernel_gradient(x, grad, size, padding)
    return x_grad, kernel_gradient(x, grad, size, padding, form.dtype)


convolve = jax.custom_vjp(_forward, nondiff_argnums=(2, 3))
convolve.defvjp(lambda x, kernel, *how: (_forward(x, kernel, *how), (x, kernel)), _backward)
