import dataclasses

import jax
import numpy as np
import pytest

from filit_jax.methods.baselines import model as files
from filit_jax.methods.baselines import step, training
from filit_jax.methods.baselines.layers import Mode
from filit_jax.methods.baselines.systems import make_system
from filit_jax.errors import FilitError
from filit_jax.nets.compute import choose_compute
from tests import tiny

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


def trained(name, tmp_path):
    """Trains a base, checks that it learned the colours, and passes it through its file."""
    system = make_system(name, CONFIG)
    config = tiny.override(CONFIG, [f"train.steps={200 if name == 'oasis' else 80}"])
    model = training.train(system, tiny.blocks(), config, None)
    assert error(model, OLD) < 30  # The photos' mean colour would be off by 50.
    files.save(model, tmp_path / "model")
    loaded = files.load(tmp_path / "model", system, model.scale)
    np.testing.assert_array_equal(pictures(loaded, OLD), pictures(model, OLD))
    return loaded


@pytest.mark.parametrize("name", ["spade", "cc_fpse", "oasis"])
def test_a_short_run_learns_each_classs_colour(name, tmp_path):
    model, labels = trained(name, tmp_path), OLD.pairs[0].labels()
    assert (model.generate(labels, 1) != model.generate(labels)).any() == (name == "oasis")
    with pytest.raises(FilitError, match="do not agree"):
        files.load(tmp_path / "model", make_system("clade", CONFIG), model.scale)


@pytest.mark.parametrize("name", ["clade", "piggyback"])
def test_tasks_are_learned_and_earlier_pictures_never_change(name, tmp_path):
    base = trained(name, tmp_path)
    untaught = training.learn(base, SHOTS, tiny.override(CONFIG, ["learn.steps=0"]))
    first = training.learn(base, SHOTS, CONFIG)
    assert error(first, SHOTS, 4) < 0.6 * error(untaught, SHOTS, 4)
    # These shots show the first task's class too.
    second = training.learn(
        first, tiny.blocks("rust", names=("unlabelled", "snow", "grass")), CONFIG
    )
    for earlier, data in ((base, OLD), (first, SHOTS)):
        np.testing.assert_array_equal(pictures(second, data), pictures(earlier, data))
    assert [m.parameters for m in (base, first, second)] == training.sizes(
        base.system, 16, [4, 5, 6]
    )


def test_lifelong_learns_a_task_and_forgets_less_with_distillation(tmp_path):
    base = trained("lifelong", tmp_path)
    careless = dataclasses.replace(base, system=dataclasses.replace(base.system, distillation=0.0))
    shots = tiny.blocks("snow", names=("unlabelled", "x", "y"))
    held, free = (training.learn(model, shots, CONFIG) for model in (base, careless))
    untaught = dataclasses.replace(base, classes=held.classes)
    assert error(held, shots) < error(untaught, shots)
    drift = [
        np.abs(np.subtract(pictures(m, OLD), pictures(base, OLD), dtype=int)).mean()
        for m in (held, free)
    ]
    assert 0 < drift[0] < 0.8 * drift[1]


@pytest.mark.parametrize("name", SECTIONS)
def test_every_step_traces_in_bfloat16_with_rematerialisation(name):
    system = make_system(name, CONFIG)
    contest, _ = training._prepare(system, CONFIG, 4, {})
    contest = dataclasses.replace(
        contest, mode=Mode(contest.mode.rows, choose_compute(remat=True, platform="tpu"), True)
    )
    g, d = training.initial_weights(system, 4, 16, 0)
    batch = {
        "photos": np.zeros((1, 16, 16, 3), np.uint8),
        "labels": np.zeros((1, 16, 16), np.int32),
        "positions": np.zeros((1, 16, 16, 2), np.float32),
    }

    def losses(g):
        turn = contest.turn(batch, jax.random.key(0), {})
        terms, fakes, _ = system.g_terms(turn, g, d)
        return terms | system.d_terms(turn, d, fakes)

    program = jax.make_jaxpr(losses, axis_env=[(step.AXIS, 1)])(g)
    assert "bf16[" in str(program)
    assert {value.dtype.name for value in program.out_avals} == {"float32"}
