import dataclasses
import functools
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
import torch

from filit_jax.config import preset
from filit_jax.methods.filit import learning, losses
from filit_jax.methods.filit.method import Filit
from filit_jax.model.class_info import ClassInfo
from filit_jax.nets import choose_ops
from filit_jax.training import devices
from filit_jax.training.step import gradients, parallel_step
from tests import oracle, tiny
from tools import torch_baseline, workloads

PAPER = (
    *("train.critic_weight=0", "train.lighting=false", "learn.critic_weight=0"),
    *("learn.labelled_only=false", "learn.anchor_weight=0", "learn.surround=false"),
)


@functools.cache
def program(config, count):
    step = functools.partial(gradients, config)
    return jax.pmap(
        step, devices.AXIS, in_axes=(None, None, 0), out_axes=None, devices=jax.devices()[:count]
    )


def run(config, state, constants, batch, count=1):
    if count > jax.device_count():
        pytest.skip("needs two devices")
    split = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch)
    g, d, state, terms = jax.device_get(program(config, count)(state, constants, split))
    return g, d, state.batch_stats, terms


@pytest.fixture(scope="module")
def batch():
    """The two halves show different classes, so statistics for one device would not do."""
    batch = workloads.make_batch(16, 4, 2)
    batch["labels"][0, :9], batch["labels"][1, 12:] = 2, 0
    batch["photos"] += np.random.default_rng(0).integers(0, 9, batch["photos"].shape, np.uint8)
    return batch


def every_loss(*settings):
    weights = (
        "train.labelmix_weight=10",
        "learn.labelmix_weight=10",
        "train.perceptual_weight=10",
        "learn.perceptual_weight=10",
    )
    return tiny.config("runtime.precision=float32", *tiny.CRITIC, *weights, *settings)


def start_pretraining(base, *settings):
    return workloads.step_arguments(base, every_loss(*settings), {})


def start_learning(base, *settings):
    grown = learning.add_classes(base, [ClassInfo("new", added=True)], np.array([3]), seed=0)
    return workloads.step_arguments(grown, every_loss(*settings), {}, first_new=4)


def in_mode(config, **changes):
    return dataclasses.replace(config, mode=dataclasses.replace(config.mode, **changes))


def with_new_class(batch):
    return batch | {"labels": np.where(batch["labels"] == 3, 4, batch["labels"])}


@pytest.mark.parametrize("start", [start_pretraining, start_learning])
def test_one_and_two_devices_agree(start, base, batch):
    batch = with_new_class(batch) if start is start_learning else batch
    for one, two in zip(run(*start(base), batch), run(*start(base), batch, 2), strict=True):
        tiny.assert_close(two, one, zero=1e-5)


@pytest.fixture(scope="module")
def positional():
    """A base with positions in every norm, and with no weight at a first value of 0 or 1."""
    model = workloads.random_model(tiny.config("generator.norm_positions=true"), 4)
    random = np.random.default_rng(0)
    variables = jax.tree.map(
        lambda x: x + 0.1 * random.standard_normal(x.shape, np.float32), model.variables
    )
    return dataclasses.replace(model, **variables)


def labelmix_mask(labels):
    return oracle.tensor(losses.labelmix_mask(oracle.first_keys()[1], labels.numpy(), 5))


def assert_same_losses(terms, g_loss, d_loss):
    g_total = terms["g_adversarial"] + 10 * terms["g_perceptual"] + 10 * terms.get("g_spill", 0)
    d_total = terms["d_real"] + terms["d_fake"] + 10 * terms["d_labelmix"]
    assert (g_total, d_total) == pytest.approx((g_loss.item(), d_loss.item()), rel=1e-4)


@pytest.mark.parametrize(("form", "name"), [("figure", "positional"), ("factored", "base")])
def test_pretrainings_losses_and_gradients_equal_pytorchs(form, name, batch, request):
    model = request.getfixturevalue(name)
    g, d, _, terms = run(*start_pretraining(model, *PAPER), batch)

    trainer = torch_baseline.Trainer(form, model, {}, learning=False)
    real, (labels, *inputs) = oracle.first_step(model, batch)
    fake = trainer.generate(labels, *inputs)
    g_loss = trainer.g_loss(real, fake, labels)
    d_loss = trainer.d_loss(real, fake.detach(), labels, labelmix_mask(labels))
    assert_same_losses(terms, g_loss, d_loss)
    oracle.assert_same_gradient(g, g_loss, {part: trainer.g[part] for part in g})
    oracle.assert_same_gradient(d, d_loss, trainer.d)


def pytorch_task(model):
    """Appends a copy of the last class, without padding and without the package's own code."""
    d = model.d_variables["params"]
    modulation, head = jax.tree.map(
        lambda table: np.concatenate([table, table[-1:]]), (model.modulation, d["head"])
    )
    grown = dataclasses.replace(
        model,
        class_info=(*model.class_info, ClassInfo("new")),
        modulation=modulation,
        d_variables=model.d_variables | {"params": d | {"head": head}},
    )
    return torch_baseline.Trainer("figure", grown, {}, learning=True)


def test_a_tasks_losses_gradients_and_updates_equal_pytorchs(positional, batch):
    batch = with_new_class(batch)
    rates = ("learn.g_rate=1e-4", "learn.d_rate=4e-4", "learn.beta2=0.999")
    config, state, constants = start_learning(positional, *PAPER, *rates)
    g, d, _, terms = run(config, state, constants, batch)
    (placed,) = devices.prefetch([batch])
    after, _ = parallel_step(config)(*devices.replicate((state, constants)), placed)

    def without_padding(g, d):
        head = jax.tree.map(lambda table: table[:6], d["head"])
        return jax.tree.map(lambda table: table[:5], g["modulation"]), d | {"head": head}

    trainer = pytorch_task(positional)
    trained = trainer.g["modulation"], {part: trainer.d[part] for part in ("encoder", "head")}
    real, (labels, *inputs) = oracle.first_step(positional, batch)

    def their_losses():
        fake = trainer.generate(labels, *inputs)
        mask = labelmix_mask(labels)
        return trainer.g_loss(real, fake, labels), trainer.d_loss(real, fake.detach(), labels, mask)

    assert_same_losses(terms, *their_losses())
    for ours, loss, weights in zip(without_padding(g, d), their_losses(), trained, strict=True):
        oracle.assert_same_gradient(ours, loss, weights)

    g_loss, d_loss = their_losses()
    g_loss.backward(inputs=trainer.g_leaves)
    d_loss.backward()
    for table in jax.tree.leaves((trainer.g["modulation"], trainer.d["head"])):
        table.grad[:-1] = 0
    trainer.g_optimiser.step()
    trainer.d_optimiser.step()
    ours = [torch_baseline.to_torch(tree) for tree in without_padding(after.g, after.d)]
    # A step is 1e-4 or more, so this tolerance tells one from none.
    torch.testing.assert_close(ours, list(trained), rtol=0, atol=5e-6)


def test_a_task_with_the_mask_and_the_anchor_equals_pytorchs(positional, batch):
    batch = with_new_class(batch)
    config, state, constants = start_learning(positional, "learn.critic_weight=0")
    # Away from its donor, so that the anchor has something to hold.
    moved = jax.tree.map(lambda t: np.concatenate([t[:4], t[4:] * np.float32(1.2)]), state.g)
    g, _, _, terms = run(config, dataclasses.replace(state, g=moved), constants, batch)

    trainer = pytorch_task(positional)
    real, (labels, *inputs) = oracle.first_step(positional, batch)
    with torch.no_grad():
        before = trainer.generate(labels, *inputs)
        for table in trainer.g_leaves:
            table[4] *= 1.2
    images = trainer.generate(labels, *inputs)
    new = (labels == 4)[:, None]
    fake = torch.where(new, images, real)

    def over_new_pixels(values):
        return values[new[:, 0]].mean()

    def logits(images):
        return torch_baseline.discriminate(trainer.d, trainer.vectors, images)

    def towards(channel, images):
        return over_new_pixels(-logits(images).log_softmax(1)[:, channel])

    features = [torch_baseline.perceive("pyramid", {}, x, 2) for x in (real, fake)]
    perceptual = sum((a - b).abs().mean() / 2 for a, b in zip(*features, strict=True))
    spill = (~new * (images - before).abs()).mean()
    g_loss = towards(5, fake) + 10 * (perceptual + spill) / new.float().mean()
    mask = labelmix_mask(labels * new[:, 0])
    gap = logits(torch.where(mask, real, fake)) - torch.where(mask, logits(real), logits(fake))
    d_loss = towards(5, real) + towards(0, fake) + 10 * over_new_pixels(gap.square().mean(1))
    assert terms["g_spill"] > 0
    assert_same_losses(terms, g_loss, d_loss)
    # Only the new row trains. For the others, JAX and PyTorch differ on the gradient of |x| at 0.
    theirs = torch.autograd.grad(g_loss, jax.tree.leaves(trainer.g["modulation"]))
    ours = [table[4] for table in jax.tree.leaves(g["modulation"])]
    tiny.assert_close(ours, [table[4].numpy() for table in theirs], 1e-3)


def test_the_optimiser_is_adam_without_momentum(base):
    config, _, constants = start_pretraining(base)
    ours = config.optimisers(constants)[0]
    theirs = optax.adam(2e-3, 0.0, 0.99)
    our_state = ours.init(np.zeros(3, np.float32))
    their_state = theirs.init(np.zeros(3, np.float32))
    for gradient in np.random.default_rng(0).standard_normal((4, 3), np.float32):
        got, our_state = ours.update(gradient, our_state)
        expected, their_state = theirs.update(gradient, their_state)
        np.testing.assert_allclose(got, expected, rtol=1e-5)


@pytest.mark.parametrize("job", ["pretrain", "learn"])
def test_the_papers_step_runs_none_of_our_additions(job, batch):
    settings = [s for s in tiny.SETTINGS if not s.startswith("perceptual.network")]
    config, *trees = workloads.starting_point(job, tiny.override(preset("paper"), settings), 4)
    assert type(config.method) is Filit
    files = set()
    sys.setprofile(lambda frame, event, argument: files.add(frame.f_code.co_filename))
    try:
        trace = jax.make_jaxpr(functools.partial(gradients, config), axis_env=[(devices.AXIS, 1)])
        trace(*trees, batch)
    finally:
        sys.setprofile(None)
    assert losses.__file__ in files
    assert not [file for file in files if "extras" in Path(file).parts]


def test_the_accelerators_forms_with_rematerialisation_give_the_same(base, batch):
    config, *rest = start_pretraining(base)
    other = in_mode(config, ops=choose_ops("float32", train=True, remat=True, platform="tpu"))
    for got, expected in zip(run(other, *rest, batch), run(config, *rest, batch), strict=True):
        tiny.assert_close(got, expected, zero=1e-5)


def test_bfloat16_keeps_float32_results_close_to_the_exact_ones(base, batch):
    config, *rest = start_pretraining(base)
    half = in_mode(config, ops=choose_ops(train=True, platform="cuda"))
    assert half.mode.ops.dtype == "bfloat16"
    for got, expected in zip(run(half, *rest, batch), run(config, *rest, batch), strict=True):
        assert {leaf.dtype for leaf in jax.tree.leaves(got)} == {np.dtype("float32")}
        a, b = (np.concatenate([np.ravel(x) for x in jax.tree.leaves(t)]) for t in (got, expected))
        assert 0 < np.linalg.norm(a - b) < 0.15 * np.linalg.norm(b)


def test_two_capacities_give_equal_losses(base, batch, monkeypatch):
    batch = with_new_class(batch)
    padded = start_learning(base)
    monkeypatch.setattr("filit_jax.training.method.ROW_MULTIPLE", 1)
    exact = start_learning(base)
    assert (padded[0].mode.num_classes, exact[0].mode.num_classes) == (36, 5)
    (g, *_, terms), (exact_g, *_, exact_terms) = run(*padded, batch), run(*exact, batch)
    tiny.assert_close(terms, exact_terms, 1e-5)
    tiny.assert_close(jax.tree.map(lambda table: table[:5], g), exact_g)


def test_learning_computes_no_gradient_for_frozen_parts(base, batch):
    g, d, statistics, _ = run(*start_learning(base), batch)
    assert (set(g), set(d)) == ({"modulation"}, {"encoder", "head", "critic"})
    tiny.assert_same_bits(statistics, base.batch_stats)


def test_the_papers_task_loss_is_its_pretraining_loss(base, batch):
    config, *rest = start_pretraining(base, *PAPER)
    expected = run(in_mode(config, train=False), *rest, batch)
    found = run(*workloads.step_arguments(base, every_loss(*PAPER), {}, first_new=4), batch)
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
    config, state, constants = workloads.starting_point(job, preset("paper"), 131)
    config = in_mode(config, ops=choose_ops(train=True, remat=job == "learn", platform=platform))
    (batch,) = devices.prefetch([workloads.make_batch(256, 131, jax.device_count())])
    shapes = jax.eval_shape(lambda *trees: trees, state, constants, batch)
    exported = jax.export.export(jax.jit(parallel_step(config)), platforms=[platform])(*shapes)
    text = exported.mlir_module()
    assert "all_reduce" in text
    assert "xbf16>" in text
    assert not any(value.dtype == "bfloat16" for value in exported.out_avals)
