import dataclasses
import functools

import jax
import numpy as np
import pytest
import torch

from filit_jax.config import preset
from filit_jax.model.class_info import ClassInfo
from filit_jax.nets.compute import choose_compute
from filit_jax.nets.generator import draw_noise
from filit_jax.training import devices, learning, losses, pretraining
from filit_jax.training.gradients import gradients
from filit_jax.training.step import parallel_step
from tests import tiny
from tools import torch_baseline, workloads


@functools.cache
def program(recipe, count):
    step = functools.partial(gradients, recipe)
    return jax.pmap(
        step, devices.AXIS, in_axes=(None, None, 0), out_axes=None, devices=jax.devices()[:count]
    )


def run(recipe, state, constants, batch, count=1):
    if count > jax.device_count():
        pytest.skip("needs two devices")
    split = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch)
    g, d, state, terms = jax.device_get(program(recipe, count)(state, constants, split))
    return g, d, state.batch_stats, terms


@pytest.fixture(scope="module")
def batch():
    """The two halves show different classes, so statistics for one device would not do."""
    batch = workloads.make_batch(16, 4, 2)
    batch["labels"][0, :9], batch["labels"][1, 12:] = 2, 0
    batch["photos"] += np.random.default_rng(0).integers(0, 9, batch["photos"].shape, np.uint8)
    return batch


def every_loss(*settings):
    weights = ("train.labelmix_weight=10", "learn.labelmix_weight=10", "train.perceptual_weight=10")
    return tiny.config("runtime.precision=float32", *tiny.CRITIC, *weights, *settings)


def start_pretraining(base, *settings):
    return pretraining.starting_point(base, every_loss(*settings), {})


def start_learning(base):
    grown = learning.grow(base, [ClassInfo("new", added=True, donor="brick")], 0)
    return learning.starting_point(grown, 4, every_loss(), {})


def with_new_class(batch):
    return batch | {"labels": np.where(batch["labels"] == 3, 4, batch["labels"])}


@pytest.mark.parametrize("start", [start_pretraining, start_learning])
def test_one_and_two_devices_agree(start, base, batch):
    batch = with_new_class(batch) if start is start_learning else batch
    for one, two in zip(run(*start(base), batch), run(*start(base), batch, 2), strict=True):
        tiny.assert_close(two, one, zero=1e-5)


@pytest.mark.parametrize("form", ["figure", "factored"])
def test_losses_and_gradients_equal_the_pytorch_baselines(form, base, batch):
    g, d, _, terms = run(*start_pretraining(base, "train.critic_weight=0"), batch)

    noise_key, coin_key = jax.random.split(jax.random.fold_in(jax.random.key(0), 0))
    keys = jax.vmap(jax.random.fold_in, (None, 0))(noise_key, np.arange(2))
    noise = draw_noise(keys, base.generator_layout, 16, 16)

    def tensor(array):
        return torch.tensor(np.array(array)).permute(0, 3, 1, 2)

    trainer = torch_baseline.Trainer(form, base, {}, learning=False)
    real, labels = tensor(batch["photos"]) / 127.5 - 1, torch.tensor(batch["labels"]).long()
    their_noise = torch.tensor(np.array(noise.vector)), [tensor(m) for m in noise.maps]
    fake = trainer.draw(labels, tensor(batch["positions"]), their_noise)
    g_loss = trainer.g_loss(real, fake, labels)
    d_loss = trainer.d_loss(
        real, fake.detach(), labels, tensor(losses.labelmix_mask(coin_key, batch["labels"], 4))
    )
    assert terms["g_adversarial"] + 10 * terms["g_perceptual"] == pytest.approx(
        g_loss.item(), rel=1e-4
    )
    assert terms["d_real"] + terms["d_fake"] + 10 * terms["d_labelmix"] == pytest.approx(
        d_loss.item(), rel=1e-4
    )
    for ours, loss, weights in ((g, g_loss, {n: trainer.g[n] for n in g}), (d, d_loss, trainer.d)):
        theirs = torch.autograd.grad(loss, jax.tree.leaves(weights))
        ours = jax.tree.leaves(torch_baseline.to_torch(ours))
        tiny.assert_close([x.numpy() for x in ours], [x.numpy() for x in theirs], 1e-3, 1e-5)


def test_the_accelerators_forms_with_rematerialisation_give_the_same(base, batch):
    recipe, *rest = start_pretraining(base)
    other = dataclasses.replace(recipe, compute=choose_compute("float32", True, "tpu"))
    for got, expected in zip(run(other, *rest, batch), run(recipe, *rest, batch), strict=True):
        tiny.assert_close(got, expected, zero=1e-5)


def test_bfloat16_keeps_float32_results_close_to_the_exact_ones(base, batch):
    recipe, *rest = start_pretraining(base)
    half = dataclasses.replace(recipe, compute=choose_compute(platform="cuda"))
    assert half.compute.dtype == "bfloat16"
    for got, expected in zip(run(half, *rest, batch), run(recipe, *rest, batch), strict=True):
        assert {leaf.dtype for leaf in jax.tree.leaves(got)} == {np.dtype("float32")}
        a, b = (np.concatenate([np.ravel(x) for x in jax.tree.leaves(t)]) for t in (got, expected))
        assert 0 < np.linalg.norm(a - b) < 0.15 * np.linalg.norm(b)


def test_two_capacities_give_equal_losses(base, batch, monkeypatch):
    batch = with_new_class(batch)
    padded = start_learning(base)
    monkeypatch.setattr(learning, "_CAPACITY_STEP", 1)
    exact = start_learning(base)
    assert (padded[0].rows, exact[0].rows) == (36, 5)
    (g, *_, terms), (exact_g, *_, exact_terms) = run(*padded, batch), run(*exact, batch)
    tiny.assert_close(terms, exact_terms, 1e-5)
    tiny.assert_close(jax.tree.map(lambda table: table[:5], g), exact_g)


def test_learning_computes_no_gradient_for_frozen_parts(base, batch):
    g, d, statistics, _ = run(*start_learning(base), batch)
    assert (set(g), set(d)) == ({"modulation"}, {"encoder", "head", "critic"})
    tiny.assert_same_bits(statistics, base.batch_stats)


def test_the_papers_task_loss_is_its_pretraining_loss(base, batch):
    paper = preset("paper").learn
    settings = [f"learn.{key}={paper[key]}" for key in ("labelled_only", "anchor_weight")]
    config = every_loss(*settings, "train.critic_weight=0", "learn.critic_weight=0")
    config.learn.perceptual_weight = config.train.perceptual_weight
    recipe, *rest = pretraining.starting_point(base, config, {})
    expected = run(dataclasses.replace(recipe, live_statistics=False), *rest, batch)
    found = run(*learning.starting_point(base, 4, config, {}), batch)
    assert not batch["labels"].all()
    tiny.assert_close(found[3], expected[3], 1e-5)
    tiny.assert_close(found[0]["modulation"], expected[0]["modulation"])


def test_in_learning_unlabelled_pixels_count_in_no_loss(base, batch):
    *_, terms = run(*start_learning(base), batch | {"labels": batch["labels"] * 0})
    assert all(value == 0 for value in terms.values())


@pytest.mark.parametrize("start", [start_pretraining, start_learning])
@pytest.mark.parametrize("labelled", [False, True])
def test_flat_photos_and_maps_and_filters_give_no_nan(start, labelled, base, batch):
    label = labelled * (4 if start is start_learning else 2)
    flat = {name: np.full_like(array, label) for name, array in batch.items()}
    constant = jax.tree.map_with_path(
        lambda p, x: x * 0 + 1 if p[-1].key == "taps" else x, base.params
    )
    results = run(*start(dataclasses.replace(base, params=constant)), flat)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("job", ["pretrain", "learn"])
def test_the_papers_steps_lower_for_accelerators(job, platform):
    recipe, state, constants = workloads.starting_point(job, preset("paper"), 131)
    recipe = dataclasses.replace(
        recipe, compute=choose_compute(remat=job == "learn", platform=platform)
    )
    (batch,) = devices.prefetch([workloads.make_batch(256, 131, jax.device_count())])
    shapes = jax.eval_shape(lambda *trees: trees, state, constants, batch)
    exported = jax.export.export(jax.jit(parallel_step(recipe)), platforms=[platform])(*shapes)
    text = exported.mlir_module()
    assert "all_reduce" in text
    assert "xbf16>" in text
    assert not any(value.dtype == "bfloat16" for value in exported.out_avals)
