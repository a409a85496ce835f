"""Class names on the command line, from `learn` through to `generate`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import filit_jax
from tests import tiny


@pytest.fixture
def filit(base, tmp_path, monkeypatch):
    """Runs a command beside "base" and "data", which shows sky, moss and brick."""
    monkeypatch.chdir(tmp_path)
    filit_jax.save(base, "base")
    tiny.write(tiny.blocks(count=1, names=("unlabelled", "sky", "moss")), tmp_path / "data")
    return lambda line, *more, status=0: tiny.filit(*line.split(), *more, status=status)


def classes_in(folder):
    made = filit_jax.read_dataset(folder)
    return {made.classes[row] for row in np.flatnonzero(made.pixels.sum(axis=0))}


def test_generate_takes_the_class_option_that_learn_took(filit):
    filit("learn base data --class brick=snow --steps 6 --out mine")
    done = filit("generate mine data/labels --class brick=snow --dataset --out set")
    assert (classes_in("set"), done.stderr) == ({"unlabelled", "sky", "snow"}, "")
    labels = np.array([0, 1, 0, 4])[np.asarray(Image.open("data/labels/00000.png"))]
    expected = filit_jax.load("mine").generate(labels, name="00000")
    np.testing.assert_array_equal(Image.open("set/images/00000.png"), expected)

    tiny.write(tiny.blocks(count=1).in_rows_of(["unlabelled", "grass"]), Path("scene"))
    filit("generate mine data --class brick=snow --onto scene --dataset --out onto")
    assert classes_in("onto") == {"unlabelled", "grass", "snow"}


@pytest.mark.parametrize(
    ("option", "learned"), [("--class brick=snow", "snow"), ("--prefix p", "p/brick")]
)
def test_drawing_the_older_class_of_a_name_is_pointed_out(option, learned, filit):
    filit(f"learn base data {option} --steps 0 --out mine")
    tiny.write(tiny.blocks(count=2), Path("maps"))
    assert filit("generate mine maps --out a").stderr.count(f"--class 'brick={learned}'") == 1
    assert "brick" not in filit("generate mine maps --class brick --out b").stderr
    assert tiny.contents(Path("a")) == tiny.contents(Path("b"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn base data --class moss=a --class MOSS=b", "two names, 'a' and 'b'"),
        ("learn base data --class moss --class moss=b", "two names"),
        ("generate base data --class moss=sky --class moss=grass", "two names"),
        ("generate base data --class lava", "have no class 'lava'"),
        ("generate base data --class moss", "The model has no class 'moss'"),
    ],
)
def test_a_wrong_choice_is_refused(line, message, filit):
    assert message in filit(f"{line} --out out", status=1).stderr


@pytest.mark.parametrize(
    ("typed", "clean"), [("my  shop", "my shop"), ("a\tb ", "a b"), ("cafe\u0301", "caf\u00e9")]
)
def test_a_prefix_is_cleaned_as_any_name_is(typed, clean, filit):
    filit("learn base data --steps 0 --class moss --out mine --prefix", typed)
    assert filit_jax.load("mine").classes[-1] == f"{clean}/moss"
    filit("generate mine data --class moss --out pictures --prefix", typed)
    filit("pack mine --out pack --class", f"{typed.strip()}/moss")


def test_control_and_bidirectional_characters_do_not_reach_the_terminal(filit):
    name = "a\N{RIGHT-TO-LEFT OVERRIDE}b"
    runs = [
        filit(f"learn base data --steps 0 --class moss={name} --out mine"),
        filit("info mine"),
        filit("verify base mine"),
        filit(f"pack mine --class {name} --out pack"),
        filit("add base pack --out added"),
        filit(f"forget mine --class {name} --out forgot"),
        filit(f"blend base sky grass --name {name} --out mixed"),
        filit(f"info {name}\x1b[2J", status=1),
    ]
    for done in runs:
        text = done.stdout + done.stderr
        assert "a\\u202eb" in text
        assert text.replace("\n", "").isprintable()
