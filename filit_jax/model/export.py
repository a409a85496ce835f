"""The generator as one self-contained `jax.export` function of a label map."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from filit_jax.model.model import Model
from filit_jax.model.sampler import padding_for, render
from filit_jax.outputs import FileKind

PLATFORMS = ("cpu", "cuda", "tpu")
_MAX_FLATBUFFER_BYTES = 2**31


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        # A flatbuffer begins with the offset of its root table. This rules out most other files.
        root = int.from_bytes(file.read(4), "little")
    if not 0 < root < 256 or path.stat().st_size > _MAX_FLATBUFFER_BYTES:
        return False
    try:
        exported = jax.export.deserialize(bytearray(path.read_bytes()))
    except Exception:  # Flatbuffers are not validated, so another file can raise anything.
        return False
    return exported.fun_name == "generate" and exported.platforms == PLATFORMS


EXPORT = FileKind("an exported generator", _is_export)


def _regions(labels: jax.Array) -> jax.Array:
    """Gives each pixel of [H, W] the lowest flat index in its 8-connected region."""
    height, width = labels.shape
    around = [(i, j) for i in range(3) for j in range(3)]
    padded_labels = jnp.pad(labels, 1, constant_values=-1)
    alike = jnp.stack([padded_labels[i : i + height, j : j + width] == labels for i, j in around])

    def merge(pair: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
        roots = pair[0]
        padded = jnp.pad(roots.reshape(labels.shape), 1)
        neighbours = jnp.stack([padded[i : i + height, j : j + width] for i, j in around])
        lowest = jnp.where(alike, neighbours, labels.size).min(0).ravel()
        # As in union-find, updating the root and then jumping to it keeps the rounds few.
        merged = jnp.minimum(roots.at[roots].min(lowest), lowest)
        return merged[merged], (merged[merged] != roots).any()

    return jax.lax.while_loop(lambda pair: pair[1], merge, (jnp.arange(labels.size), True))[0]


def traced_positions(labels: jax.Array) -> jax.Array:
    """Equals `data.positions.positional_map`, in operations that can be exported."""
    roots = _regions(labels)
    grid = jnp.indices(labels.shape).reshape(2, -1).T

    def per_region(reduce: Any, values: jax.Array) -> jax.Array:
        return reduce(values, roots, labels.size)[roots]

    # Summed as whole numbers, in two parts so that none overflows.
    area = per_region(jax.ops.segment_sum, jnp.ones_like(grid))
    high, low = (
        per_region(jax.ops.segment_sum, part) for part in jnp.divmod(grid - grid[roots], 64)
    )
    offsets = grid - grid[roots] - (64.0 * high + low) / area
    reach = per_region(jax.ops.segment_max, jnp.abs(offsets))
    return (offsets / (reach + 1e-5)).reshape(*labels.shape, 2) * (labels > 0)[..., None]


def export(model: Model, height: int, width: int) -> bytes:
    """Serialises a function of int32 [height, width] rows and a uint32 [2] key to uint8 RGB.

    It draws as `model.generate(native=True)` does in float32. A row that the model lacks is drawn
    as unlabelled, since the function cannot refuse it.
    """
    padding = padding_for((height, width), model.generator, model.scale.size)

    def generate(labels: jax.Array, key: jax.Array) -> jax.Array:
        labels = jnp.where((labels >= 0) & (labels < len(model.classes)), labels, 0)
        positions = jnp.pad(traced_positions(labels), [*padding, (0, 0)], "edge")
        padded = jnp.pad(labels, padding, "edge")
        picture = render(model.module, model.variables, padded, positions, key)
        return picture[:height, :width]

    shapes = jax.ShapeDtypeStruct((height, width), "int32"), jax.ShapeDtypeStruct((2,), "uint32")
    # Source locations would put this machine's paths into a file that is made to be passed on.
    limit = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        with jax.default_matmul_precision("highest"):
            exported = jax.export.export(jax.jit(generate), platforms=PLATFORMS)(*shapes)
            return bytes(exported.serialize())
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)
