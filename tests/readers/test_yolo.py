import numpy as np
import pytest

from filit_jax.errors import FilitError
from filit_jax.readers.reading import parts_of, read_dataset, read_label_maps
from tests.readers.annotated import PHOTO, box
from tests.readers.made_up import named, write, zipped

# A small box of class 0, and then a large one of class 1 around it.
LINES = "0 0.25 0.2 0.5 0.2 0.5 0.4 0.25 0.4\n1 0.125 0.1 0.75 0.1 0.75 0.9 0.125 0.9\n"
EXPECTED = np.select([box(20, 12, 39, 23), box(10, 6, 59, 53)], ["no", "007"], "unlabelled")


def export(root, lines=LINES, settings="names: [no, 007]"):
    write(root / "train/images/a_jpg.rf.0a.jpg", PHOTO)
    write(root / "train/labels/a_jpg.rf.0a.txt", lines)
    return write(root / "data.yaml", settings).parent


@pytest.mark.parametrize(
    ("photo", "labels", "listed", "names"),
    [
        ("train/images/a.jpg", "train/labels/a.txt", "data.yaml", "nc: 2\nnames: ['no', '007']"),
        ("images/train/a.png", "labels/train/a.txt", "mine.yml", "names:\n  1: 007\n  0: no"),
        ("images/a.b.JPG", "labels/a.b.txt", "classes.txt", "no\r\n007\r\n"),
        ("images/a.jpg", "labels/a.txt", "labels/classes.txt", "0 no\n1 007"),
        ("obj_train_data/a.jpg", "obj_train_data/a.txt", "obj.names", "no\n007"),
        ("my photo.jpg", "labels/0a1b2c3d-my_photo.txt", "classes.txt", "no\n007"),
    ],
)
def test_layouts(tmp_path, photo, labels, listed, names):
    write(tmp_path / photo, PHOTO)
    write(tmp_path / labels, LINES)
    write(tmp_path / listed, names)
    write(tmp_path / "README.txt", "Exported 2024 01 02 10 30")
    np.testing.assert_array_equal(named(read_dataset(tmp_path)), EXPECTED)


def test_a_zip_a_part_or_the_yaml_may_be_named(tmp_path):
    root = export(tmp_path / "data")
    for path in (zipped(root, tmp_path / "a.zip"), root / "train", root / "data.yaml"):
        np.testing.assert_array_equal(named(read_dataset(path)), EXPECTED)
        assert read_label_maps(path).maps[0].labels().shape == (60, 80)
    with pytest.raises(FilitError, match="states no size, so its photo is needed"):
        read_label_maps(root / "train/labels").maps[0].labels()


@pytest.mark.parametrize("val", ["images/held", "held.txt"])
def test_the_yaml_gives_parts_that_folders_do_not(tmp_path, val):
    for name in ("seen/a", "held/b"):
        write(tmp_path / f"images/{name}.jpg", PHOTO)
        write(tmp_path / f"labels/{name}.txt", LINES)
    write(tmp_path / "held.txt", "./images/held/b.jpg\n")
    write(tmp_path / "data.yaml", f"train: images/seen\nval: {val}\nnames: [x, y]")
    assert parts_of(tmp_path) == ("train", "test")
    assert [pair.name for pair in read_dataset(tmp_path, part="test").pairs] == ["held/b"]


def test_confidences_are_dropped_and_odd_lines_are_left_out_by_name(tmp_path, caplog):
    odd = "1 0.5 0.5 0.2 0.2\n0 10 10 50 10 50 50\n0 0.1 x\n"
    export(tmp_path, LINES.replace("\n", " 0.93\n") + odd)
    np.testing.assert_array_equal(named(read_dataset(tmp_path)), EXPECTED)
    for told in ("line 3 is left out: it is a box", 'line 4 ("no") is left out', "line 5 is left"):
        assert told in caplog.text


@pytest.mark.parametrize(
    ("lines", "settings", "cause"),
    [
        ("0 0.5 0.5 0.2 0.2", "names: [a]", "YOLO detection.*as YOLO segmentation"),
        (LINES, "names: [a, b]\nkpt_shape: [2, 2]", "YOLO pose.*as YOLO segmentation"),
        (LINES, "names: [a]", r'line 2 has the class "1", which .*data\.yaml lacks'),
        (LINES, "nc: 2", r'data\.yaml: lacks "names"'),
        (LINES, "names: [a", r"data\.yaml: is not valid YAML at line 1"),
        (LINES, "names: [café, b]".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, lines, settings, cause):
    with pytest.raises(FilitError, match=cause):
        read_dataset(export(tmp_path, lines, settings))
