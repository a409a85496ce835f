import json
import os

import numpy as np
import pytest
from PIL import Image

from filit_jax.readers.reading import read_dataset
from tests.readers.made_up import scene, write, write_folder


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("FILIT_CACHE", str(tmp_path / "cache"))
    return write_folder(tmp_path / "data", {f"{name}.bmp": scene() for name in "abc"})


@pytest.fixture
def opened(monkeypatch):
    calls, original = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *a, **k: calls.append(a) or original(*a, **k))
    return calls


def counts(root):
    return read_dataset(root).pixels.toarray().tolist()


EXPECTED = np.bincount(scene().ravel()).tolist()


def test_a_second_run_opens_no_image_and_the_data_is_left_as_it_was(root, opened):
    before = sorted(root.rglob("*"))
    assert counts(root) == counts(root) == [EXPECTED] * 3
    assert len(opened) == 6
    assert sorted(root.rglob("*")) == before


def test_only_a_changed_pair_is_read_again_even_with_its_old_size_and_date(root, opened):
    counts(root)
    status = (root / "labels/b.bmp").stat()
    os.utime(write(root / "labels/b.bmp", 3 - scene()), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert counts(root) == [EXPECTED, EXPECTED[::-1], EXPECTED]
    assert len(opened) == 6 + 2


def test_a_changed_class_list_is_noticed(root):
    counts(root)
    write(root / "classes.txt", "3 unlabelled\n2 sky\n1 road\n0 tree\n")
    assert counts(root) == [EXPECTED[::-1]] * 3


def test_a_damaged_or_unwritable_cache_stops_nothing(root, monkeypatch):
    counts(root)
    (file,) = (root.parent / "cache").rglob("*.json")
    file.write_text(file.read_text()[:50])
    assert counts(root) == [EXPECTED] * 3
    monkeypatch.setenv("FILIT_CACHE", str(file))
    assert counts(root) == [EXPECTED] * 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda entries: json.dumps(entries).replace(str(EXPECTED[1]), "7"),
        lambda entries: json.dumps(
            {stamp: [entry[0], [None] * 10] for stamp, entry in entries.items()}
        ),
        lambda entries: json.dumps(dict.fromkeys(entries, 3)),
        lambda entries: json.dumps(dict.fromkeys(entries, next(iter(entries.values())))),
        lambda entries: "[1, 2]",
        lambda entries: "[" * 100_000,
    ],
)
def test_a_wrong_entry_is_rebuilt(root, damage):
    counts(root)
    (file,) = (root.parent / "cache").rglob("*.json")
    sound = file.read_text()
    file.write_text(damage(json.loads(sound)))
    assert file.read_text() != sound
    assert counts(root) == [EXPECTED] * 3
    assert file.read_text() == sound
