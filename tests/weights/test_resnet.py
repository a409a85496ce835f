import sys
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import torch

from filit_jax.errors import FilitError
from filit_jax.nets import Ops, Perceptual, choose_ops
from filit_jax.weights import resnet
from tests import tiny


@pytest.mark.parametrize("ops", [Ops(), choose_ops("float32", train=True)], ids=["plain", "cpu"])
def test_it_equals_torchvision_on_real_weights(real_resnet, monkeypatch, ops):
    monkeypatch.setitem(sys.modules, "torchvision._meta_registrations", mock.Mock())
    import torchvision

    reference = torchvision.models.resnet18().eval()
    reference.load_state_dict(safetensors.torch.load_file(real_resnet))
    images = np.random.default_rng(0).uniform(-1, 1, (1, 32, 64, 3)).astype(np.float32)
    normalised = (images / 2 + 0.5 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.tensor(normalised, dtype=torch.float32).permute(0, 3, 1, 2)
    expected = [reference.relu(reference.bn1(reference.conv1(x)))]
    x = reference.maxpool(expected[0])
    for stage in (reference.layer1, reference.layer2, reference.layer3):
        expected.append(x := stage(x))

    perceptual = Perceptual("resnet18", (1,) * 4)
    ours = perceptual.features(resnet.load_resnet(resnet.HUB_NAME, 4), images, ops)
    tiny.assert_close(ours, [level.detach().permute(0, 2, 3, 1).numpy() for level in expected])
    assert [level.shape[-1] for level in ours] == [shape[-1] for shape in perceptual.shapes(32)]
    assert real_resnet.stat().st_size < 60e6


def test_another_networks_file_is_refused(tmp_path):
    path = tiny.write_vgg(tmp_path / "vgg.safetensors", "vgg16", stages=1)
    with pytest.raises(FilitError, match="not a safetensors file of ResNet-18"):
        resnet.load_resnet(str(path), 4)
