import jax
import numpy as np
import pytest
import torch
from torch.nn import functional

from filit_jax.methods.baselines import lifelong, patchgan
from filit_jax.methods.baselines.cc_fpse import PyramidDiscriminator, predicted_depthwise
from filit_jax.methods.baselines.layers import Layer, instance_norm
from filit_jax.nets import Mode, Ops, choose_ops
from tests import tiny

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def to_torch(x):
    return torch.tensor(x).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("kind", "size", "padding", "side"),
    [
        ("plain", 4, 2, 5),
        ("reflect", 7, 3, 8),
        ("halve", 4, 2, 9),
        ("halve", 4, 1, 8),
        ("halve", 3, 1, 8),
        ("double", 4, 1, 3),
        ("double", 3, 1, 3),
    ],
)
def test_a_layer_and_its_gradient_equal_pytorchs(kind, size, padding, side):
    x, kernel = normal(2, side, side + 2, 3), normal(size, size, 3, 5)
    layer = Layer(5, size, choose_ops("float32", train=True), kind, padding, use_bias=False)

    def run(kernel):
        output = layer.apply({"params": {"kernel": kernel}}, x)
        return (output**2).sum(), output

    gradient, output = jax.jit(jax.grad(run, has_aux=True))(kernel)
    theirs, given = torch.tensor(kernel, requires_grad=True), to_torch(x)
    if kind == "double":
        expected = functional.conv_transpose2d(
            given, theirs.permute(2, 3, 0, 1), None, 2, 1, 4 - size
        )
    else:
        given = functional.pad(
            given, (padding,) * 4, "reflect" if kind == "reflect" else "constant"
        )
        expected = functional.conv2d(given, theirs.permute(3, 2, 0, 1), None, 1 + (kind == "halve"))
    expected.square().sum().backward()
    tiny.assert_close(output, expected.detach().permute(0, 2, 3, 1).numpy())
    tiny.assert_close(gradient, theirs.grad.numpy())


def test_instance_norm_equals_pytorchs():
    x = 3 + normal(2, 4, 5, 3)
    expected = functional.instance_norm(to_torch(x)).permute(0, 2, 3, 1).numpy()
    tiny.assert_close(jax.jit(instance_norm)(x), expected)


def test_a_predicted_convolution_uses_each_pixels_own_kernel():
    x, kernels = normal(1, 4, 5, 2), normal(1, 4, 5, 18)
    padded = np.pad(x[0], ((1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    expected = np.einsum("hwcij,hwijc->hwc", windows, kernels.reshape(4, 5, 3, 3, 2))
    tiny.assert_close(
        jax.jit(predicted_depthwise, static_argnums=2)(x, kernels, Ops())[0], expected
    )


@pytest.mark.parametrize("sees_contrast", [False, True])
def test_only_with_a_bias_does_the_pyramid_tell_a_faded_picture(sees_contrast):
    network = PyramidDiscriminator(4, 1, sees_contrast, Mode(2))
    picture, labels = normal(1, 32, 32, 3), np.ones((2, 32, 32), np.int32)
    pictures = np.concatenate([picture, picture / 4])
    shapes = jax.eval_shape(network.init, jax.random.key(0), pictures, labels)
    weights = jax.tree.map(lambda leaf: normal(*leaf.shape), shapes)
    strong, faded = np.array(jax.jit(network.apply)(weights, pictures, labels).scores[0])
    assert (np.abs(strong - faded).max() > 0.01 * strong.std()) == sees_contrast


def test_the_adversarial_losses_equal_sums_worked_by_hand():
    scores = [np.array([2.0, 0.0]), np.array([-3.0])]
    assert [patchgan.hinge(scores, real) for real in (True, False)] == [(0.5 + 4) / 2, (2 + 0) / 2]
    assert [patchgan.least_squares(scores, real) for real in (True, False)] == [1 + 16, 2 + 9]


def test_auxiliary_data_is_a_swap_or_a_montage_cut_alike_from_both():
    places = np.float32(np.stack([*np.indices((16, 24)), np.zeros((16, 24))], -1))
    make = jax.jit(jax.vmap(lifelong.auxiliary, (0, None, None)))
    firsts, seconds = np.array(make(jax.random.split(jax.random.key(0), 8), places, places + 100))
    swapped = firsts[:, 0, 0, 2] == 100
    assert 0 < swapped.sum() < 8
    assert (firsts[swapped] == places + 100).all() and (seconds[swapped] == places).all()
    assert (seconds[~swapped] == firsts[~swapped] + 100).all()
    # Each patch is a block of the original, moved as a whole.
    moves = (firsts[~swapped] - places).reshape(-1, 2, 8, 3, 8, 3)
    assert (moves == moves[:, :, :1, :, :1]).all() and len(np.unique(moves)) > 4
