"""Reading a PyTorch convolution and its batch norm as one convolution."""

from typing import Any

import numpy as np


def fold_batch_norm(
    file: Any, conv: str, norm: str, shape: tuple[int, ...], epsilon: float
) -> dict:
    """Returns the "kernel" of `shape` [k, k, C, O] and the "bias", from an open safetensors."""
    kernel = file.get_tensor(f"{conv}.weight").transpose(2, 3, 1, 0)
    if kernel.shape != shape:
        raise ValueError(f"{conv} is {kernel.shape}")
    scale, shift, mean, variance = (
        file.get_tensor(f"{norm}.{part}").astype(np.float64)
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale /= np.sqrt(variance + epsilon)
    return {
        "kernel": np.ascontiguousarray(kernel * scale, np.float32),
        "bias": (shift - mean * scale).astype(np.float32),
    }
