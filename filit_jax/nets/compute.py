"""How the networks' arithmetic is carried out. This is the one place that knows of platforms."""

import dataclasses

import jax


@dataclasses.dataclass(frozen=True)
class Compute:
    """Choices that change speed, memory and rounding, but not the function computed.

    Attributes:
      dtype: of activations. Weights, statistics and losses are float32 whatever it is.
      remat: recompute each block's activations in the backward pass instead of keeping them.
      own_convolutions: use `cpu_convolution`, in place of the compiler's plain convolution.
      one_hot_sums: add up the tables' gradients by a matrix product. A scatter is quicker on a
        CPU, but on a GPU its order of addition varies from run to run, and on a TPU it is serial.
      one_hot_rows: look rows up by a matrix product too, for the TPU's matrix units.
      shared_shortcuts: use `shared_shortcut`, which needs stored statistics. It trades arithmetic
        for irregular reads, which suits only a CPU.
      product_convolutions: use `product_convolution`, whose rounding does not depend on the number
        of threads.
    """

    dtype: str = "float32"
    remat: bool = False
    own_convolutions: bool = False
    one_hot_sums: bool = False
    one_hot_rows: bool = False
    shared_shortcuts: bool = False
    product_convolutions: bool = False


def choose_compute(
    precision: str = "auto", remat: bool = False, platform: str | None = None, drawing: bool = False
) -> Compute:
    """Returns the choices for `platform` ("cpu", "gpu", "cuda", "tpu"), by default JAX's own.

    `drawing` means a forward pass alone, on stored statistics.
    """
    platform = platform or jax.default_backend()
    on_cpu = platform == "cpu"
    if precision == "auto":
        precision = "float32" if on_cpu else "bfloat16"
    return Compute(
        precision,
        remat,
        own_convolutions=on_cpu,
        one_hot_sums=not on_cpu,
        one_hot_rows=platform == "tpu",
        shared_shortcuts=drawing and on_cpu and precision == "float32",
        product_convolutions=drawing and on_cpu,
    )
