import importlib
import json
import logging
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

import filit_jax
from filit_jax.config import override, validate
from filit_jax.data.paper_tasks import ADE20K_TASKS
from filit_jax.errors import FilitError
from filit_jax.experiment import protocol
from filit_jax.experiment.stages import plan_stages
from filit_jax.experiment.variants import choose_variants
from tests import tiny
from tests.readers.made_up import write_ade20k


def config_of(name, *settings):
    return override(importlib.import_module(f"configs.{name}").get_config(), settings)


def main(name, workdir, *flags):
    settings = [f"--config.{setting}" for setting in tiny.SETTINGS]
    command = [sys.executable, "-m", "filit_jax.main", f"--config={name}", f"--workdir={workdir}"]
    return subprocess.Popen(
        [*command, *settings, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | ({"JAX_NUM_CPU_DEVICES": "1"} if "--num-processes=2" in flags else {}),
    )


def finish(process, status=0):
    output, errors = process.communicate(timeout=240)
    assert process.returncode == status, errors
    assert "Traceback" not in errors
    return output + errors


@pytest.mark.parametrize(
    "path", sorted((tiny.ROOT / "configs").glob("[!_]*.py")), ids=lambda p: p.stem
)
def test_every_config_is_valid_and_locked(path):
    config = importlib.import_module(f"configs.{path.stem}").get_config()
    validate(config)
    assert choose_variants(config)[0].name == "filit"
    assert config.is_locked


def test_ade20k_runs_its_twenty_tasks_and_cross_domain_goes_on_from_them(tmp_path, caplog):
    root, work = tmp_path / "data", tmp_path / "work"
    write_ade20k(root / "ADEChallengeData2016", ADE20K_TASKS, per_task=3, base=4)
    settings = [*tiny.SETTINGS, f"data.root={root}", f"data.tfds_dir={tmp_path / 'tfds'}"]
    settings += ["train.steps=2", "learn.steps=1", "tasks.shots=2", "experiment.variants='filit'"]
    results = protocol.run(config_of("ade20k", *settings), work)
    assert "Forgetting: 0 of 21 earlier pictures changed" in results.summary()
    model = filit_jax.load(work / "models/task20.safetensors")
    assert (model.base_rows, tuple(model.classes[131:])) == (131, ADE20K_TASKS)
    stages = json.loads((work / "split.json").read_text())["stages"]
    assert [len(stage["train"]) for stage in stages] == [4] + [2] * 20

    for folder in ("DeepFashion", "CelebAMask-HQ"):
        tiny.write(tiny.blocks("hair", count=12), root / folder)
    caplog.clear()
    with caplog.at_level(logging.INFO, "filit_jax"):
        protocol.run(config_of("cross_domain", *settings), work)
    assert [m.split(",")[0] for m in caplog.messages if m.startswith("filit:")] == [
        "filit: task 21",
        "filit: task 22",
    ]
    added = filit_jax.load(work / "models/task22.safetensors").classes[151:]
    assert added == [f"{p}/{n}" for p in ("fashion", "face") for n in ("sky", "grass", "hair")]


@pytest.fixture
def folders(tmp_path):
    tiny.write(tiny.blocks(), tmp_path / "data/streets")
    tiny.write(tiny.blocks("snow"), tmp_path / "data/facades")
    return tmp_path / "data"


def test_a_run_goes_on_from_its_models_and_refuses_other_settings(folders, tmp_path):
    config = config_of("streets", *tiny.SETTINGS, "train.steps=2", f"data.root={folders}")
    first = protocol.run(config, tmp_path / "work")
    assert (first.recall.compared_pictures, first.forgot) == (4, False)
    task = tmp_path / "work/models/task01.safetensors"
    stored = task.read_bytes()
    task.unlink()
    shutil.rmtree(tmp_path / "work/base")
    assert protocol.run(config, tmp_path / "work") == first
    assert task.read_bytes() == stored
    assert not (tmp_path / "work/base").exists()
    with pytest.raises(FilitError, match=r"learn\.steps was 6 and is now 7"):
        protocol.run(override(config, ["learn.steps=7"]), tmp_path / "work")


def test_a_run_of_release_0_1_goes_on_with_the_task_loss_that_it_began_with(folders, tmp_path):
    tiny.write(tiny.blocks("sea"), folders / "shore")
    settings = [*tiny.SETTINGS, "train.steps=2", f"data.root={folders}", "learn.anchor_weight=0"]
    config = config_of("streets", *settings, "tasks.folders=('facades','shore')")
    protocol.run(config, tmp_path / "work")
    notes, task = tmp_path / "work/settings.json", tmp_path / "work/models/task02.safetensors"
    recorded, masked = json.loads(notes.read_text()), task.read_bytes()
    del recorded["learn.labelled_only"], recorded["baselines.oracle_epochs"]
    notes.write_text(json.dumps(recorded))
    for _ in range(2):
        task.unlink()
        protocol.run(override(config, ["learn.labelled_only=false"]), tmp_path / "work")
        assert task.read_bytes() == masked


def test_the_papers_configs_train_as_its_supplement_says():
    config = config_of("coco_stuff")
    epochs = {each.name: each.config(config).train.epochs for each in choose_variants(config)}
    longer = {name for name, count in epochs.items() if count == 100}
    assert longer == {"spade", "cc-fpse", "clade", "oasis"}
    assert set(epochs.values()) == {50, 100}
    for name in ("ade20k", "coco_stuff", "cross_domain", "fashion"):
        assert not config_of(name).learn.labelled_only
    assert config_of("cross_domain").tasks.folder_test == 100


def test_the_recall_notices_forgetting(folders, tmp_path, monkeypatch):
    def careless(_, model, *arguments):
        grown = filit_jax.learn(model, *arguments, steps=0)
        grown.modulation["stem"]["labels"][1] += np.float32(1)
        return grown

    monkeypatch.setattr("filit_jax.experiment.chain.learn_task", careless)
    config = config_of("streets", *tiny.SETTINGS, "train.steps=2", f"data.root={folders}")
    recall = protocol.run(config, tmp_path / "work").recall
    assert (recall.changed_pictures, recall.older_weights_identical) == (4, False)


def test_two_processes_go_on_from_a_base_that_only_the_writer_has(folders, tmp_path):
    config = config_of("streets", *tiny.SETTINGS, "train.steps=2", f"data.root={folders}")
    protocol.run(config, tmp_path / "0")
    (tmp_path / "0/models/task01.safetensors").unlink()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num-processes=2"]
    flags += [f"--config.data.root={folders}", "--config.train.steps=2"]
    processes = [main("streets", tmp_path / str(n), *flags, f"--process-id={n}") for n in range(2)]
    try:
        output = "".join(map(finish, processes))
    finally:
        for process in processes:
            process.kill()
    assert [output.count(text) for text in ("Forgetting: 0 of 4", "task 1", "training")] == [
        1,
        1,
        0,
    ]
    assert not (tmp_path / "1").exists()


def test_a_dry_run_prints_the_stages_and_their_sizes_and_writes_nothing(base, folders, tmp_path):
    flags = f"--config.data.root={folders}", "--config.experiment.variants=filit,sft,oracle"
    output = finish(main(tiny.ROOT / "configs/streets.py", tmp_path / "work", "--dry-run", *flags))
    before, after = (f"{base.parameters + n * base.parameters_per_class:,}" for n in (0, 1))
    assert [" ".join(line.split()) for line in output.splitlines()[2:7]] == [
        f"filit 0 base 6 2,000 {before} 0 to do",
        f"filit 1 facades 6 6 {after} 0 to do",
        f"sft 0 base 6 2,000 {before} 0 shared",
        f"sft 1 facades 6 6 {after} 0 to do",
        f"oracle all, jointly 12 2,000 {after} 0 to do",
    ]
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("variants='filit,spades'", "no variant 'spades'. Choose from filit, "),
        ("variants='21-shot'", "more than tasks.shots"),
        ("repeated='oracle'", "no tasks to repeat"),
    ],
)
def test_a_wrong_variant_is_refused_before_any_work(setting, message, tmp_path):
    with pytest.raises(FilitError, match=message):
        protocol.run(config_of("fashion", f"experiment.{setting}"), tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--config.data.root"),
        (["--config=absent.py"], "absent.py: there is no such config file"),
        (["--config", "gs://bucket/a.py"], "is a URL"),
        (["--workdir=s3://bucket/run"], "is a URL"),
        (["--config.trian.steps=1"], "trian"),
        (["--config.train.flip", "false"], "'false'"),
    ],
)
def test_a_mistake_in_the_flags_is_explained(flags, message, tmp_path):
    assert message in finish(main("streets", tmp_path, *flags), status=1)


def test_the_fashion_protocol_on_the_real_photos(real_data):
    stages = plan_stages(config_of("fashion"), str(real_data))
    sizes = [(len(stage.train), len(stage.test)) for stage in stages]
    assert sizes == [(477, 100), (20, 16), (20, 20), (20, 26), (20, 47), (20, 118)]
