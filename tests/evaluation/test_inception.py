import hashlib
import sys
from unittest import mock

import jax
import numpy as np
import pytest
import safetensors.torch
import torch

from filit_jax.errors import FilitError
from filit_jax.evaluation import features
from filit_jax.evaluation.features import Embedder
from filit_jax.nets.inception import Inception, cell_centres
from filit_jax.weights import inception
from tests import tiny
from tools.convert_inception import convert

PICTURES = np.random.default_rng(0).integers(0, 256, (2, 40, 330, 3), np.uint8)
TENSORS = torch.tensor(PICTURES).permute(0, 3, 1, 2) / 255


@pytest.fixture(autouse=True)
def only_torchvisions_python(monkeypatch):
    """Its compiled operators are tied to one build of PyTorch, and Inception needs none."""
    monkeypatch.setitem(sys.modules, "torchvision._meta_registrations", mock.Mock())
    monkeypatch.setattr(features, "_CPU_BATCH", 2)


def test_torchvisions_variant_equals_torchvision_on_real_weights(real_inception):
    import torchvision

    reference = torchvision.models.Inception3(aux_logits=False, init_weights=False).eval()
    state = safetensors.torch.load_file(real_inception)
    assert not reference.load_state_dict(state, strict=False).missing_keys
    reference.fc = torch.nn.Identity()
    with torch.no_grad():
        expected = reference(2 * torch.nn.functional.interpolate(TENSORS, 299, mode="bilinear") - 1)
    embedder = Embedder("", 299)
    np.testing.assert_allclose(embedder.embed(PICTURES), expected, atol=1e-4)
    assert embedder.suffix == "-tv"


def test_the_fid_variant_equals_pytorch_fid_and_only_the_published_file_is_fid(tmp_path):
    from pytorch_fid import inception as theirs

    state = safetensors.torch.load_file(tiny.write_inception(tmp_path / "random.safetensors", 1008))
    with mock.patch.object(theirs, "load_state_dict_from_url", return_value=state), torch.no_grad():
        expected = theirs.InceptionV3().eval()(TENSORS)[0].flatten(1).numpy()
    source, out = tmp_path / "weights.pth", tmp_path / "fid.safetensors"
    torch.save(state, source)
    with pytest.raises(FilitError, match="not that of the FID weights"):
        convert(source, out)
    with mock.patch.object(
        inception, "CANONICAL_SHA256", hashlib.sha256(source.read_bytes()).hexdigest()
    ):
        convert(source, out)
        embedder = Embedder(str(out), 299)
        assert (embedder.suffix, Embedder(str(out), 139).suffix) == ("", "-139")
    tiny.assert_close(embedder.embed(PICTURES), expected)
    assert Embedder(str(out), 299).suffix == "-other"


def test_other_weights_are_refused(tmp_path):
    with pytest.raises(FilitError, match="not a safetensors file of Inception"):
        Embedder(str(tiny.write_vgg(tmp_path / "vgg.safetensors", "vgg16", 1)), 299)


def test_a_cell_lies_at_the_centre_of_what_it_sees():
    # With equal positive weights, a pixel's influence is symmetric about the cell's centre.
    params = {
        name: {
            "kernel": np.full(shape, 1 / np.prod(shape[:3]), "f"),
            "bias": np.zeros(shape[3], "f"),
        }
        for name, shape in inception.kernel_shapes().items()
    }
    dots = np.zeros((2, 139, 139, 3), np.float32)
    centres = cell_centres(15)
    for dot, cell in zip(dots, (7, 6), strict=True):
        dot[int(centres[cell]), int(centres[7])] = 1
    cells = np.asarray(jax.jit(lambda x: Inception(False).apply({"params": params}, x, True))(dots))
    assert cells.shape == (2, 15, 15, 1056)
    for channel in (0, -1):
        centred = cells[0, ..., channel]
        np.testing.assert_allclose(centred, centred[::-1, ::-1], atol=1e-4 * centred.max())
    assert np.unravel_index(cells[1, ..., 0].argmax(), (15, 15)) == (6, 7)
