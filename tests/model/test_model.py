import dataclasses

import jax
import numpy as np
import pytest
import torch

from filit_jax.config import preset
from filit_jax.data.positions import positional_map
from filit_jax.errors import FilitError
from filit_jax.nets import generator
from filit_jax.nets.compute import choose_compute
from filit_jax.nets.generator import Generator, draw_noise
from tests import tiny
from tools import torch_baseline, workloads

MAPS = np.stack([pair.labels() for pair in tiny.blocks(count=3).pairs])


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("shape", [(37, 53), (1, 1), (1, 900)])
def test_a_picture_has_its_maps_size(shape, native, base):
    picture = base.generate(np.random.default_rng(0).integers(0, 4, shape), native=native)
    assert (picture.shape, picture.dtype) == ((*shape, 3), np.uint8)


def test_a_map_is_drawn_the_same_alone_and_in_a_batch(base):
    np.testing.assert_array_equal(base.generate(MAPS, 4)[2], base.generate(MAPS[2], 4))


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
        (np.zeros((2049, 2048), np.uint8), "over the limit of 4,194,304 pixels"),
    ],
)
def test_a_bad_map_is_refused(labels, message, base):
    with pytest.raises(FilitError, match=message):
        base.generate(labels, native=True)


@pytest.mark.parametrize("form", ["figure", "factored"])
def test_the_papers_generator_equals_the_pytorch_baseline(form):
    model, random = workloads.random_model(preset("paper"), 20), np.random.default_rng(0)
    variables = {name: model.tensors()[name] for name in ("params", "modulation", "batch_stats")}
    # Away from their first values, many of which are 0 or 1 and would hide a mistake.
    variables = jax.tree.map(
        lambda x: x + 0.01 * random.standard_normal(x.shape, np.float32), variables
    )
    layout, labels = model.generator_layout, workloads.scene(64, 20)[1][None]
    positions, noise = (
        positional_map(labels[0])[None],
        draw_noise(jax.random.key(0)[None], layout, 64, 64),
    )
    ours = jax.jit(Generator(layout, 20, choose_compute("float32")).apply)(
        variables, labels, positions, noise
    )

    def tensor(array):
        return torch.tensor(np.array(array)).permute(0, 3, 1, 2)

    noise = torch.tensor(np.array(noise.vector)), [tensor(m) for m in noise.maps]
    arguments = (
        torch_baseline.to_torch(variables),
        torch.tensor(labels).long(),
        tensor(positions),
        noise,
    )
    theirs = torch_baseline.generate(form, layout, *arguments)
    assert np.abs(ours).mean() < 0.9
    np.testing.assert_allclose(ours, theirs.permute(0, 2, 3, 1), atol=1e-4)


@pytest.mark.parametrize("busy", [False, True])
def test_shared_shortcuts_draw_the_same_as_plain_ones(busy, base, monkeypatch):
    """A map of noise has more classes in its cells than there is room for."""
    monkeypatch.setattr(generator, "FEWEST_PRODUCTS", 0)
    random = np.random.default_rng(0)
    labels = random.integers(0, 4, MAPS.shape) if busy else MAPS
    variables = {name: base.tensors()[name] for name in ("params", "modulation", "batch_stats")}
    variables = jax.tree.map(
        lambda x: x + random.uniform(0, 0.1, x.shape).astype(x.dtype), variables
    )
    noise = draw_noise(jax.random.split(jax.random.key(0), 3), base.generator_layout, 16, 24)
    arguments = variables, labels, np.zeros((3, 16, 24, 2)), noise
    shared, plain = (
        jax.jit(
            Generator(
                base.generator_layout, 4, choose_compute("float32", platform="cpu", drawing=drawing)
            ).apply
        )
        for drawing in (True, False)
    )
    assert "stablehlo.case" in shared.lower(*arguments).as_text()
    np.testing.assert_allclose(shared(*arguments), plain(*arguments), atol=1e-4)
