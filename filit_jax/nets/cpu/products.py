"""Matrix products and table look-ups, with the gradients that XLA's CPU backend runs fastest."""

import functools

import jax
import jax.numpy as jnp

from filit_jax.nets.ops import Ops


def multiply(x: jax.Array, matrix: jax.Array, dtype: str, transposed: bool = False) -> jax.Array:
    """Multiplies [..., C] by [C, O], both rounded to `dtype`, and sums in float32.

    A matrix that lies `transposed` in memory is left so: the product turns it faster than a copy.
    """
    rows = x.reshape(-1, x.shape[-1]).astype(dtype)
    matrix = (matrix.T if transposed else matrix).astype(dtype)
    if dtype != "float32":  # Without a barrier, XLA drops the rounding and multiplies in float32.
        rows = jax.lax.optimization_barrier(rows)
        matrix = jax.lax.optimization_barrier(matrix)
    subscripts = "pc,oc->po" if transposed else "pc,co->po"
    product = jnp.einsum(subscripts, rows, matrix, preferred_element_type=jnp.float32)
    return product.reshape(*x.shape[:-1], -1)


def outer_sum(a: jax.Array, b: jax.Array) -> jax.Array:
    """Sums the outer products of the pixels of [..., C] and [..., O]: [C, O]."""
    a = a.reshape(-1, a.shape[-1])
    b = b.reshape(-1, b.shape[-1])
    if a.shape[1] <= b.shape[1]:
        return jnp.einsum("pc,po->co", a, b)
    # Twice as fast with the narrower one first. The barrier stops XLA from swapping them back.
    return jax.lax.optimization_barrier(jnp.einsum("po,pc->oc", b, a)).T


matmul = jax.custom_vjp(lambda x, matrix, dtype: multiply(x, matrix, dtype), nondiff_argnums=(2,))
matmul.defvjp(
    lambda x, matrix, dtype: (multiply(x, matrix, dtype), (x, matrix)),
    lambda dtype, saved, grad: (
        multiply(grad, saved[1].T, dtype, transposed=True),
        outer_sum(saved[0], grad),
    ),
)


def sum_channels(x: jax.Array) -> jax.Array:
    """Equals `Ops.sum_channels`. XLA's sum is ten times slower if there is a batch axis of 1."""
    rows = jax.lax.optimization_barrier(x.reshape(-1, x.shape[-1]))
    return rows.sum(-1).reshape(*x.shape[:-1], 1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def repeat_channels(x: jax.Array, channels: int) -> jax.Array:
    """Broadcasts [..., 1] to [..., channels]. Its gradient is `sum_channels`."""
    return jnp.broadcast_to(x, (*x.shape[:-1], channels))


repeat_channels.defvjp(
    lambda x, channels: (repeat_channels(x, channels), None),
    lambda channels, _, grad: (sum_channels(grad),),
)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def look_up(table: jax.Array, labels: jax.Array, rows: int) -> jax.Array:
    """Equals `Ops.look_up`, for a table of this many `rows`."""
    return Ops().look_up(table, labels)


def _look_up_backward(rows: int, labels: jax.Array, grad: jax.Array) -> tuple[jax.Array, None]:
    # In XLA's own canonical form. It would copy the whole gradient to reach that from any other.
    form = jax.lax.ScatterDimensionNumbers((1, 2), (), (0,))
    sums = jnp.zeros((rows, grad.shape[-1]), grad.dtype)
    updates = grad.reshape(-1, 1, grad.shape[-1])
    return jax.lax.scatter_add(
        sums, labels.reshape(-1, 1), updates, form, mode="promise_in_bounds"
    ), None


look_up.defvjp(
    lambda table, labels, rows: (Ops().look_up(table, labels), labels), _look_up_backward
)
