"""Work that release 0.1.0 left half finished.

That release made all of the fixture. Its runs were finished, to get `pictures/` and
`finished.safetensors`, and then the last models and checkpoints were deleted. A picture shows
a model's classes in stripes.
"""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import filit_jax
from filit_jax.api.settings import training_settings
from filit_jax.config import flatten
from filit_jax.errors import FilitError
from filit_jax.experiment import protocol
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.stages import plan_stages
from filit_jax.experiment.variants import choose_variants
from filit_jax.migration import FORMAT_1_VALUES, as_begun
from tests import tiny

NARROW = ("generator.widths=(4,2)", "discriminator.widths=(2,2)", "discriminator.final_width=2")
CONFIG = tiny.config(
    *NARROW,
    *("baselines.blocks=1", "baselines.hidden=4", "train.steps=4", "learn.steps=4"),
    *("data.root=data", "data.base=base", "tasks.folders=('snow','sea')", "tasks.folder_shots=2"),
    "experiment.variants='filit,piggyback,fclade,spade'",
    "generator.norm_positions=true",  # As the paper's configs now ask.
)


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(
        tiny.ROOT / "tests/fixtures/work-format-1.tar.xz", tmp_path, filter="data"
    )
    monkeypatch.chdir(tmp_path)


def assert_draws(model, name, rows=None):
    labels = np.broadcast_to(np.arange(24) * (rows or len(model.classes)) // 24, (16, 24))
    expected = np.asarray(Image.open(f"pictures/{name}.png"), int)
    assert np.abs(model.generate(labels, 7) - expected).max() <= 2, name


def test_an_experiment_opens_its_models_and_goes_on_as_it_began(caplog):
    stored = tiny.contents(Path("experiment/models"))
    for expected in (1, 0):
        caplog.clear()
        with caplog.at_level(logging.INFO, "filit_jax"):
            assert not protocol.run(CONFIG, Path("experiment")).forgot
        assert caplog.text.count("Resuming from step 2") == expected
        assert "as it was begun, with generator.norm_positions=False" in caplog.text
    assert stored.items() < tiny.contents(Path("experiment/models")).items()

    stages = plan_stages(CONFIG, "data")
    for variant in choose_variants(CONFIG):
        for link, model in Chain(variant, CONFIG, stages, Path("experiment")).models():
            if (variant.name, link.stage) == ("fclade", 2):  # Its new row starts at random.
                assert_draws(model, "fclade-1", rows=5)
            else:
                assert_draws(model, f"{variant.name}-{link.stage}")


def test_a_damaged_baseline_file_is_refused():
    path = Path("experiment/models/piggyback/task01.safetensors")
    path.write_bytes(path.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(FilitError, match=r"task01\.safetensors: damaged or edited"):
        protocol.run(tiny.override(CONFIG, ["experiment.variants='piggyback'"]), Path("experiment"))


def test_its_run_is_not_taken_for_one_from_another_model():
    (begun,) = Path("paper-runs").iterdir()
    with pytest.raises(FilitError, match="begun from scratch"):
        filit_jax.train("data/base", start="finished.safetensors", workdir=begun)


def test_the_same_command_finds_its_default_work_directory_and_keeps_its_architecture():
    (begun,) = Path("paper-runs").iterdir()
    command = "train", "data/base", "--out=paper.safetensors", "--preset=paper", "--steps=4"
    settings = [f"--set={setting}" for setting in (*tiny.SETTINGS, *NARROW)]
    for step in (2, 4):  # The second time, its newest checkpoint is of format 2.
        errors = tiny.filit(*command, *settings, "--set=train.checkpoint_every=2").stderr
        assert f"Resuming from step {step}" in errors
        assert "generator.norm_positions=False" in errors
    assert list(Path("paper-runs").iterdir()) == [begun]
    assert not json.loads((begun / "config.json").read_text())["generator"]["norm_positions"]
    # Not its batch statistics, which that release measured under other noise.
    ours, theirs = (filit_jax.load(f"{name}.safetensors") for name in ("paper", "finished"))
    tiny.assert_close(ours.modulation["stem"], theirs.modulation["stem"], 1e-5)
    tiny.assert_close(ours.d_variables, theirs.d_variables, 1e-4)

    tiny.filit(*command, *settings, "--seed=1", "--steps=0")
    assert filit_jax.load("paper.safetensors").generator.norm_positions


def test_a_run_of_the_earlier_cpu_preset_keeps_its_settings():
    data = filit_jax.read_dataset("data/base")
    earlier = tiny.override(filit_jax.preset("small"), ["edition=1", "train.g_rate=0.008"])
    stored = {k: v for k, v in training_settings(data, earlier).items() if k not in FORMAT_1_VALUES}
    now = as_begun(filit_jax.preset("cpu"), json.loads(json.dumps(stored)))
    assert now.to_dict() == earlier.to_dict()


def test_a_demo_of_the_earlier_preset_keeps_its_settings():
    own = (
        *("generator.widths=(128,64,32,16)", "generator.strides=(8,4,2,1)"),
        *("perceptual.network=pyramid", "perceptual.level_weights=(0.5,0.3,0.2)"),
        *("train.steps=1000", "train.preview_every=0", "learn.steps=150"),
        *("data.base=landscapes", "data.scenes=200", "tasks.folders=('lavender','maples')"),
        *("tasks.folder_shots=5", "tasks.pictures=2", "evaluation.enabled=false", "edition=1"),
    )
    earlier = tiny.override(filit_jax.preset("small"), own)
    stored = {k: v for k, v in flatten(earlier).items() if k not in FORMAT_1_VALUES}
    now = as_begun(filit_jax.preset("demo"), json.loads(json.dumps(stored)))
    assert now.to_dict() == earlier.to_dict()
