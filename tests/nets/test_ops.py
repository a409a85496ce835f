"""The plain operations against PyTorch, and each platform's forms against the plain ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.nn import functional

from filit_jax.nets import Ops, choose_ops, platforms
from filit_jax.nets.layers import Conv
from tests.tiny import assert_close

FAST = {
    "cpu training": choose_ops("float32", train=True, platform="cpu"),
    "cpu generation": choose_ops("float32", train=False, platform="cpu"),
    "tpu": choose_ops("float32", train=True, platform="tpu"),
}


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


UNFOLDED = {
    None: lambda x, k: functional.conv2d(x, k, padding=1),
    "down": lambda x, k: functional.avg_pool2d(functional.conv2d(x, k, padding=1), 2),
    "up": lambda x, k: functional.conv2d(functional.interpolate(x, scale_factor=2), k, padding=1),
}


@pytest.mark.parametrize("resample", UNFOLDED)
def test_a_convolution_with_its_resampling_folded_in_equals_pytorchs(resample):
    conv = Conv(5, 3, Ops(), resample, use_bias=False)
    compare(
        lambda x, kernel: conv.apply({"params": {"kernel": kernel}}, x),
        UNFOLDED[resample],
        normal(2, 10, 6, 3),
        normal(3, 3, 3, 5),
    )


def bilinear_among_zeros(x):
    doubled = functional.interpolate(functional.pad(x, [1] * 4), scale_factor=2, mode="bilinear")
    return doubled[..., 2:-2, 2:-2]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Ops().upsample, lambda x: functional.interpolate(x, scale_factor=2)),
        (Ops().upsample_smoothly, bilinear_among_zeros),
        (
            lambda x: Ops().overlapping_max_pool(x**2),
            lambda x: functional.max_pool2d(x**2, 3, 2, 1),
        ),
        (Ops().average_pool, lambda x: functional.avg_pool2d(x, 2)),
        (Ops().max_pool, lambda x: functional.max_pool2d(x, 2)),
    ],
)
def test_resampling_equals_pytorchs(ours, theirs):
    compare(ours, theirs, normal(2, 4, 6, 3))


@pytest.mark.parametrize("ops", [Ops(), FAST["cpu training"]], ids=["plain", "cpu"])
def test_tied_maxima_share_their_gradient(ops):
    gradient = jax.grad(lambda x: ops.max_pool(x).sum())(np.ones((1, 2, 2, 1), np.float32))
    np.testing.assert_array_equal(gradient, 0.25)


@pytest.mark.parametrize(("has_bfloat16", "name"), [(False, "float32"), (True, "mixed")])
def test_by_default_only_a_cpu_that_has_bfloat16_uses_it(monkeypatch, has_bfloat16, name):
    monkeypatch.setattr(platforms, "_cpu_has_bfloat16", lambda: has_bfloat16)
    assert choose_ops(train=True, platform="cpu").name == name
    assert choose_ops(train=False, platform="cpu").name == name


X = normal(2, 10, 6, 4)
WIDE = normal(1, 64, 64, 96)  # Large enough for the forms that only large layers get.
LABELS = np.random.default_rng(0).integers(0, 6, (2, 10, 6), np.int32)
ENTRIES = np.random.default_rng(1).integers(0, 3, (2, *LABELS.shape), np.int32)
# An operation's name, the arguments to differentiate by, and the others.
CALLS = [
    ("look_up", [normal(7, 4)], [LABELS]),
    ("look_up_by_picture", [normal(2, 7, 4)], [LABELS]),
    ("weigh_entries", [normal(7, 3, 4)], [LABELS, ENTRIES, normal(*ENTRIES.shape)]),
    ("count", [], [LABELS, 7]),
    ("sum_channels", [X], []),
    ("scale_pixels", [X, normal(2, 10, 6, 1)], []),
    ("scale_pixels", [normal(4), normal(2, 10, 6, 1)], []),
    ("matmul", [X, normal(4, 5)], []),
    ("convolve", [X, normal(3, 3, 4, 5)], [1]),
    ("convolve", [X, normal(3, 3, 4, 5)], [0]),
    ("convolve", [X, normal(4, 4, 4, 1)], [2]),
    ("convolve", [X, normal(7, 7, 4, 3)], [3]),
    ("convolve", [X, normal(3, 3, 4, 5)], [1, 2]),
    ("convolve", [X, normal(4, 4, 4, 5)], [1, 2]),
    ("convolve", [X[:, :9, :5], normal(4, 4, 4, 5)], [2, 2]),
    ("convolve", [X, normal(3, 3, 4, 40)], [1]),
    ("convolve", [WIDE, normal(3, 3, 96, 96)], [1]),
    ("convolve", [WIDE, normal(4, 4, 96, 192)], [1, 2]),
    ("convolve_transposed", [X, normal(4, 4, 4, 5)], []),
    ("convolve_transposed", [WIDE, normal(4, 4, 96, 48)], []),
    ("pad", [X], []),
    ("depthwise", [X, normal(3, 3, 4)], []),
    ("box_sum", [X], []),
    ("upsample", [X], []),
    ("average_pool", [X], []),
    ("max_pool", [X], []),
    ("upsample_smoothly", [X], []),
    ("overlapping_max_pool", [np.abs(X)], []),
    ("overlapping_max_pool", [np.abs(X).round() + 1], []),  # With ties.
]


def test_every_operation_is_among_the_calls():
    public = {name for name, value in vars(Ops).items() if callable(value) and name[0] != "_"}
    assert {name for name, *_ in CALLS} == public - {"micro_batch_size"}


def test_the_tables_give_each_pixel_the_values_of_its_picture_class_and_entries():
    tables, entries, weights = normal(2, 7, 4), normal(7, 3, 4), normal(*ENTRIES.shape)
    by_picture = np.asarray(Ops().look_up_by_picture(jnp.asarray(tables), LABELS))
    weighed = np.asarray(Ops().weigh_entries(jnp.asarray(entries), LABELS, ENTRIES, weights))
    for pixel, label in np.ndenumerate(LABELS):
        np.testing.assert_array_equal(by_picture[pixel], tables[pixel[0], label])
        expected = weights[:, *pixel] @ entries[label, ENTRIES[:, *pixel]]
        np.testing.assert_allclose(weighed[pixel], expected, atol=1e-5)


def value_and_gradients(ops, name, arrays, others):
    @jax.jit
    def both(*arrays):
        value, pull_back = jax.vjp(lambda *a: getattr(ops, name)(*a, *others), *arrays)
        return value, *(pull_back(normal(*value.shape)) if arrays else ())

    return both(*arrays)


@pytest.mark.parametrize(("name", "arrays", "others"), CALLS, ids=[call[0] for call in CALLS])
def test_every_platforms_form_equals_the_plain_one_in_value_and_gradient(name, arrays, others):
    expected = value_and_gradients(Ops(), name, arrays, others)
    for ops in FAST.values():
        assert_close(value_and_gradients(ops, name, arrays, others), expected, 2e-5)


@pytest.mark.parametrize("few_steps", [False, True])
def test_the_cpus_bfloat16_forms_differ_by_its_rounding_alone(few_steps):
    ops = choose_ops("bfloat16", train=True, few_steps=few_steps, platform="cpu")
    for name, arrays, others in CALLS:
        if name.startswith(("convolve", "matmul")) and (arrays[0] is WIDE) != few_steps:
            found, expected = (value_and_gradients(o, name, arrays, others) for o in (ops, Ops()))
            assert_close(found, expected, 2e-2)
