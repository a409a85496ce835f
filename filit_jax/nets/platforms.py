"""Choosing the forms of the operations. This is the one place that knows of platforms."""

import jax

from filit_jax.nets.cpu.ops import CpuGenerationOps, CpuOps
from filit_jax.nets.ops import Ops


def choose_ops(
    precision: str = "auto", *, train: bool, remat: bool = False, platform: str | None = None
) -> Ops:
    """Returns the fastest forms for `platform` ("cpu", "gpu", "tpu"), by default JAX's own.

    Args:
      precision: "float32", "bfloat16", or "auto" for the latter on accelerators.
      train: whether gradients will be taken.
    """
    platform = platform or jax.default_backend()
    if precision == "auto":
        precision = "float32" if platform == "cpu" else "bfloat16"
    if platform == "cpu":
        return CpuOps(precision, remat) if train else CpuGenerationOps(precision)
    return Ops(precision, remat, one_hot_tables=train or platform == "tpu")
