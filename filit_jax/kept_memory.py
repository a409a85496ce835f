"""Memory that a compiled program keeps between its calls on a CPU.

XLA allocates a program's scratch memory at each call. glibc reuses a freed block of up to 32 MiB,
but maps a larger one afresh, and the page faults then take a quarter of the time. The commands tell
glibc not to (`runtime.tune_process`), but a library must leave its caller's process as it is.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# The bytes of a program's largest array. Below, glibc copes. Above, too much would stay in use.
KEPT_FOR = range(2**24, 2**27)
# The blocks of the program that ran last, by their sizes.
_kept: dict[tuple[int, ...], list[jax.Array]] = {}


def _largest_array(jitted: Any, *arrays: Any) -> int:
    equations = jitted.trace(*arrays).jaxpr.eqns
    values = [value.aval for equation in equations for value in equation.outvars]
    return max((value.size * value.dtype.itemsize for value in values), default=1)


def with_kept_memory(jitted: Any) -> Callable[..., jax.Array]:
    """Wraps a `jax.jit` function of fixed shapes that returns one array.

    Each call is donated a few blocks, and returns them. XLA puts its largest arrays in them.
    """

    def in_blocks(blocks: list[jax.Array], *arrays: Any) -> tuple[jax.Array, list[jax.Array]]:
        result = jitted(*arrays)
        # Filled from the result, so that they are free until that is done.
        return result, [jnp.full_like(block, result.ravel()[0]) for block in blocks]

    donating = jax.jit(in_blocks, donate_argnums=0, keep_unused=True)
    largest = 0

    def call(*arrays: Any) -> jax.Array:
        nonlocal largest
        largest = largest or _largest_array(jitted, *arrays)
        if largest not in KEPT_FOR or jax.config.jax_default_device:  # type: ignore[attr-defined]
            return jitted(*arrays)
        floats = int(1.05 * largest / 4)  # With room for a border of zeros.
        sizes = floats, floats // 2, floats // 2
        # Taken out, so that two threads never donate the same blocks.
        blocks = _kept.pop(sizes, None) or [jnp.array(np.zeros(n, np.float32)) for n in sizes]
        result, blocks = donating(blocks, *arrays)
        _kept.clear()
        _kept[sizes] = blocks
        return result

    return call
