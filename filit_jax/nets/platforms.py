"""Choosing the forms of the operations. This is the one place that knows of platforms."""

import functools
import math
from pathlib import Path

import jax

from filit_jax.nets.cpu.ops import LARGE_LAYER, CpuGenerationOps, CpuOps
from filit_jax.nets.ops import Ops

# From this many multiplications on, Winograd's form repays its compilation within a few calls.
_HUGE_LAYER = 2e9


@functools.cache
def _cpu_has_bfloat16() -> bool:
    info = Path("/proc/cpuinfo")
    return info.exists() and "avx512_bf16" in info.read_text()


def _accelerator_has_bfloat16() -> bool:
    """NVIDIA's cards have it from compute capability 8.0 on, so a T4 or a V100 does not."""
    capability = str(getattr(jax.local_devices()[0], "compute_capability", ""))
    major = capability.partition(".")[0]
    return not major.isdecimal() or int(major) >= 8


def choose_ops(
    precision: str = "auto",
    *,
    train: bool,
    remat: bool = False,
    few_steps: bool = False,
    platform: str | None = None,
) -> Ops:
    """Returns the fastest forms for `platform` ("cpu", "gpu", "tpu"), by default JAX's own.

    Args:
      precision: "float32", "bfloat16" or "auto". On an accelerator, "auto" is bfloat16 if the
        hardware has it. On a CPU it is float32, except that the products of large layers take
        bfloat16 if the CPU has instructions for it.
      train: choose the forms that suit gradients, and any program that runs thousands of times.
      few_steps: training is so short that the time to compile its step counts.
    """
    platform = platform or jax.default_backend()
    if platform != "cpu":
        fastest = "bfloat16" if _accelerator_has_bfloat16() else "float32"
        dtype = fastest if precision == "auto" else precision
        return Ops(dtype, remat, one_hot_tables=train or platform == "tpu")
    automatic = LARGE_LAYER if _cpu_has_bfloat16() else math.inf
    bfloat16_from = {"float32": math.inf, "bfloat16": 0, "auto": automatic}[precision]
    winograd_from = LARGE_LAYER if train and not few_steps else _HUGE_LAYER
    kind = CpuOps if train else CpuGenerationOps
    return kind(remat=remat, bfloat16_from=bfloat16_from, winograd_from=winograd_from)
