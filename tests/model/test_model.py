import dataclasses

import jax
import numpy as np
import pytest

from filit_jax.config import preset
from filit_jax.errors import FilitError
from filit_jax.nets import Mode, choose_ops
from tests import oracle, tiny
from tools import torch_baseline, workloads

MAPS = np.stack([pair.labels() for pair in tiny.blocks(count=3).pairs])
KEY = jax.random.key(0)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("shape", [(37, 53), (1, 1), (1, 900)])
def test_a_picture_has_its_maps_size(shape, native, base):
    picture = base.generate(np.random.default_rng(0).integers(0, 4, shape), native=native)
    assert (picture.shape, picture.dtype) == ((*shape, 3), np.uint8)


def test_a_map_is_drawn_the_same_alone_and_in_a_batch(base):
    np.testing.assert_array_equal(base.generate(MAPS, 4)[2], base.generate(MAPS[2], 4))


def test_each_map_of_a_batch_can_have_its_own_seed(base):
    pictures = base.generate([MAPS[0]] * 3, seed=[5, 6, 5])
    np.testing.assert_array_equal(pictures, [base.generate(MAPS[0], seed) for seed in (5, 6, 5)])
    assert not np.array_equal(pictures[0], pictures[1])


def test_the_seed_and_the_name_choose_the_noise(base):
    pictures = [base.generate(MAPS[0], **noise) for noise in ({}, {}, {"seed": 1}, {"name": "a"})]
    assert len({picture.tobytes() for picture in pictures}) == 3


def test_rows_can_be_reordered_and_many_can_be_shown():
    model = workloads.random_model(tiny.config(), 50)
    labels = np.arange(16 * 24).reshape(16, 24) % 49 + 1
    order = np.array([0, *np.random.default_rng(0).permutation(49) + 1])
    moved = dataclasses.replace(
        model, modulation=jax.tree.map(lambda t: t[order], model.modulation)
    )
    np.testing.assert_array_equal(moved.generate(np.argsort(order)[labels]), model.generate(labels))


def test_bfloat16_draws_nearly_the_same_picture(base):
    exact, half = (base.generate(MAPS[0], precision=p).astype(int) for p in ("float32", "bfloat16"))
    assert 0 < np.abs(exact - half).mean() < 3


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (MAPS[0] + 1, "holds 4, but the model's rows are 0 to 3"),
        (MAPS[0] - 1, "holds -1"),
        (MAPS[0] / 2, "not float"),
        (np.zeros((0, 4), int), r"\(0, 4\)"),
        (np.zeros((2049, 2048), np.uint8), "limit of 1 to 4,194,304 pixels"),
    ],
)
def test_a_bad_map_is_refused(labels, message, base):
    with pytest.raises(FilitError, match=message):
        base.generate(labels, native=True)


def test_the_papers_generator_equals_the_pytorch_baseline():
    model = workloads.random_model(preset("paper"), 20)
    random = np.random.default_rng(0)

    def perturbed(path, x):
        """Many first values are 0 or 1, or too small to matter, and would hide a mistake."""
        deviation = 0.2 if "_position_" in path[-1].key else 0.01
        return x + deviation * random.standard_normal(x.shape, np.float32)

    variables = jax.tree.map_with_path(perturbed, model.variables)
    inputs = model.inputs(workloads.scene(64, 20)[1], jax.random.key(0))
    module = model.module.in_mode(Mode(20, choose_ops("float32", train=False)))
    ours = jax.jit(module.apply)(variables, *inputs)
    assert np.abs(ours).mean() < 0.9
    weights = torch_baseline.to_torch(variables)
    for form in ("figure", "factored"):
        theirs = torch_baseline.generate(form, model.generator, weights, *oracle.inputs(*inputs))
        np.testing.assert_allclose(ours, theirs.permute(0, 2, 3, 1), atol=1e-4)


def test_the_module_draws_what_generate_does(base):
    variables = jax.tree.map_with_path(
        lambda path, x: x * 0 if "noise" in str(path) else x, base.variables
    )
    silent = dataclasses.replace(base, **variables)
    images = jax.jit(silent.module.apply)(silent.variables, *silent.inputs(MAPS, KEY))
    assert np.abs((images + 1) * 127.5 - silent.generate(MAPS, precision="float32")).max() < 0.51


def test_the_module_can_be_mapped_over_noise_and_differentiated_in_either_mode(base):
    labels, positions, first = base.inputs(MAPS[0], KEY)
    second = base.inputs(MAPS[0], jax.random.key(1))[2]

    @jax.jit
    def between(t):
        noise = jax.tree.map(lambda a, b: (1 - t) * a + t * b, first, second)
        return base.module.apply(base.variables, labels, positions, noise)

    frames = jax.jit(jax.vmap(between))(np.float32([0, 0.499, 0.501]))
    tiny.assert_close(frames[0], between(np.float32(0)))
    expected = (frames[2] - frames[1]).sum() / 0.002
    for differentiate in (jax.grad, jax.jacfwd):
        found = jax.jit(differentiate(lambda t: between(t).sum()))(0.5)
        assert float(found) == pytest.approx(float(expected), rel=0.05)


def test_only_the_rows_that_a_map_shows_have_a_gradient(base):
    inputs = base.inputs(np.where(MAPS[0] == 3, 1, MAPS[0]), KEY)
    gradient = jax.jit(jax.grad(lambda v: base.module.apply(v, *inputs).sum()))(base.variables)
    for table in jax.tree.leaves(gradient["modulation"]):
        assert table.reshape(4, -1).any(1).tolist() == [True, True, True, False]


def test_the_discriminator_equals_pytorchs(base):
    images = np.random.default_rng(0).uniform(-1, 1, (2, 16, 16, 3)).astype(np.float32)
    weights = torch_baseline.to_torch(base.d_variables)
    theirs = torch_baseline.discriminate(
        weights["params"], weights["vectors"], oracle.tensor(images)
    )
    tiny.assert_close(jax.jit(base.discriminate)(images), theirs.permute(0, 2, 3, 1).numpy())
