import json

import numpy as np
from PIL import Image

import filit_jax
from filit_jax.data.writing import class_list
from filit_jax.readers.legends import read_legend
from filit_jax.readers.tree import File
from filit_jax.sheets import save_png
from filit_jax.synthesis.synthetic import SyntheticFolder
from tests import tiny


def test_a_synthetic_folder_is_a_data_set_and_resumes(base, base_file, tmp_path):
    data, out = tiny.write(tiny.blocks(count=3), tmp_path / "data"), tmp_path / "out"
    command = "generate", base_file, data, "--out", out, "--dataset", "--variations", 2, "--seed", 5
    tiny.filit(*command)
    assert json.loads(tiny.filit("check", out, "--json").stdout)["pairs"] == 6
    made, manifest = filit_jax.read_dataset(out), out / "manifest.jsonl"
    lines = manifest.read_text().splitlines()
    for pair, entry in zip(
        made.in_rows_of(base.classes).pairs, map(json.loads, lines), strict=True
    ):
        assert (entry["image"], entry["model"]["base_hash"]) == (
            f"images/{pair.name}.png",
            base.base_hash,
        )
        np.testing.assert_array_equal(
            pair.photo(), base.generate(pair.labels(), entry["seed"], name=entry["map"])
        )

    whole = tiny.contents(out)
    manifest.write_text("\n".join(lines[:4])[:-9])
    (out / json.loads(lines[4])["image"]).unlink()
    assert tiny.filit(*command).stdout == "3 read, 3 written, 3 already there, 0 failed.\n"
    assert tiny.contents(out) == whole

    filit_jax.save(filit_jax.blend(base, "sky", "grass", "haze"), tmp_path / "other")
    for arguments, message in [
        ((*command[:-1], 9), "another map or seed"),
        (("generate", tmp_path / "other", *command[2:]), "begun with another model"),
        ((*command[:3], "--dataset", "--out", data), "needs a folder of its own"),
    ]:
        assert message in tiny.filit(*arguments, status=1).stderr
    assert tiny.contents(out) == whole


def test_labels_show_what_was_drawn(base_file, tmp_path, monkeypatch):
    labels = np.ones((160, 240), np.uint8)
    labels[83:] = 2
    expected = np.repeat([1, 2], 80)[:, None].repeat(240, 1)  # A drawn pixel is 10 x 10 of these.
    labels[20:120, 100:103] = 3
    save_png(tmp_path / "maps/pole.png", labels)
    (tmp_path / "maps/classes.txt").write_text("1 sky\n2 grass\n3 brick\n")

    def written(out, *options):
        command = "generate", base_file, tmp_path / "maps", "--dataset", "--out", tmp_path / out
        errors = tiny.filit(*command, *options).stderr
        return np.asarray(Image.open(tmp_path / out / "labels/pole.png")), errors

    found, errors = written("scaled")
    np.testing.assert_array_equal(found, expected)
    assert "'brick' is too small to be drawn" in errors
    np.testing.assert_array_equal(written("native", "--native")[0], labels)

    with monkeypatch.context() as release_0_1:
        release_0_1.setattr(SyntheticFolder, "_as_drawn", lambda self, labels, layout: labels)
        np.testing.assert_array_equal(written("older")[0], labels)
    written("older")
    assert tiny.contents(tmp_path / "older") == tiny.contents(tmp_path / "scaled")


def test_any_name_survives_a_class_list(tmp_path):
    names = (
        "unlabelled",
        "t-shirt",
        '12" pizza',
        "car # 2",
        "1 2 3 go",
        "a:1,2,3",
        "- x,",
        "c:\\",
        "雪",
    )
    (tmp_path / "classes.txt").write_bytes(class_list(names))
    assert read_legend(File(tmp_path, "classes.txt")).values == dict(enumerate(names))
