import functools

import jax
import numpy as np
import pytest
from flax import linen as nn
from flax.traverse_util import flatten_dict

from filit_jax.config import override, preset
from filit_jax.nets import Ops, initial, normalise_spectrally
from filit_jax.nets.perceptual import pyramid
from tests import tiny
from tools import workloads


@pytest.mark.parametrize(
    ("name", "parameters", "per_class", "table_s6"),
    [
        ("paper", 18_989_167, 58_176, [18.99, 19.05, 20.15, 0.06]),
        ("mini", 6_700_143, 29_088, [6.70, 6.73, 7.28, 0.03]),
    ],
)
def test_sizes_round_to_table_s6(name, parameters, per_class, table_s6):
    model = workloads.random_model(preset(name), 131)
    assert (model.parameters, model.parameters_per_class) == (parameters, per_class)
    sizes = [parameters + tasks * per_class for tasks in (0, 1, 20)]
    assert [round(size / 1e6, 2) for size in (*sizes, per_class)] == table_s6
    assert all(len(table) == 131 for table in jax.tree.leaves(model.modulation))

    norms = {path[:-1] for path in flatten_dict(model.modulation) if "norm" in path[-2]}
    with_positions = {path[:-1] for path in flatten_dict(model.params) if "_position_" in path[-1]}
    assert with_positions == norms
    assert len(norms) == 2 * 7 + 4


def test_the_discriminator_has_the_size_of_oasis():
    model = workloads.random_model(preset("paper"), 151)
    assert sum(leaf.size for leaf in jax.tree.leaves(model.d_variables["params"])) == 22_258_904


@pytest.mark.parametrize(
    ("switch", "shared"), [("adaptive_conv", 3 * 28), ("adaptive_norm", 2 * 36)]
)
def test_an_ablation_turns_tables_into_shared_rows(switch, shared):
    # The tiny generator's basic blocks have 8 + 8 + 8 + 4 inputs, and its one shortcut norm 8.
    whole = workloads.random_model(tiny.config(), 5)
    ablated = workloads.random_model(override(tiny.config(), [f"generator.{switch}=false"]), 5)
    assert whole.parameters_per_class - ablated.parameters_per_class == shared
    assert whole.parameters - ablated.parameters == 4 * shared


def test_spectral_norm_converges_on_the_largest_singular_value():
    kernel = np.random.default_rng(0).standard_normal((3, 3, 2, 5), np.float32)
    params, vectors = {"conv": {"kernel": kernel}}, {"conv": {"kernel": np.ones(5, np.float32)}}
    for _ in range(100):
        normalised, vectors = normalise_spectrally(params, vectors)
    expected = kernel / np.linalg.norm(kernel.reshape(-1, 5), 2)
    np.testing.assert_allclose(normalised["conv"]["kernel"], expected, rtol=1e-4)


def test_the_pyramid_gives_colour_and_contrast():
    stripes = np.tile(np.array([0.0, 1.0], np.float32)[:, None, None], (1, 2, 4, 3))
    fine, coarse = pyramid(stripes, 2, Ops())
    np.testing.assert_allclose(fine[0, 0, 0], [0.5] * 3 + [2] * 3 + [0] * 3)
    np.testing.assert_allclose(coarse[0, 0, 0], [0.5] * 3 + [0] * 6)


def test_a_stock_layer_gets_its_own_initialisers_weights():
    class Extended(nn.Module):
        stock: bool

        @nn.compact
        def __call__(self, x):
            self.param("ours", initial.normal(2.0, 5.0), (3,))
            self.param("zero", nn.initializers.zeros, (2,))
            return nn.LayerNorm()(nn.Dense(200)(x)) if self.stock else x

    def weights(stock, seed):
        init = functools.partial(Extended(stock).init, x=np.ones((1, 100), np.float32))
        return initial.init_variables(init, np.random.default_rng(seed))["params"]

    found = weights(True, 0)
    assert found["Dense_0"]["kernel"].std() == pytest.approx(100**-0.5, rel=0.03)
    assert (found["LayerNorm_0"]["scale"] == 1).all() and not found["zero"].any()
    tiny.assert_same_bits(weights(True, 0), found)
    assert not np.array_equal(weights(True, 1)["Dense_0"]["kernel"], found["Dense_0"]["kernel"])
    expected = 5 + 2 * np.random.default_rng(0).standard_normal(3, np.float32)
    for ours in (found["ours"], weights(False, 0)["ours"]):
        np.testing.assert_array_equal(ours, expected)
