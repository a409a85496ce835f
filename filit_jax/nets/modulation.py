"""Class-adaptive normalisation and convolution (FILIT's supplement, Eq. 1 and Fig. S3).

These layers do little arithmetic and move a lot of memory, so their gradients are written out:
the backward pass looks rows up again, where JAX would keep five feature-sized copies of them.
Throughout, features are [B, H, W, C], `labels` is int32 [B, H, W] in [0, N), and tables are
float32 [N, C].
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from filit_jax.nets.compute import Compute

SLOPE = 0.2  # Of the leaky ReLU in both networks, as in CLADE and OASIS.


def standardise(taps: jax.Array) -> jax.Array:
    """Brings each channel of a [3, 3, C] filter to mean 0 and sample deviation 1."""
    centred = taps - taps.mean((0, 1))
    # The epsilon keeps the value and the gradient finite for a constant filter.
    return centred * jax.lax.rsqrt(jnp.square(centred).sum((0, 1)) / 8 + 1e-8)


def _rows(table: jax.Array, labels: jax.Array, compute: Compute) -> jax.Array:
    if compute.one_hot_rows:
        return jnp.matmul(jax.nn.one_hot(labels, len(table)), table, precision="highest")
    return table.at[labels].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _sum_by_class(x: jax.Array, labels: jax.Array, rows: int, compute: Compute) -> jax.Array:
    x, labels = x.reshape(-1, x.shape[-1]), labels.ravel()
    if compute.one_hot_sums:
        members = jax.nn.one_hot(labels, rows, dtype=compute.dtype, axis=0)
        return jnp.matmul(members, x.astype(compute.dtype), preferred_element_type=jnp.float32)
    sums = jnp.zeros((rows, x.shape[-1]), jnp.float32).at[labels]
    return sums.add(x.astype(jnp.float32), mode="promise_in_bounds", wrap_negative_indices=False)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def look_up(table: jax.Array, labels: jax.Array, compute: Compute) -> jax.Array:
    """Gives each pixel its class's row."""
    return _rows(table, labels, compute)


look_up.defvjp(
    lambda table, labels, compute: (_rows(table, labels, compute), (table, labels)),
    lambda compute, saved, slope: (_sum_by_class(slope, saved[1], len(saved[0]), compute), None),
)


class Norm(NamedTuple):
    """The tables of a class-adaptive normalisation."""

    scale: jax.Array
    shift: jax.Array


class Filter(NamedTuple):
    """The tables of a class-adaptive convolution, and its shared standardised taps [3, 3, C]."""

    scale: jax.Array
    shift: jax.Array
    bias: jax.Array
    taps: jax.Array


def _of(table: jax.Array, labels: jax.Array, compute: Compute) -> jax.Array:
    """Looks up a table, or broadcasts the single row that an ablation leaves of it."""
    return table[0] if len(table) == 1 else _rows(table, labels, compute)


def _to(table: jax.Array, x: jax.Array, labels: jax.Array, compute: Compute) -> jax.Array:
    """The transpose of `_of`."""
    if len(table) == 1:
        return x.sum((0, 1, 2), dtype=jnp.float32)[None]
    return _sum_by_class(x, labels, len(table), compute)


def _affine(x: jax.Array, labels: jax.Array, norm: Norm, compute: Compute) -> jax.Array:
    return (_of(norm.scale, labels, compute) * x + _of(norm.shift, labels, compute)).astype(x.dtype)


def _affine_gradients(compute: Compute, saved: Any, slope: jax.Array) -> tuple[Any, ...]:
    x, labels, norm = saved
    # The barrier stops XLA from sharing, and so storing, the forward pass's look-ups.
    labels = jax.lax.optimization_barrier(labels)
    to_norm = Norm(
        _to(norm.scale, slope * x, labels, compute), _to(norm.shift, slope, labels, compute)
    )
    return (slope * _of(norm.scale, labels, compute)).astype(x.dtype), None, to_norm


class_affine = jax.custom_vjp(_affine, nondiff_argnums=(3,))
class_affine.defvjp(
    lambda x, labels, norm, compute: (_affine(x, labels, norm, compute), (x, labels, norm)),
    _affine_gradients,
)


def _padded(x: jax.Array) -> jax.Array:
    # Without the barrier, whatever produced x is computed again for each of the nine taps.
    return jax.lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))


def _windows(padded: jax.Array) -> Iterator[jax.Array]:
    _, height, width, _ = padded.shape
    for i in range(3):
        for j in range(3):
            yield padded[:, i : height - 2 + i, j : width - 2 + j].astype(jnp.float32)


def _depthwise(padded: jax.Array, taps: jax.Array) -> jax.Array:
    products = (w * tap for w, tap in zip(_windows(padded), taps.reshape(9, -1), strict=True))
    return functools.reduce(jnp.add, products)


def _box(padded: jax.Array) -> jax.Array:
    return functools.reduce(jnp.add, _windows(padded))


def _taps_gradient(padded: jax.Array, padded_slope: jax.Array) -> jax.Array:
    # With both flattened, and the gradient's border zero, each tap's window is one plain slice.
    _, _, width, channels = padded.shape
    inputs = padded.reshape(-1, channels)
    slope = padded_slope.reshape(-1, channels)[width + 1 : -width - 1]

    def one_tap(start: jax.Array) -> jax.Array:
        window = jax.lax.dynamic_slice_in_dim(inputs, start, len(slope))
        return (window * slope).sum(0, dtype=jnp.float32)

    starts = jnp.array([i * width + j for i in range(3) for j in range(3)])
    return jax.lax.map(one_tap, starts).reshape(3, 3, channels)


@functools.partial(jax.jit, static_argnums=4, inline=True)
def _modulate_forward(
    x: jax.Array, labels: jax.Array, norm: Norm, conv: Filter, compute: Compute
) -> tuple[jax.Array, Any]:
    padded = _padded(jax.nn.leaky_relu(_affine(x, labels, norm, compute), SLOPE))
    output = (
        _of(conv.scale, labels, compute) * _depthwise(padded, conv.taps)
        + _of(conv.shift, labels, compute) * _box(padded)
        + _of(conv.bias, labels, compute)
    )
    return output.astype(x.dtype), (x, labels, norm, conv, padded)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _modulate_gradients(compute: Compute, saved: Any, slope: jax.Array) -> tuple[Any, ...]:
    x, labels, norm, conv, padded = saved
    labels, padded = jax.lax.optimization_barrier((labels, padded))
    through_taps = _padded((slope * _of(conv.scale, labels, compute)).astype(x.dtype))
    through_box = _padded((slope * _of(conv.shift, labels, compute)).astype(x.dtype))
    to_conv = Filter(
        _to(conv.scale, slope * _depthwise(padded, conv.taps), labels, compute),
        _to(conv.shift, slope * _box(padded), labels, compute),
        _to(conv.bias, slope, labels, compute),
        _taps_gradient(padded, through_taps),
    )
    slope = _depthwise(through_taps, conv.taps[::-1, ::-1]) + _box(through_box)
    slope = jnp.where(padded[:, 1:-1, 1:-1] >= 0, slope, SLOPE * slope).astype(x.dtype)
    return *_affine_gradients(
        compute, (x, labels, norm), jax.lax.optimization_barrier(slope)
    ), to_conv


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def modulate(
    x: jax.Array, labels: jax.Array, norm: Norm, conv: Filter, compute: Compute
) -> jax.Array:
    """Applies the class affine, a leaky ReLU and the class-adaptive depthwise convolution.

    The filter at a pixel of class y is `scale[y] * taps + shift[y]`. That is linear in the two
    rows, so the result is `scale[y]` times the shared depthwise convolution plus `shift[y]` times a
    3x3 box sum, and no per-pixel filter is ever built.
    """
    return _modulate_forward(x, labels, norm, conv, compute)[0]


modulate.defvjp(_modulate_forward, _modulate_gradients)
