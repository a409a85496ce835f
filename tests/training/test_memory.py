"""Micro-batches, and choosing them."""

import dataclasses
import functools
import re

import jax
import numpy as np
import pytest

import filit_jax
from filit_jax.api import settings
from filit_jax.data.pipeline import Crops
from filit_jax.data.scale import Scale
from filit_jax.data.views import view_of
from filit_jax.experiment.methods import plan_of
from filit_jax.model.class_info import ClassInfo
from filit_jax.nets import choose_ops
from filit_jax.training import devices, memory
from filit_jax.training.pretraining import initial_model
from filit_jax.training.step import gradients, parallel_step
from filit_jax.training.trainer import Plan, Trainer
from tests import tiny

LABELMIX = ("train.labelmix_weight=10", "learn.labelmix_weight=10")
BASELINE = tiny.config("baselines.blocks=1", "baselines.hidden=4")
BASELINES = ("spade", "clade", "oasis", "cc_fpse", "lifelong", "piggyback")
CONFIGS = {
    "paper": tiny.config(*LABELMIX, "train.lighting=false"),
    "ours": tiny.config(*LABELMIX, *tiny.CRITIC),
    "styled": tiny.styled_config(),
}


def step_of(name, task=False, **plan_changes):
    """Returns the step's arguments, with 4 pictures for each device."""
    data = tiny.blocks(
        "snow" if task else "brick", names=("unlabelled", "sky", "grass", "brick")[: 3 + task]
    )
    if name in BASELINES:
        plan = plan_of(name, BASELINE)
        model = initial_model(plan.method, data, Scale(16, "shorter"), 0)
    else:
        config = CONFIGS[name]
        model = filit_jax.train(tiny.blocks(), config, steps=0)
        method = settings.pretraining_of(settings.networks_of(config), config.train)
        if task:
            method = settings.task_of(model, config.learn, donor="brick")
        plan = Plan(method, settings.schedule_of(config, "train"), settings.runtime_of(config), {})
    views = [view_of(pair.photo(), pair.labels(), model.scale) for pair in data.pairs]
    if task:
        model = plan.method.add_classes(model, [ClassInfo("snow", added=True)], views, {}, 0)
    trainer = Trainer(dataclasses.replace(plan, **plan_changes), model, first_new=4 * task)
    crops = Crops(views, 16, 0, focus=(4,) * task)
    if name == "styled":
        crops = plan.method.adapt_crops(crops, model)
    with crops.batches(4 * jax.device_count(), range(1)) as batches:
        (batch,) = devices.prefetch(batches)
    # Away from the first values, some of which are zeros that would hide a wrong gradient.
    random = np.random.default_rng(0)
    state = trainer.initial_state()
    g = jax.tree.map(lambda x: x + 0.05 * random.standard_normal(x.shape, np.float32), state.g)
    return trainer.config, dataclasses.replace(state, g=g), trainer.constants, batch


def run(config, *arguments, **ops_changes):
    config = config.with_ops(dataclasses.replace(config.mode.ops, **ops_changes))
    step = jax.pmap(functools.partial(gradients, config), devices.AXIS, in_axes=(None, None, 0))
    g, d, state, terms = jax.device_get(step(*arguments))
    return g, d, (state.batch_stats, terms)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        if jax.tree.leaves((ours, theirs)):  # A styled task has no discriminator.
            tiny.assert_close(ours, theirs, 2e-4, zero=1e-5)


@pytest.mark.parametrize("name", ["ours", "styled"])
def test_micro_batches_give_the_whole_batchs_gradients(name):
    """In a task, whose masks and feature statistics are those of the whole batch."""
    step = step_of(name, task=True)
    assert_same(run(*step, micro_batch=3), run(*step))


def test_so_does_the_papers_smallest_form_with_a_loss_that_compares_pictures():
    def variety(images, inputs):
        return -images.var(0).mean()

    step = step_of("paper", extra_losses={"variety": variety})
    found = run(*step, micro_batch=1, remat=True)
    assert found[2][1]["variety"].max() < 0
    assert_same(found, run(*step))


def lowered_for_a_gpu(config, *arguments):
    shapes = jax.eval_shape(lambda *trees: trees, *arguments)
    with jax.default_matmul_precision(None):
        step = jax.jit(parallel_step(config))
        return jax.export.export(step, platforms=["cuda"])(*shapes).mlir_module()


@pytest.mark.parametrize("name", [*CONFIGS, *BASELINES])
def test_on_an_accelerator_float32_is_float32_and_no_cpu_form_is_left(name):
    config, *arguments = step_of(name)
    ops = choose_ops("float32", train=True, platform="gpu")
    text = lowered_for_a_gpu(config.with_ops(dataclasses.replace(ops, micro_batch=2)), *arguments)
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert products
    assert [line for line in products if "HIGHEST" not in line] == []
    assert "optimization_barrier" not in text
    # What is left scatters into a table or a noise vector, and never once for each pixel.
    for types in re.findall(r'"stablehlo.scatter".*?\}\) : \((.*?)\) ->', text, re.S):
        indices = re.findall(r"\d+(?=x)", types.split(", ")[1])
        assert np.prod(list(map(int, indices))) < 16 * 16, types


def test_the_step_is_the_fastest_that_fits(monkeypatch):
    config, state, constants, batch = step_of("paper")
    arguments = (*devices.replicate((state, constants)), batch)
    whole, quarters, smallest = memory.candidates(config, 4)
    needs = [memory.compiled_bytes(form, *arguments) for form in (whole, quarters)]
    assert needs[1] < needs[0]
    for limit, expected in ((1.1 * needs[0], whole), (needs[0], quarters), (1, smallest)):
        monkeypatch.setattr(devices, "memory", lambda limit=limit: limit)
        assert memory.fit(config, *arguments) == expected
    assert memory.fit(quarters, *arguments) == quarters


def test_a_small_batch_is_not_compiled_for_its_size(monkeypatch):
    config, *arguments = step_of("styled")
    monkeypatch.setattr(memory, "compiled_bytes", None)
    assert memory.fit(config, *arguments) is config
