import dataclasses

import jax
import numpy as np
import pytest

import filit_jax
from filit_jax.data.scale import Scale
from filit_jax.errors import FilitError
from filit_jax.experiment.methods import baseline_of, plan_of
from filit_jax.nets import choose_ops
from filit_jax.training import devices
from filit_jax.training.pretraining import initial_model, pretrain
from filit_jax.training.step import gradients
from filit_jax.training.task import learn_task
from filit_jax.training.trainer import Trainer
from tests import tiny
from tools import workloads

OLD, SHOTS = tiny.blocks(count=3, seed=9), tiny.blocks("snow")
SECTIONS = ("spade", "clade", "oasis", "cc_fpse", "lifelong", "piggyback")
CONFIG = tiny.config(
    "baselines.blocks=1",
    "baselines.hidden=4",
    "learn.steps=40",
    "learn.g_rate=0.03",
    *(f"baselines.{name}.g_rate=0.01" for name in SECTIONS),
)


def error(model, data, only=None):
    """The mean error in grey levels, over all pixels or over those of one class."""
    gaps = [
        np.abs(model.generate(p.labels()) - p.photo().astype(float))[
            p.labels() == only if only else ...
        ]
        for p in data.in_rows_of(model.classes).pairs
    ]
    return np.concatenate(gaps).mean()


def pictures(model, data):
    return [model.generate(pair.labels()) for pair in data.in_rows_of(model.classes).pairs]


def untrained(plan):
    return initial_model(plan.method, OLD, Scale(**CONFIG.scale), seed=0)


def learn(name, model, shots, *settings):
    return learn_task(plan_of(name, tiny.override(CONFIG, settings), model), model, shots)


def trained(name, tmp_path):
    """Trains a base, checks that it learned the colours, and passes it through its file."""
    config = tiny.override(CONFIG, [f"train.steps={200 if name == 'oasis' else 80}"])
    plan = plan_of(name, config)
    model = pretrain(plan, untrained(plan), tiny.blocks())
    assert error(model, OLD) < 30  # The photos' mean colour would be off by 50.
    filit_jax.save(model, tmp_path / "model")
    loaded = filit_jax.load(tmp_path / "model", type(model.generator), type(model.discriminator))
    np.testing.assert_array_equal(pictures(loaded, OLD), pictures(model, OLD))
    return loaded


@pytest.mark.parametrize("name", ["spade", "cc_fpse", "oasis"])
def test_a_short_run_learns_each_classs_colour(name, tmp_path):
    model, labels = trained(name, tmp_path), OLD.pairs[0].labels()
    assert (model.generate(labels, 1) != model.generate(labels)).any() == (name == "oasis")
    with pytest.raises(FilitError, match="Open it in Python, with that class"):
        filit_jax.load(tmp_path / "model", type(baseline_of("clade", CONFIG).generator))


@pytest.mark.parametrize("name", ["clade", "piggyback"])
def test_tasks_are_learned_and_earlier_pictures_never_change(name, tmp_path):
    base = trained(name, tmp_path)
    untaught = learn(name, base, SHOTS, "learn.steps=0")
    first = learn(name, base, SHOTS)
    assert error(first, SHOTS, 4) < 0.6 * error(untaught, SHOTS, 4)
    # These shots show the first task's class too.
    second = learn(name, first, tiny.blocks("rust", names=("unlabelled", "snow", "grass")))
    for earlier, data in ((base, OLD), (first, SHOTS)):
        np.testing.assert_array_equal(pictures(second, data), pictures(earlier, data))
    planned = baseline_of(name, CONFIG).parameter_counts(16, [4, 5, 6])
    assert [model.parameters for model in (base, first, second)] == planned


def test_lifelong_learns_a_task_and_forgets_less_with_distillation(tmp_path):
    base = trained("lifelong", tmp_path)
    shots = tiny.blocks("snow", names=("unlabelled", "x", "y"))
    held = learn("lifelong", base, shots)
    free = learn("lifelong", base, shots, "baselines.distillation=0")
    untaught = learn("lifelong", base, shots, "learn.steps=0")
    assert error(held, shots) < error(untaught, shots)
    drift = [
        np.abs(np.subtract(pictures(m, OLD), pictures(base, OLD), dtype=int)).mean()
        for m in (held, free)
    ]
    assert 0 < drift[0] < 0.8 * drift[1]


@pytest.mark.parametrize("name", SECTIONS)
def test_every_step_traces_in_bfloat16_with_rematerialisation(name):
    plan = plan_of(name, CONFIG)
    trainer = Trainer(plan, untrained(plan), first_new=0)
    ops = choose_ops(train=True, remat=True, platform="tpu")
    mode = dataclasses.replace(trainer.config.mode, ops=ops)
    config = dataclasses.replace(trainer.config, mode=mode)

    def gradients_and_losses(*arguments):
        g, d, _, terms = gradients(config, *arguments)
        return g, d, terms

    arguments = trainer.initial_state(), trainer.constants, workloads.make_batch(16, 4, 1)
    program = jax.make_jaxpr(gradients_and_losses, axis_env=[(devices.AXIS, 1)])(*arguments)
    assert "bf16[" in str(program)
    assert {value.dtype.name for value in program.out_avals} == {"float32"}
