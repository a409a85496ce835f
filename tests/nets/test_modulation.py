import jax
import numpy as np
import pytest
from flax.core import meta

from filit_jax.nets import BasicBlock, Mode, Ops, choose_ops, class_table, modulation
from filit_jax.nets.modulation import standardise

ROWS, CHANNELS, FEATURES = 4, 3, 2
CPU = choose_ops("float32", train=True, platform="cpu")


def per_pixel_block(x, variables, labels, positions):
    """Fig. S3 in float64, with a filter built for every pixel, and with CLADE's positions."""
    params = variables["params"]
    norm, conv = (variables.get("modulation", {}).get(n) or params[n] for n in ("norm", "conv"))
    kernel = params["taps"]
    kernel = (kernel - kernel.mean((0, 1))) / kernel.std((0, 1), ddof=1)

    def term(name):
        rows = norm[name][labels % len(norm[name])]
        if f"{name}_position_bias" not in params.get("norm", {}):
            return rows
        weights, bias = (params["norm"][f"{name}_position_{part}"] for part in ("weights", "bias"))
        return rows * (1 + positions @ weights[:, None] + bias)

    h = term("scale") * x + term("shift")
    h = np.pad(np.where(h > 0, h, 0.2 * h), ((0, 0), (1, 1), (1, 1), (0, 0)))
    out = np.zeros(x.shape)
    for b, i, j in np.ndindex(labels.shape):
        y = labels[b, i, j] % len(conv["scale"])
        pixel_filter = conv["scale"][y] * kernel + conv["shift"][y]
        out[b, i, j] = (pixel_filter * h[b, i : i + 3, j : j + 3]).sum((0, 1)) + conv["bias"][y]
    return (out + params["bias"]) @ params["pointwise"]["kernel"][0, 0] + params["pointwise"][
        "bias"
    ]


RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 4, 5, CHANNELS))
CONDITIONS = RANDOM.integers(0, ROWS, (2, 4, 5)), RANDOM.uniform(-1, 1, (2, 4, 5, 2))
PROBE = RANDOM.normal(size=(2, 4, 5, FEATURES))


def random_variables(block):
    shapes = jax.eval_shape(block.init, jax.random.key(0), X, *CONDITIONS)
    random = np.random.default_rng(1)
    return jax.tree.map(lambda s: random.normal(size=s.shape), meta.unbox(shapes))


def assert_equal_in_value_and_gradient(block, reference):
    """The gradient of the float64 `reference` is taken by finite differences."""
    x = X.copy()
    variables = random_variables(block)
    value = jax.jit(lambda x, v: block.apply(v, x, *CONDITIONS))(x, variables)
    np.testing.assert_allclose(value, reference(x, variables, *CONDITIONS), atol=1e-4)

    gradient = jax.grad(lambda x, v: (block.apply(v, x, *CONDITIONS) * PROBE).sum(), (0, 1))
    ours = jax.jit(gradient)(x, variables)
    for leaf, found in zip(jax.tree.leaves((x, variables)), jax.tree.leaves(ours), strict=True):
        expected = np.zeros(leaf.shape)
        for index in np.ndindex(leaf.shape):
            for step in (1e-6, -1e-6):
                leaf[index] += step
                expected[index] += (reference(x, variables, *CONDITIONS) * PROBE).sum() / (2 * step)
                leaf[index] -= step
        np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("ops", "options"),
    [
        (Ops(), {}),
        (Ops(), {"norm_positions": True}),
        (choose_ops("float32", train=True, platform="tpu"), {"norm_positions": True}),
        (CPU, {"norm_positions": True}),
        (CPU, {}),
        (CPU, {"adaptive_norm": False, "norm_positions": True}),
        (CPU, {"adaptive_conv": False}),
    ],
)
def test_a_block_equals_per_pixel_filters_in_value_and_gradient(ops, options):
    block = BasicBlock(FEATURES, Mode(ROWS, ops), **options)
    assert_equal_in_value_and_gradient(block, per_pixel_block)


def test_an_edited_equation_gets_the_gradient_of_the_edit(monkeypatch):
    monkeypatch.setattr(modulation, "guided_sampling", lambda table, y, ops: table[y] ** 3)

    def reference(x, variables, *conditions):
        params = variables["params"]
        tables = dict(variables["modulation"])
        tables["conv"] = tables["conv"] | {"bias": tables["conv"]["bias"] + params["bias"]}
        cubed = jax.tree.map(lambda table: table**3, tables)
        edited = {"params": params | {"bias": 0}, "modulation": cubed}
        return per_pixel_block(x, edited, *conditions)

    assert_equal_in_value_and_gradient(BasicBlock(FEATURES, Mode(ROWS, CPU)), reference)


def test_a_subclass_with_another_modulation_gets_its_own_gradient():
    class Gated(BasicBlock):
        def modulate(self, x, labels, positions):
            gates = class_table(self, "gates", jax.nn.initializers.ones, (ROWS, CHANNELS))
            return super().modulate(x * jax.numpy.tanh(gates[labels]), labels, positions)

    def reference(x, variables, labels, positions):
        gated = x * np.tanh(variables["modulation"]["gates"][labels])
        return per_pixel_block(gated, variables, labels, positions)

    assert_equal_in_value_and_gradient(Gated(FEATURES, Mode(ROWS, CPU)), reference)


def test_a_constant_filter_has_a_finite_value_and_gradient():
    kernel = np.ones((3, 3, 2), np.float32)
    np.testing.assert_array_equal(standardise(kernel), 0)
    gradient = jax.grad(lambda t: (standardise(t) * np.arange(18).reshape(3, 3, 2)).sum())(kernel)
    assert np.isfinite(gradient).all()
