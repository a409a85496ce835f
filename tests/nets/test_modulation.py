import jax
import numpy as np
import pytest
from flax.core import meta

from filit_jax.nets.compute import choose_compute
from filit_jax.nets.generator import BasicBlock, GeneratorLayout
from filit_jax.nets.modulation import standardise

ROWS, CHANNELS, FEATURES = 4, 3, 2


def per_pixel_block(x, variables, labels):
    """Fig. S3 in float64, with a filter built for every pixel."""
    params = variables["params"]
    norm, conv = (variables.get("modulation", {}).get(n) or params[n] for n in ("norm", "conv"))
    taps = params["taps"]
    taps = (taps - taps.mean((0, 1))) / taps.std((0, 1), ddof=1)
    h = norm["scale"][labels % len(norm["scale"])] * x + norm["shift"][labels % len(norm["scale"])]
    h = np.pad(np.where(h > 0, h, 0.2 * h), ((0, 0), (1, 1), (1, 1), (0, 0)))
    out = np.zeros(x.shape)
    for b, i, j in np.ndindex(labels.shape):
        y = labels[b, i, j] % len(conv["scale"])
        pixel_filter = conv["scale"][y] * taps + conv["shift"][y]
        out[b, i, j] = (pixel_filter * h[b, i : i + 3, j : j + 3]).sum((0, 1)) + conv["bias"][y]
    return (out + params["bias"]) @ params["pointwise"]["kernel"][0, 0] + params["pointwise"][
        "bias"
    ]


@pytest.mark.parametrize(
    ("platform", "adaptive_norm", "adaptive_conv"),
    [
        ("cpu", True, True),
        ("cuda", True, True),
        ("tpu", True, True),
        ("cpu", False, True),
        ("cpu", True, False),
    ],
)
def test_block_equals_per_pixel_filters_in_value_and_gradient(
    platform, adaptive_norm, adaptive_conv
):
    random = np.random.default_rng(0)
    layout = GeneratorLayout((), (), 1, adaptive_norm, adaptive_conv)
    block = BasicBlock(FEATURES, ROWS, layout, choose_compute("float32", platform=platform))
    x, labels = random.normal(size=(2, 4, 5, CHANNELS)), random.integers(0, ROWS, (2, 4, 5))
    shapes = jax.eval_shape(block.init, jax.random.key(0), x, labels)
    variables = jax.tree.map(lambda s: random.normal(size=s.shape), meta.unbox(shapes))
    probe = random.normal(size=(2, 4, 5, FEATURES))

    value = jax.jit(block.apply)(variables, x, labels)
    np.testing.assert_allclose(value, per_pixel_block(x, variables, labels), atol=1e-4)

    ours = jax.jit(jax.grad(lambda x, v: (block.apply(v, x, labels) * probe).sum(), (0, 1)))(
        x, variables
    )
    for leaf, gradient in zip(jax.tree.leaves((x, variables)), jax.tree.leaves(ours), strict=True):
        expected = np.zeros(leaf.shape)
        for index in np.ndindex(leaf.shape):
            for sign in (1, -1):
                leaf[index] += sign * 1e-6
                expected[index] += (
                    sign * (per_pixel_block(x, variables, labels) * probe).sum() / 2e-6
                )
                leaf[index] -= sign * 1e-6
        np.testing.assert_allclose(gradient, expected, atol=1e-3, rtol=1e-4)


def test_a_constant_filter_has_a_finite_value_and_gradient():
    taps = np.ones((3, 3, 2), np.float32)
    np.testing.assert_array_equal(standardise(taps), 0)
    gradient = jax.grad(lambda t: (standardise(t) * np.arange(18).reshape(3, 3, 2)).sum())(taps)
    assert np.isfinite(gradient).all()
