import numpy as np
import pytest
import safetensors.torch
import torch

from filit_jax.errors import FilitError
from filit_jax.nets import choose_ops
from filit_jax.nets.perceptual import Perceptual
from filit_jax.weights import vgg
from tests import tiny

# Configurations D and E of Simonyan and Zisserman, and the places of relu1_1 to relu5_1.
PLANS = {
    "vgg16": ("64 64 M 128 128 M 256 256 256 M 512 512 512 M 512 512 512", (1, 6, 11, 18, 25)),
    "vgg19": (
        "64 64 M 128 128 M 256 256 256 256 M 512 512 512 512 M 512 512 512 512",
        (1, 6, 11, 20, 29),
    ),
}


def check_against_torch(network, source, path):
    layers, before = [], 3
    for word in PLANS[network][0].split():
        if word == "M":
            layers.append(torch.nn.MaxPool2d(2))
        else:
            layers += [torch.nn.Conv2d(before, int(word), 3, padding=1), torch.nn.ReLU()]
            before = int(word)
    reference = torch.nn.ModuleDict({"features": torch.nn.Sequential(*layers)})
    assert not reference.load_state_dict(
        safetensors.torch.load_file(path), strict=False
    ).missing_keys

    images = np.random.default_rng(0).uniform(-1, 1, (1, 32, 64, 3)).astype(np.float32)
    halve, seen = network == "vgg19", torch.tensor(images).permute(0, 3, 1, 2)
    if halve:
        seen = torch.nn.functional.interpolate(seen, (16, 32), mode="bicubic", antialias=True)
    ours = Perceptual(network, (1,) * 5, halve).features(
        vgg.load_vgg(network, source, 5), images, choose_ops("float32", train=True)
    )
    for got, place in zip(ours, PLANS[network][1], strict=True):
        expected = reference["features"][: place + 1](seen)
        tiny.assert_close(got, expected.detach().permute(0, 2, 3, 1).numpy())


def test_vgg16_equals_pytorch_on_real_weights(real_vgg):
    check_against_torch("vgg16", vgg.HUB_NAMES["vgg16"], real_vgg)


def test_vgg19_equals_pytorch_on_random_weights(tmp_path):
    path = tiny.write_vgg(tmp_path / "vgg.safetensors", "vgg19")
    check_against_torch("vgg19", str(path), path)


@pytest.mark.parametrize(("stored", "wanted"), [("vgg16", "vgg19"), ("vgg19", "vgg16")])
def test_one_depth_is_never_taken_for_the_other(stored, wanted, tmp_path):
    path = tiny.write_vgg(tmp_path / "vgg.safetensors", stored, stages=4)
    with pytest.raises(FilitError, match=f"not the weights of {wanted}"):
        vgg.load_vgg(wanted, str(path), 2)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FilitError, match=r"absent\.safetensors: not a readable"):
        vgg.load_vgg("vgg16", str(tmp_path / "absent.safetensors"), 2)
