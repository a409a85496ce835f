"""How the networks' arithmetic is carried out. This is the one place that knows of platforms."""

import dataclasses

import jax


@dataclasses.dataclass(frozen=True)
class Compute:
    """Choices that change speed, memory and rounding, but not the function computed.

    Attributes:
      dtype: of activations. Weights, statistics and losses are float32 whatever it is.
      remat: recompute each block's activations in the backward pass instead of keeping them.
      cpu_forms: use the forms of convolution that XLA's CPU backend runs fastest. Otherwise the
        compiler gets plain convolutions, for cuDNN or the TPU's matrix units.
    """

    dtype: str = "float32"
    remat: bool = False
    cpu_forms: bool = True


def choose_compute(
    precision: str = "auto", remat: bool = False, platform: str | None = None
) -> Compute:
    """Returns the choices for `platform` ("cpu", "gpu", "cuda", "tpu"), by default JAX's own."""
    on_cpu = (platform or jax.default_backend()) == "cpu"
    if precision == "auto":
        precision = "float32" if on_cpu else "bfloat16"
    return Compute(precision, remat, cpu_forms=on_cpu)
