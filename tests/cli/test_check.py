import json

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import filit_jax
from filit_jax.cli.check import check
from filit_jax.errors import FilitError
from filit_jax.sheets import class_colours
from tests.readers.made_up import CLASSES, scene, write, write_folder

app = typer.Typer()
app.command()(check)


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def data(tmp_path):
    sky = np.ones((10, 10), np.uint8)
    write_folder(tmp_path / "data/train", {"a.png": scene(), "b.png": sky}, None)
    write_folder(tmp_path / "data/test", {"a.png": sky}, None)
    return write(tmp_path / "data/classes.txt", CLASSES + "4 unused").parent


def test_the_report_counts_images_and_pixels_in_all_and_by_part(data):
    report = json.loads(run(data, "--json").stdout)
    assert (report["pairs"], report["parts"]["train"]["pairs"]) == (3, 2)
    assert report["classes"] == {
        "unlabelled": {"images": 1, "pixels": 6 * 8},
        "sky": {"images": 3, "pixels": 12 * 32 - 2 * 6 * 8 + 200},
        "road": {"images": 1, "pixels": 12 * 32 - 6 * 8},
        "tree": {"images": 1, "pixels": 12 * 8},
        "unused": {"images": 0, "pixels": 0},
    }
    assert report["parts"]["test"]["classes"]["sky"] == {"images": 1, "pixels": 100}
    text = run(data, "--prefix", "p").stdout
    assert "3 pairs (2 train, 1 test), 4 classes" in text
    assert ["p/tree", "1", "96", "9.92%"] in [line.split() for line in text.splitlines()]
    assert "no pixels for 1 class: p/unused" in text


def test_every_error_is_listed_and_fails_the_command(data):
    write(data / "train/labels/b.png", np.full((10, 10), 9, np.uint8))
    write(data / "test/images/a.jpg", b"junk")
    result = run(data)
    errors = [line for line in result.stdout.splitlines() if line.startswith("error: ")]
    assert result.exit_code == 1 and len(errors) == 2
    assert "train/labels/b.png" in errors[0] and "test/images/a.jpg" in errors[1]


def test_json_lists_every_orphan(data):
    photos = [str(write(data / f"test/images/{i}.jpg", b"")) for i in range(8)]
    assert json.loads(run(data, "--json").stdout)["orphans"] == {"label_maps": [], "photos": photos}


def test_names_stay_text(data):
    write(data / "classes.txt", CLASSES.replace("sky", "[/bold]:smile:"))
    write(data / "train/images/\x1b[2J\nx.jpg", b"")
    text = run(data).stdout
    assert "[/bold]:smile:" in text and r"\x1b[2J\nx.jpg" in text


def test_the_sheet_tints_each_class_and_writes_its_name(tmp_path):
    write_folder(tmp_path / "data", {"a.png": scene()})
    write(tmp_path / "data/images/a.jpg", np.zeros((24, 32), np.uint8))
    sheets = []
    for name in ("road", "a long road"):
        write(tmp_path / "data/classes.txt", CLASSES.replace("road", name))
        run(tmp_path / "data", "--out", tmp_path / "sheet.png")
        sheets.append(np.array(Image.open(tmp_path / "sheet.png")))
    np.testing.assert_allclose(sheets[0][-10, -10], 0.55 * class_colours(4)[2], atol=1)
    ys, xs = np.nonzero((sheets[0] != sheets[1]).any(-1))
    assert ys.min() > sheets[0].shape[0] / 2 and xs.min() > sheets[0].shape[1] / 2


def test_the_sheet_never_replaces_a_label_map(data):
    with pytest.raises(FilitError, match="is part of the data"):
        run(data, "--out", data / "train/labels/a.png")
    np.testing.assert_array_equal(Image.open(data / "train/labels/a.png"), scene())


def test_with_a_model_it_names_the_classes_that_are_new(data, tmp_path):
    base = filit_jax.read_dataset(
        write_folder(tmp_path / "base", {"a.png": scene() % 2}, "0 x\n1 SKY")
    )
    filit_jax.save(filit_jax.train(base, filit_jax.preset("cpu"), steps=0), tmp_path / "model")
    report = json.loads(run(data, "--model", tmp_path / "model", "--json").stdout)
    assert report["new_classes"] == ["road", "tree"]
