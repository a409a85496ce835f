"""The rule for outputs, as the commands and `save` apply it."""

import json
import os
import shutil
import stat
import types
from pathlib import Path

import numpy as np
import pytest

import filit_jax
from filit_jax.errors import FilitError
from filit_jax.locks import lock_folder
from filit_jax.sheets import save_png
from tests import tiny
from tests.test_manual import write_labelme

TINY = " ".join(f"--set={setting}" for setting in tiny.SETTINGS)
DEMO = f"demo {TINY} --set=data.scenes=2 --set=train.steps=0 --set=learn.steps=0"
# Each lacks only its --out.
WRITERS = {
    "train": f"train data --steps=0 {TINY}",
    "learn": "learn model data --steps=0",
    "pack": "pack model --class=moss",
    "add": "add model pack",
    "forget": "forget model --class=moss",
    "blend": "blend model sky moss --name=haze",
    "export": "export model",
    "check": "check data --model=model",
}


@pytest.fixture(scope="module")
def mossy(base):
    return filit_jax.learn(base, tiny.blocks("moss"), steps=0)


@pytest.fixture
def home(base, mossy, tmp_path, monkeypatch):
    """The current folder and the home, with "data", a "model" that has moss and a "pack"."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    tiny.write(tiny.blocks("snow", 2), tmp_path / "data")
    filit_jax.save(mossy, "model")
    filit_jax.save_pack(filit_jax.pack(filit_jax.blend(base, "sky", "grass", "fog"), "fog"), "pack")
    return tmp_path


def filit(line):
    return tiny.filit(*line.split())


def refused(line):
    """Returns the message of a command that must fail and change no file."""
    before = tiny.contents(Path.cwd())
    errors = tiny.filit(*line.split(), status=1).stderr
    assert tiny.contents(Path.cwd()) == before
    assert len(errors.splitlines()) <= 2
    return errors


@pytest.mark.parametrize("command", WRITERS)
def test_an_input_is_never_replaced_under_any_of_its_names(command, home):
    given = home / ("data/images/00000.png" if command in ("train", "check") else "model")
    (home / "soft.png").symlink_to(given)
    (home / "hard.png").hardlink_to(given)
    (home / "up").symlink_to(home)
    relative = given.relative_to(home)
    for out in ("soft.png", "hard.png", f"~/{relative}", f"up/data/../{relative}"):
        errors = refused(f"{WRITERS[command]} --out={out} --force")
        assert "being read" in errors or "part of the data" in errors


@pytest.mark.parametrize("command", WRITERS)
def test_another_kind_needs_force_and_a_commands_own_output_does_not(command, home):
    out, line = home / "out.png", f"{WRITERS[command]} --out=~/out.png"
    save_png(out, np.zeros((4, 4, 3), np.uint8))
    out.chmod(0o640)
    assert "--force" in refused(line)
    filit(f"{line} --force")
    filit(line)
    assert out.stat().st_size > 500
    assert stat.S_IMODE(out.stat().st_mode) == 0o640
    out.chmod(0o444)
    assert "read-only" in refused(f"{line} --force")
    assert not (home / "~").exists()


@pytest.mark.parametrize(
    ("out", "message"),
    [("s3://bucket/a.png", "s3://bucket/a.png: is a URL"), ("new/" + "x" * 300, "too long")],
    ids=["URL", "long"],
)
def test_a_path_that_cannot_be_local_is_refused_by_every_command(out, message, home, base):
    others = ["generate model data", "evaluate model data", "demo"]
    lines = [f"{line} --out={out}" for line in (*WRITERS.values(), *others)]
    lines += [f"train data --out=m --workdir={out}", f"paint model --keep={out}", f"info {out}"]
    lines += [f"learn model data --out=m --set=perceptual.weights={out}"]
    for line in lines:
        assert message in refused(line), line
    for call in (
        lambda: filit_jax.save(base, out),
        lambda: filit_jax.load(out),
        lambda: filit_jax.train(tiny.blocks(), tiny.config(), workdir=out),
        lambda: filit_jax.evaluate(base, tiny.blocks(), export=out),
    ):
        with pytest.raises(FilitError, match=message):
            call()
    assert sorted(path.name for path in home.iterdir()) == ["data", "model", "pack"]


def test_files_of_the_data_are_found_wherever_they_lie(home):
    shutil.make_archive("photos", "zip", "data")
    tiny.write(tiny.blocks("snow", 1), home / "set/train")
    (home / "set/train/classes.txt").rename(home / "set/classes.txt")
    (home / "data/images").rename(home / "elsewhere")
    (home / "data/images").symlink_to(home / "elsewhere")
    shutil.copy(home / "elsewhere/00000.png", home / "elsewhere/no-label-yet.png")
    write_labelme(home / "outlines")
    tiny.write_vgg(home / "vgg.safetensors", "vgg16", stages=1)
    for line in (
        "learn model photos.zip --out=photos.zip",
        "check data --out=elsewhere/no-label-yet.png",
        "learn model set/train --out=set/classes.txt",
        "learn model outlines/IMG_0.json --out=outlines/IMG_0.JPG",
        "train data --set=perceptual.weights=vgg.safetensors --out=vgg.safetensors",
    ):
        errors = refused(f"{line} --force")
        assert "being read" in errors or "part of the data" in errors


def test_a_model_may_be_kept_inside_its_data_or_behind_a_link(home):
    (home / "latest").symlink_to("data/mine")
    for out in ("data/mine", "data/mine", "latest"):
        filit(f"learn model data --steps=0 --out={out}")
    assert (home / "latest").is_symlink()
    assert filit_jax.load("data/mine").classes[-1] == "snow"


def test_learned_classes_are_not_lost_without_force(home, base, mossy):
    shutil.copy("model", "mine")
    filit_jax.save(base, "base")
    assert "has learned 'moss'" in refused("learn base data --out=mine")
    assert "'moss'" in refused(f"train data {TINY} --out=mine")
    assert "has learned 'fog'" in refused("pack model --class=moss --out=pack")
    assert "is not a pack" in refused("pack model --class=moss --out=mine")
    pack = filit_jax.pack(mossy, ["moss"])
    for save, content, path in (
        (filit_jax.save, base, "~/mine"),
        (filit_jax.save_pack, pack, "pack"),
        (filit_jax.save_pack, pack, "base"),
    ):
        with pytest.raises(FilitError, match="--force"):
            save(content, path)
        save(content, path, force=True)
    assert filit_jax.load("mine").classes == base.classes
    filit_jax.save(mossy, "mine")


def test_save_fills_an_empty_file_and_leaves_a_pipe_alone(home, base):
    (home / "empty").touch()
    filit_jax.save(base, "empty")
    assert filit_jax.load("empty").base_hash == base.base_hash
    os.mkfifo("pipe")
    with pytest.raises(FilitError, match="not an ordinary file"):
        filit_jax.save(base, "pipe", force=True)


def test_exports_class_list_and_evaluates_files_follow_the_rule(home, base):
    for name in ("g.classes.txt", "scores.json", "out/export/pictures/real/00000.png"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text('{"mine": 1}')
    assert "g.classes.txt: exists" in refused("export model --out=g")
    assert "scores.json: exists" in refused("evaluate model data --out=.")
    assert "00000.png: exists" in refused(
        "evaluate model data --out=out --set=evaluation.export=true"
    )
    with pytest.raises(FilitError, match=r"00000\.png: exists"):
        filit_jax.evaluate(base, tiny.blocks(), export="out/export")


def test_a_save_that_would_fail_is_found_before_training(home, monkeypatch):
    monkeypatch.delattr("filit_jax.training.loop.run")
    (home / "loop").symlink_to("loop")
    assert "is not a folder" in refused("learn model data --out=pack/m")
    assert "not an ordinary file" in refused("learn model data --out=loop")
    assert "over 200 characters" in refused(f"learn model data --out=m --prefix={'p' * 200}")
    for out in ("work", "work/config.json"):
        assert "needs that name" in refused(f"train data {TINY} --workdir=work --out={out}")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=1000))
    assert "free bytes" in refused("learn model data --out=m")


def test_the_demo_neither_replaces_nor_trains_on_a_users_files(home):
    project = home / "project"
    tiny.write(tiny.blocks(), project / "data/maples/train")
    filit_jax.save(filit_jax.load("model"), project / "models/base.safetensors")
    for name in ("settings.json", "sheet.png", "notes.txt"):
        (project / name).write_text(json.dumps({"seed": name}))
    before = tiny.contents(project)
    assert "holds other files" in refused(f"{DEMO} --out=project")
    filit(f"{DEMO} --out=~/project --force")
    assert "mountain" in filit_jax.load("project/models/base.safetensors").classes
    assert set(before.values()) < set(tiny.contents(project).values())
    filit(f"{DEMO} --out=project")
    assert "seed was 0" in refused(f"{DEMO} --out=project --set=seed=1")
    assert "holds other files" in refused(f"train data {TINY} --out=m --workdir=project")


def test_a_foreign_work_directory_needs_force_and_the_data_is_never_one(home):
    (home / "work/checkpoints/7").mkdir(parents=True)
    (home / "work/config.json").write_text('{"mine": 1}')
    line = f"train data {TINY} --steps=1 --out=m --workdir"
    assert "holds other files" in refused(f"{line}=work")
    with pytest.raises(FilitError, match="holds other files"):
        filit_jax.train(tiny.blocks(), tiny.config(), workdir="~/work")
    assert "being read" in refused(f"{line}=data --force")
    filit(f"{line}=work --force")
    assert (home / "work/config.json.before-filit-1").read_text() == '{"mine": 1}'
    assert "Resuming from step 1" in filit(f"{line}=work").stderr


@pytest.mark.parametrize("manifest", ["", '{"image": "a.png"}', '{"image": "a.png"}\n', "[1]\n"])
def test_a_foreign_manifest_is_not_taken_for_ours(manifest, home):
    (home / "set").mkdir()
    (home / "set/manifest.jsonl").write_text(manifest)
    (home / "set/classes.txt").write_text("0 unlabelled\n1 mine\n")
    line = "generate model data --class=snow=moss --dataset --out=set"
    assert "holds other files" in refused(line)
    filit(f"{line} --force")
    assert len(filit_jax.read_dataset("set")) == 2
    assert (home / "set/manifest.jsonl.before-filit-1").read_text() == manifest


def test_a_data_set_is_safe_from_a_second_job_a_plain_generate_and_itself(home, monkeypatch):
    monkeypatch.setattr("filit_jax.locks.RENEWAL_SECONDS", 600)  # A renewal changes the lock file.
    line = "generate model data/labels --class=snow=moss"
    filit(f"{line} --dataset --out=~/set")
    with lock_folder(home / "set"):
        assert "another job" in refused(f"{line} --dataset --out=set --variations=2")
    assert "outside a data set" in refused(f"{line} --out=set/images --seed=1")
    assert "part of the data" in refused(f"{line} --out=data/labels --force")
    for maps in ("set", "set/labels"):
        assert "being read" in refused(f"generate model {maps} --dataset --out=set --force")
