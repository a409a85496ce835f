"""VGG's convolutions, from a safetensors file with torchvision's and timm's names."""

import logging
from pathlib import Path

import numpy as np
import safetensors

from filit_jax.errors import FilitError
from filit_jax.nets.perceptual import VGG_DEPTHS, VGG_WIDTHS

logger = logging.getLogger(__name__)

HUB_NAMES = {"vgg16": "timm/vgg16.tv_in1k", "vgg19": "timm/vgg19.tv_in1k"}


def is_file_name(source: str) -> bool:
    """Whether `source` means a local file, rather than a repository on the Hugging Face hub."""
    return source.endswith(".safetensors") or Path(source).expanduser().is_file()


def _download(name: str) -> Path:
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        logger.info("Fetching %s from huggingface.co, once, for the perceptual loss.", name)
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise FilitError(
            f"{name} could not be fetched from huggingface.co ({type(error).__name__}).\n"
            "Get its model.safetensors another way, and set perceptual.weights to that file."
        ) from error


def load_vgg(network: str, source: str, levels: int) -> dict:
    """Returns the params of `VGG(VGG_DEPTHS[network], levels)` from a hub name or a local file."""
    path = Path(source).expanduser() if is_file_name(source) else _download(source)
    layers, index, channels = {}, 0, 3
    for stage, (depth, width) in enumerate(zip(VGG_DEPTHS[network], VGG_WIDTHS, strict=True), 1):
        for layer in range(1, depth + 1):
            layers[stage, layer] = f"features.{index}", [width, channels, 3, 3]
            index, channels = index + 2, width  # Each ReLU, and each pool, has a number too.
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
