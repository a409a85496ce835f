"""What a crash or a bad disk can leave in a folder of checkpoints."""

import shutil

import numpy as np
import pytest

from filit_jax.errors import FilitError
from filit_jax.training import checkpoints
from filit_jax.training.checkpoints import Checkpoints
from tests import tiny


def save(workdir, step):
    Checkpoints(workdir).save(step, {"step": np.int32(step)}, {})


def restored_step(workdir):
    return Checkpoints(workdir).restore({"step": np.int32(0)}, {})[0]["step"]


def names(workdir):
    return sorted(path.name for path in (workdir / "checkpoints").iterdir())


@pytest.fixture
def workdir(tmp_path):
    for step in (1, 2):
        save(tmp_path, step)
    return tmp_path


DAMAGE = {
    "empty files": lambda path: path.write_bytes(b""),
    "other text": lambda path: path.write_bytes(b"[1]"),
    "other bytes": lambda path: path.write_bytes(b"\xff\xfe{"),
    "no files": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["_CHECKPOINT_METADATA", "*"])
@pytest.mark.parametrize("step", [1, 2])
def test_one_damaged_checkpoint_stops_neither_resuming_nor_saving(step, files, damage, workdir):
    for path in (workdir / f"checkpoints/{step}").rglob(files):
        if path.is_file():
            DAMAGE[damage](path)
    resumed = restored_step(workdir)
    assert resumed == 3 - step or (resumed, files) == (2, "_CHECKPOINT_METADATA")
    for later in range(resumed + 1, 5):
        save(workdir, later)
    assert (restored_step(workdir), names(workdir)) == (4, ["3", "4"])


def test_a_damaged_checkpoint_does_not_count_among_the_two_that_are_kept(workdir):
    shutil.rmtree(workdir / "checkpoints/2")
    (workdir / "checkpoints/2").mkdir()
    assert restored_step(workdir) == 1
    save(workdir, 3)
    assert names(workdir) == ["1", "3"]


def test_what_an_unfinished_save_left_is_removed(workdir):
    shutil.copytree(workdir / "checkpoints/2", workdir / "checkpoints/3.orbax-checkpoint-tmp")
    assert (restored_step(workdir), names(workdir)) == (2, ["1", "2"])


def test_saving_renames_no_folder_and_only_an_unsound_step_needs_its_commit_file(
    workdir, monkeypatch
):
    for name in ("rename", "replace"):
        monkeypatch.setattr(f"os.{name}", None)
    save(workdir, 3)
    (workdir / "checkpoints/3/commit_success.txt").unlink()
    (workdir / "checkpoints/4/default").mkdir(parents=True)
    assert (restored_step(workdir), names(workdir)) == (3, ["2", "3"])
    save(workdir, 4)
    assert names(workdir) == ["3", "4"]


def test_resuming_changes_no_sound_checkpoint(workdir):
    before = tiny.contents(workdir)
    assert restored_step(workdir) == 2
    assert tiny.contents(workdir) == before


def test_a_users_own_files_there_are_left_alone(workdir):
    (workdir / "checkpoints/notes.txt").write_text("mine")
    shutil.copytree(workdir / "checkpoints/1", workdir / "checkpoints/best")
    save(workdir, 3)
    assert (restored_step(workdir), names(workdir)) == (3, ["2", "3", "best", "notes.txt"])


def test_checkpoints_of_format_1_give_way_to_newer_ones(tmp_path):
    shutil.copytree(tiny.ROOT / "tests/fixtures/checkpoint-format-1", tmp_path / "checkpoints")
    save(tmp_path, 301)
    assert names(tmp_path) == ["300", "301"]
    save(tmp_path, 302)
    assert names(tmp_path) == ["301", "302"]


def test_with_no_sound_checkpoint_or_a_newer_format_nothing_is_removed(workdir, monkeypatch):
    monkeypatch.setattr(checkpoints, "FORMAT", 1)
    with pytest.raises(FilitError, match="written by a newer release"):
        restored_step(workdir)
    for path in workdir.glob("checkpoints/**/manifest.ocdbt"):
        path.write_bytes(b"")
    with pytest.raises(FilitError, match="every checkpoint is damaged"):
        restored_step(workdir)
    assert names(workdir) == ["1", "2"]
