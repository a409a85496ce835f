import itertools
import shutil

import numpy as np
import pytest
from PIL import Image

import filit_jax
from filit_jax import pretrained
from tests import tiny
from tools import street_layouts


@pytest.fixture(scope="module")
def model():
    return filit_jax.load("starter")


@pytest.mark.parametrize(("name", "most_bytes"), [("starter", 16e6), ("outdoors", 30e6)])
def test_a_shipped_model_is_its_presets_model_and_is_small(name, most_bytes):
    model, config, path = filit_jax.load(name), filit_jax.preset(name), pretrained.MODELS[name]
    for part in ("generator", "discriminator", "scale"):
        stored = getattr(model, part)
        assert all(getattr(stored, key, value) == value for key, value in config[part].items())
    assert path.stat().st_size <= most_bytes
    # Every pack made on the model is tied to this hash.
    assert model.base_hash[:16] in path.with_name("README.md").read_text()


def test_outdoors_draws_a_smooth_sky_over_rough_trees_in_the_colours_that_are_asked_for():
    model = filit_jax.load("outdoors")
    sky, tree = model.rows_of(["sky", "tree"])
    labels = np.repeat([sky, tree], 128)[:, None].repeat(256, 1)
    picture = model.generate(labels, colours={"sky": "#ff8040"}).astype(float)
    above, below = picture[:112], picture[144:]
    np.testing.assert_allclose(picture[:128].mean((0, 1)), (255, 128, 64), atol=12)
    assert np.abs(np.diff(below, axis=1)).mean() > 3 * np.abs(np.diff(above, axis=1)).mean()


def test_the_shipped_layouts_are_the_ones_that_the_code_draws():
    for seed, (name, sides) in enumerate(street_layouts.STREETS.items()):
        shipped = np.asarray(Image.open(pretrained.LAYOUTS["street-layouts"] / f"{name}.png"))
        assert (shipped == np.asarray(street_layouts.street(seed, sides))).mean() > 0.99


def test_it_draws_streets_whose_light_changes_with_the_seed(model):
    rows = np.array([model.rows_of([name])[0] for name in street_layouts.CLASSES])
    labels = rows[np.asarray(Image.open(pretrained.LAYOUTS["street-layouts"] / "high-street.png"))]
    pictures = [model.generate(labels, seed).astype(float) for seed in range(6)]
    sky, road = (labels == row for row in model.rows_of(["sky", "road"]))
    assert all(picture[sky].mean() > picture[road].mean() + 40 for picture in pictures)
    assert np.mean([np.abs(a - b).mean() for a, b in itertools.combinations(pictures, 2)]) > 10


def test_its_name_yields_to_a_users_file_but_not_to_a_folder(base, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "starter").mkdir()
    assert filit_jax.load("starter").base_hash == model.base_hash
    (tmp_path / "starter").rmdir()
    filit_jax.save(base, "starter")
    assert filit_jax.load("starter").base_hash == base.base_hash


def test_commands_take_it_and_never_write_over_it(tmp_path, monkeypatch):
    tiny.filit("blend", "starter", "road", "tree", "--name", "lawn", "--out", tmp_path / "m")
    assert "Identical (12)" in tiny.filit("verify", "starter", tmp_path / "m").stdout
    copy = shutil.copy(pretrained.MODELS["starter"], tmp_path / "shipped")
    monkeypatch.setitem(pretrained.MODELS, "starter", copy)
    done = tiny.filit("blend", "starter", "road", "tree", "--name=a", "--out", copy, status=1)
    assert "is a file being read" in done.stderr
