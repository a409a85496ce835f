import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

from filit_jax.nets import cpu_convolution, resampling
from filit_jax.nets.compute import choose_compute
from filit_jax.nets.layers import convolve, convolve_then_pool, upsample_then_convolve
from tests.tiny import assert_close


def compare(ours, theirs, *arrays):
    """Holds value and gradients equal to PyTorch's, which gets NCHW inputs and OIHW kernels."""
    tensors = [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in arrays]
    orders = [(0, 3, 1, 2), (3, 2, 0, 1)]
    expected = theirs(*(t.permute(o) for t, o in zip(tensors, orders, strict=False))).permute(
        0, 2, 3, 1
    )
    probe = np.random.default_rng(1).standard_normal(expected.shape, np.float32)
    expected.backward(torch.tensor(probe))

    @jax.jit
    def both(*arrays):
        value, pull = jax.vjp(ours, *arrays)
        return value, *pull(probe)

    for got, wanted in zip(
        both(*arrays), (expected.detach(), *(t.grad for t in tensors)), strict=True
    ):
        assert_close(got, wanted.numpy(), 2e-5)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


FORMS = {
    "plain": (
        lambda x, k, c: convolve(x, k, 1, c),
        lambda x, k: functional.conv2d(x, k, padding=1),
    ),
    "down": (
        convolve_then_pool,
        lambda x, k: functional.avg_pool2d(functional.conv2d(x, k, padding=1), 2),
    ),
    "up": (
        upsample_then_convolve,
        lambda x, k: functional.conv2d(functional.interpolate(x, scale_factor=2), k, padding=1),
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("platform", "winograd"), [("cuda", False), ("cpu", False), ("cpu", True)])
def test_every_form_equals_the_unfolded_convolution(form, platform, winograd, monkeypatch):
    monkeypatch.setattr(cpu_convolution, "_pays", lambda *_: winograd)
    ours, theirs = FORMS[form]
    compute = choose_compute("float32", platform=platform)
    compare(lambda x, k: ours(x, k, compute), theirs, normal(2, 10, 6, 3), normal(3, 3, 3, 5))


def test_the_form_for_drawing_equals_it_too():
    compute = choose_compute("float32", platform="cpu", drawing=True)
    x, kernel = normal(2, 10, 6, 4), normal(3, 3, 4, 5)
    compare(lambda x, k: convolve(x, k, 1, compute), FORMS["plain"][1], x, kernel)


def test_a_large_layer_takes_winograd_and_stays_accurate():
    x, kernel = normal(1, 64, 64, 96), normal(3, 3, 96, 96)
    assert cpu_convolution._pays(x, 3, 96)
    compute = choose_compute(platform="cpu")
    compare(lambda x, k: convolve(x, k, 1, compute), FORMS["plain"][1], x, kernel)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (resampling.upsample, lambda x: functional.interpolate(x, scale_factor=2)),
        (resampling.average_pool, lambda x: functional.avg_pool2d(x, 2)),
        (resampling.max_pool, lambda x: functional.max_pool2d(x, 2)),
    ],
)
def test_resampling(ours, theirs):
    compare(ours, theirs, normal(2, 4, 6, 3))


def test_tied_maxima_share_their_gradient():
    gradient = jax.grad(lambda x: resampling.max_pool(x).sum())(np.ones((1, 2, 2, 1), np.float32))
    np.testing.assert_array_equal(gradient, 0.25)
