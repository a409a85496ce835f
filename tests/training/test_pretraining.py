import itertools
import json
import logging
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import filit_jax
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.views import open_views
from filit_jax.errors import FilitError
from filit_jax.training import devices, loop
from filit_jax.training.step import loss_metrics, parallel_step
from filit_jax.training.workdir import fingerprint
from tests import tiny
from tools import workloads


def test_half_a_resume_and_half_equal_the_whole(base, tmp_path, caplog):
    filit_jax.train(tiny.blocks(), tiny.config(), steps=6, workdir=tmp_path)
    with caplog.at_level(logging.INFO, "filit_jax"):
        resumed = filit_jax.train(tiny.blocks(), tiny.config(), steps=12, workdir=tmp_path)
    assert "Resuming from step 6" in caplog.text
    tiny.assert_same_bits(resumed.tensors(), base.tensors())
    finished = filit_jax.train(tiny.blocks(), tiny.config(), steps=12, workdir=tmp_path)
    tiny.assert_same_bits(finished.tensors(), base.tensors())


def test_training_learns_each_classs_colour(trained):
    pair = tiny.blocks(seed=5).pairs[0]
    error = np.abs(trained.generate(pair.labels()).astype(int) - pair.photo())
    assert error.mean() < 20  # The photos' mean colour would be off by 50.


@pytest.mark.parametrize(
    ("data", "setting", "steps", "message"),
    [
        (tiny.blocks(), "train.g_rate=0.5", 4, r"train\.g_rate was 0\.002 and is now 0\.5"),
        (tiny.blocks(seed=1), "seed=0", 4, "the data's fingerprint was"),
        (tiny.blocks(), "seed=0", 1, "already at step 2"),
    ],
)
def test_a_changed_job_is_refused(data, setting, steps, message, tmp_path):
    filit_jax.train(tiny.blocks(), tiny.config(), steps=2, workdir=tmp_path)
    with pytest.raises(FilitError, match=message):
        filit_jax.train(data, tiny.config(setting), steps=steps, workdir=tmp_path)


def test_the_fingerprint_follows_the_photos_and_not_their_folder(tmp_path):
    here, there = (tiny.write(tiny.blocks(), tmp_path / name) for name in ("here", "there"))
    before = fingerprint(filit_jax.read_dataset(here))
    assert fingerprint(filit_jax.read_dataset(there)) == before
    shutil.copy(here / "images/00001.png", here / "images/00002.png")
    assert fingerprint(filit_jax.read_dataset(here)) != before


def test_checkpoint_format_1_still_resumes(tmp_path):
    shutil.copytree(tiny.ROOT / "tests/fixtures/checkpoint-format-1", tmp_path / "checkpoints")
    resumed = filit_jax.train(tiny.blocks(), tiny.config(*tiny.CRITIC), steps=301, workdir=tmp_path)
    # The model fixture's base is that checkpoint's, one step earlier.
    stored = filit_jax.load(tiny.ROOT / "tests/fixtures/model-format-1.safetensors")
    tiny.assert_close(resumed.params, stored.params, 5e-2)
    # For the large leaves, a bound against the largest of all weights is the tighter one.
    tiny.assert_close(ravel_pytree(resumed.params)[0], ravel_pytree(stored.params)[0], 1e-2)


def test_the_work_directory_holds_logs_previews_and_a_trace(tmp_path, caplog):
    config = tiny.config(
        "train.preview_every=5", "train.checkpoint_every=3", "runtime.profile=true"
    )
    config.train.batch_size = 1
    with caplog.at_level(logging.INFO, "filit_jax"):
        filit_jax.train(tiny.blocks(), config, steps=10, workdir=tmp_path)
    assert ("rounded up to 2" in caplog.text) == (jax.device_count() == 2)
    assert sorted(p.name for p in (tmp_path / "previews").iterdir()) == [
        "0000005.png",
        "0000010.png",
    ]
    assert sorted(p.name for p in (tmp_path / "checkpoints").iterdir()) == ["10", "9"]
    assert json.loads((tmp_path / "config.json").read_text())["train"]["steps"] == 10
    assert "tables/stem/labels" in (tmp_path / "parameters.txt").read_text()
    assert b"loss/d_real" in next(tmp_path.glob("tensorboard/events.*")).read_bytes()
    assert list(tmp_path.glob("tensorboard/**/*.xplane.pb"))


def test_rounding_the_batch_up_for_the_devices_does_not_shorten_a_run(base, tmp_path):
    settings = ("steps=none", "epochs=1", "batch_size=1")
    config = tiny.config(*(f"{section}.{s}" for section in ("train", "learn") for s in settings))
    filit_jax.train(tiny.blocks(count=6), config, workdir=tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["6"]
    steps = []
    filit_jax.learn(base, tiny.blocks("snow", 6), config, watch=lambda now: steps.append(now.step))
    assert steps[-1] == 6


def test_the_moving_average_follows_its_formula(base):
    step_config, state, constants = workloads.step_arguments(base, tiny.config(), {})
    state, constants = devices.replicate((state, constants))
    expected = base.modulation["stem"]["labels"]
    with (
        open_views(tiny.blocks(), base.scale) as views,
        Crops(views, 16, 0, flip_table(tiny.blocks())).batches(2, range(4)) as batches,
    ):
        for done, batch in enumerate(devices.prefetch(batches)):
            state, _ = parallel_step(step_config)(state, constants, batch)
            decay = done / (done + 10)
            expected = decay * expected + (1 - decay) * np.array(
                state.g["modulation"]["stem"]["labels"]
            )
    np.testing.assert_allclose(state.g_ema["modulation"]["stem"]["labels"], expected, atol=1e-6)


def count_with(step, steps, log_every, **options):
    """Runs the loop with a toy step, from the state 0."""
    batches = itertools.repeat(np.zeros(jax.local_device_count()), steps)
    return loop.run(
        step, np.float32(0), batches, range(steps), section="train", log_every=log_every, **options
    )


def losses(value):
    return loss_metrics({"d_real": value})


def test_the_loop_logs_means_since_the_last_log():
    logged = []

    def log(step, means):
        logged.append((step, means["d_real"]))

    assert count_with(lambda state, _: (state + 1, losses(state)), 6, 4, log=log) == 6
    assert logged == [(4, 1.5), (6, 4.5)]


def test_a_weight_that_is_not_finite_is_never_saved():
    saved = []
    save = loop.Callback(2, lambda step, *_: saved.append(step))
    with pytest.raises(FilitError, match="A weight is not finite at step 4"):
        count_with(
            lambda state, _: (jnp.where(state == 3, jnp.nan, state + 1), losses(state)),
            9,
            50,
            callbacks=[save],
        )
    assert saved == [2]


def test_running_out_of_memory_names_the_setting():
    with pytest.raises(FilitError, match=r"Out of memory\. Lower train\.batch_size"):
        count_with(lambda state, _: (jnp.ones((2**25, 2**25)).block_until_ready(), None), 1, 1)
