import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import filit_jax
from filit_jax.sheets import save_png
from tests import tiny


def pictures(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.png")}


@pytest.fixture
def data(tmp_path):
    return tiny.write(tiny.blocks(count=3), tmp_path / "data")


def test_learning_changes_no_byte_of_older_pictures_across_processes(base_file, data, tmp_path):
    stored, grown = base_file.read_bytes(), tmp_path / "grown.safetensors"
    shots = tiny.write(tiny.blocks("snow"), tmp_path / "shots")
    settings = [f"--set={s}" for s in tiny.SETTINGS if s.startswith("learn.")]
    # As users run XLA. The other tests turn its optimisation off.
    optimised = os.environ | {"XLA_FLAGS": ""}
    tiny.spawn("generate", base_file, data / "labels", "--out", tmp_path / "before", env=optimised)
    tiny.spawn(
        "learn",
        base_file,
        shots,
        "--out",
        grown,
        *settings,
        "--prefix",
        "p",
        "--class",
        "snow",
        "--class",
        "sky=dusk",
        env=optimised,
    )
    tiny.spawn("generate", grown, data / "labels", "--out", tmp_path / "after", env=optimised)
    assert not filit_jax.compare(filit_jax.load(base_file), filit_jax.load(grown)).different
    assert len(pictures(tmp_path / "before")) == 3
    assert pictures(tmp_path / "before") == pictures(tmp_path / "after")
    assert base_file.read_bytes() == stored
    facts = json.loads(tiny.filit("info", grown, "--json").stdout)
    assert facts["classes"] == ["unlabelled", "sky", "grass", "brick", "dusk", "p/snow"]
    assert facts["parameters_per_class"] == 5 * 28 + 2 * 8 + 9 * 8
    assert "dusk  (added, from 'sky')" in tiny.filit("info", grown).stdout


def test_a_picture_needs_only_the_model_and_its_map_and_ignores_other_files(
    base, base_file, data, tmp_path
):
    alone = tmp_path / "alone"
    alone.mkdir()
    shutil.copy(base_file, alone / "m.safetensors")
    # The same map under other pixel values, which only the names tie to the model's rows.
    labels = np.asarray(Image.open(data / "labels/00002.png"))
    save_png(alone / "00002.png", np.array([9, 0, 200, 3], np.uint8)[labels])
    (alone / "names.txt").write_text("9 unlabelled\n0 Sky\n200 grass\n3 brick\n7 lava\n")
    tiny.filit(
        "generate",
        "m.safetensors",
        "00002.png",
        "--classes",
        "names.txt",
        "--out",
        "out",
        "--seed",
        6,
        cwd=alone,
    )
    tiny.filit(
        "generate",
        base_file,
        data / "labels",
        "--out",
        tmp_path / "all",
        "--seed",
        5,
        "--variations",
        2,
    )
    assert pictures(alone / "out")["00002.png"] == pictures(tmp_path / "all")["00002_1.png"]
    drawn = np.asarray(Image.open(alone / "out/00002.png"), int)
    assert np.abs(drawn - base.generate(labels, 6, name="00002")).max() <= 1


def test_every_map_is_drawn_and_a_bad_one_fails_alone(base_file, data, tmp_path):
    labels = data / "labels"
    for number in range(50):
        save_png(labels / f"folder{number % 2}" / f"{number // 2}.png", np.ones((16, 24), np.uint8))
    save_png(labels / "odd.png", np.ones((37, 53), np.uint8))
    save_png(labels / "dot.png", np.ones((1, 1), np.uint8))
    save_png(labels / "unlisted.png", np.full((4, 4), 77, np.uint8))
    save_png(labels / "unknown.png", np.full((4, 4), 4, np.uint8))
    (labels / "broken.png").write_bytes(b"not a picture")
    with (data / "classes.txt").open("a") as file:
        file.write("4 lava\n")
    done = tiny.filit("generate", base_file, labels, "--out", tmp_path / "out", status=1)
    assert done.stdout == "58 read, 55 written, 3 failed.\n"
    broken, unknown, unlisted = sorted(done.stderr.splitlines())
    assert "broken.png" in broken
    assert "unknown.png: the model has no class 'lava'" in unknown
    assert "unlisted.png" in unlisted and "77" in unlisted
    assert len(pictures(tmp_path / "out")) == 55
    assert [Image.open(tmp_path / f"out/{name}.png").size for name in ("odd", "dot")] == [
        (53, 37),
        (1, 1),
    ]


def test_generate_replaces_its_own_pictures_but_never_photos_or_maps(base_file, data, tmp_path):
    before = pictures(data)
    for folder in ("images", "labels"):
        done = tiny.filit("generate", base_file, data / "labels", "--out", data / folder, status=1)
        assert "is not a picture that filit drew" in done.stderr
    assert pictures(data) == before
    for _ in range(2):
        assert (
            "3 written" in tiny.filit("generate", base_file, data, "--out", tmp_path / "out").stdout
        )


def test_the_version_is_printed():
    assert tiny.filit("--version").stdout == f"filit_jax {filit_jax.__version__}\n"


def test_train_from_a_model_has_its_own_work_directory(base, base_file, data, tmp_path):
    settings = [f"--set={s}" for s in tiny.SETTINGS if s.startswith("train.")]
    command = "train", data, "--out", tmp_path / "m", "--steps=1"
    tiny.filit(*command, *tiny.SET)
    assert "Resuming" not in tiny.filit(*command, *settings, "--from", base_file).stderr
    assert "Resuming" in tiny.filit(*command, *settings, "--from", base_file).stderr
    expected = filit_jax.train(data, tiny.config(), steps=1, start=base)
    tiny.assert_same_bits(filit_jax.load(tmp_path / "m").tensors(), expected.tensors())


def test_learn_takes_the_papers_settings_and_a_donor(base, base_file, tmp_path):
    shots = tiny.write(tiny.blocks("snow"), tmp_path / "shots")
    options = "--preset=paper", "--donor=brick", "--set=learn.batch_size=2", "--set=learn.epochs=1"
    tiny.filit("learn", base_file, shots, "--out", tmp_path / "m", *options)
    grown = filit_jax.load(tmp_path / "m")
    assert grown.class_info[-1].donor == "brick"
    # Three steps of Adam at the paper's rate. The default rate is 70 times that.
    table = grown.modulation["stem"]["labels"]
    assert 2e-4 < np.abs(table[4] - table[3]).max() < 5e-4

    tiny.filit(
        "learn",
        "m",
        "shots",
        "--class=snow=ice",
        "--donor=snow",
        "--steps=0",
        "--out=n",
        cwd=tmp_path,
    )
    assert "ice  (added, trained on from 'snow')" in tiny.filit("info", tmp_path / "n").stdout
    assert (
        "and kept: ice."
        in tiny.filit("forget", "n", "--class=snow", "--out=o", cwd=tmp_path).stdout
    )


def test_an_untrained_model_needs_no_weights_and_can_learn(data, tmp_path):
    weights, model = tmp_path / "vgg.safetensors", tmp_path / "m.safetensors"
    tiny.filit(
        "train",
        data,
        "--out",
        model,
        "--steps",
        0,
        "--preset=small",
        "--set",
        f"perceptual.weights={weights}",
    )
    tiny.write_vgg(weights, "vgg16", stages=3)
    assert (
        filit_jax.learn(filit_jax.load(model), tiny.blocks("snow"), steps=0).classes[-1] == "snow"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate MODEL bare --out out", "class list"),
        ("generate absent.safetensors data --out out", "absent.safetensors: there is no such"),
        ("learn MODEL data --out MODEL", "is a file being read"),
        ("learn MODEL data --out new --set scale.size=32", "learn takes only"),
        ("train data --out data", "data: is a folder"),
        ("train data --out new --preset huge", "no preset 'huge'"),
        ("train data --out new --num-processes 2", "together"),
        ("train absent --out new", "absent"),
        ("train data --from MODEL --out MODEL", "is a file being read"),
        ("train data --from MODEL --out new --set scale.size=32", "that model decides"),
        (
            "train data --out new --set train.score_every=1 --set perceptual.network=pyramid",
            "4 photos",
        ),
        ("learn MODEL data --out new --preset huge", "no preset 'huge'"),
        ("learn MODEL data --out new --class sky=dusk --donor lava", "has no class 'lava'"),
    ],
)
def test_a_mistake_gets_a_line_or_two(arguments, message, base_file, data, tmp_path):
    save_png(tmp_path / "bare/map.png", np.ones((4, 4), np.uint8))
    words = [base_file if word == "MODEL" else word for word in arguments.split()]
    errors = tiny.filit(*words, status=1, cwd=tmp_path).stderr
    assert message in errors
    assert len(errors.splitlines()) <= 2


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"jax", "numpy"}),
        ("generate", {"optax", "orbax", "grain", "tensorflow_datasets", "torch"}),
    ],
)
def test_commands_import_only_what_they_need(command, unwanted, base_file, data, tmp_path):
    arguments = [command, base_file, data, "--out", tmp_path / "out"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *tiny.command(*arguments)[1:]],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()
    }
    assert "typer" in imported
    assert not imported & unwanted
