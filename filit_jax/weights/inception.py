"""Inception's weights, from a safetensors file with torchvision's names."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import safetensors

from filit_jax.errors import FilitError
from filit_jax.nets.inception import SMALLEST_SIDE, Inception
from filit_jax.weights.folding import fold_batch_norm
from filit_jax.weights.hub import locate

HUB_NAME = "timm/inception_v3.tv_in1k"
# Of pt_inception-2015-12-05-6726825d.pth, which pytorch-fid and torch-fidelity publish.
CANONICAL_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
SOURCE_KEY = "source_sha256"
_FID_LOGITS = 1008
_EPSILON = 1e-3


class InceptionWeights(NamedTuple):
    """The params of `Inception(fid)`, and whether they are those that define FID."""

    params: dict
    fid: bool
    canonical: bool


@functools.cache
def kernel_shapes() -> dict[str, tuple[int, ...]]:
    """Returns each unit's [k, k, C, O], by torchvision's name for it."""
    images = np.zeros((1, SMALLEST_SIDE, SMALLEST_SIDE, 3), np.float32)
    variables = jax.eval_shape(lambda: Inception(False).init(jax.random.key(0), images))
    return {name: unit["kernel"].shape for name, unit in variables["params"].items()}


def load_inception(source: str = "") -> InceptionWeights:
    """Reads a hub name or a file; by default, torchvision's. The logits tell the variant."""
    source = source or HUB_NAME
    path = locate(source, "evaluation.inception")
    params = {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            for name, shape in kernel_shapes().items():
                params[name] = fold_batch_norm(file, f"{name}.conv", f"{name}.bn", shape, _EPSILON)
            fid = len(file.get_tensor("fc.bias")) == _FID_LOGITS
            origin = (file.metadata() or {}).get(SOURCE_KEY, "")
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise FilitError(f"{source}: not a safetensors file of Inception v3 ({error}).") from error
    return InceptionWeights(params, fid, fid and origin == CANONICAL_SHA256)
