"""VGG's convolutions, from a safetensors file with torchvision's and timm's names."""

import numpy as np
import safetensors

from filit_jax.errors import FilitError
from filit_jax.nets.perceptual import VGG_DEPTHS, VGG_WIDTHS
from filit_jax.weights.hub import locate

HUB_NAMES = {"vgg16": "timm/vgg16.tv_in1k", "vgg19": "timm/vgg19.tv_in1k"}


def load_vgg(network: str, source: str, levels: int) -> dict:
    """Returns the params of `VGG(VGG_DEPTHS[network], levels)` from a hub name or a local file."""
    path = locate(source, "perceptual.weights")
    layers = {}
    index = 0
    channels = 3
    for stage, (depth, width) in enumerate(zip(VGG_DEPTHS[network], VGG_WIDTHS, strict=True), 1):
        for layer in range(1, depth + 1):
            layers[stage, layer] = f"features.{index}", [width, channels, 3, 3]
            index += 2  # torchvision also numbers each ReLU and each pool.
            channels = width
        index += 1
    used = {place: layer for place, layer in layers.items() if place <= (levels, 1)}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            stored = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
            # The depths agree in their first layers, so the unused ones tell them apart.
            known = {f"{name}.weight": shape for name, shape in layers.values()}
            kernels = {k: s for k, s in stored.items() if k.startswith("features.") and len(s) == 4}
            if any(known.get(key) != shape for key, shape in kernels.items()) or any(
                f"{name}.{part}" not in stored
                for name, _ in used.values()
                for part in ("weight", "bias")
            ):
                raise FilitError(f"{source}: these are not the weights of {network}.")
            return {
                f"conv{stage}_{layer}": {
                    "kernel": np.ascontiguousarray(
                        file.get_tensor(f"{name}.weight").transpose(2, 3, 1, 0), np.float32
                    ),
                    "bias": file.get_tensor(f"{name}.bias").astype(np.float32),
                }
                for (stage, layer), (name, _) in used.items()
            }
    except (OSError, safetensors.SafetensorError) as error:
        raise FilitError(f"{source}: not a readable safetensors file ({error}).") from error
