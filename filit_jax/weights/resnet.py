"""ResNet-18's convolutions, from a safetensors file with torchvision's and timm's names."""

import jax
import numpy as np
import safetensors

from filit_jax.errors import FilitError
from filit_jax.nets.resnet import ResNet18
from filit_jax.weights.folding import fold_batch_norm
from filit_jax.weights.hub import locate

HUB_NAME = "timm/resnet18.tv_in1k"


def load_resnet(source: str, levels: int) -> dict:
    """Returns the params of `ResNet18(levels)` from a hub name or a local file."""
    images = np.zeros((1, 16, 16, 3), np.float32)
    shapes = jax.eval_shape(lambda: ResNet18(levels).init(jax.random.key(0), images))["params"]
    params = {}
    try:
        with safetensors.safe_open(locate(source, "perceptual.weights"), "numpy") as file:
            for name, layer in shapes.items():
                norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
                params[name] = fold_batch_norm(file, name, norm, layer["kernel"].value.shape, 1e-5)
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise FilitError(
            f"{source}: not a safetensors file of ResNet-18 ({error}). "
            "For another network's weights, set perceptual.network too."
        ) from error
    return params
