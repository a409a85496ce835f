import shutil

import pytest

import filit_jax
from filit_jax import buckets, locks
from filit_jax.data.paper_tasks import ADE20K_TASKS
from filit_jax.errors import FilitError
from filit_jax.readers.sources import open_source
from filit_jax.training.workdir import fingerprint
from tests import tiny
from tests.readers.made_up import write_ade20k

CONFIG = tiny.config("train.checkpoint_every=2")
WORK = "gs://bucket/runs/one"


def move_to_another_host():
    shutil.rmtree(buckets.cache_folder("buckets"))


def train(steps, workdir=WORK, **options):
    return filit_jax.train(tiny.blocks(), CONFIG, steps=steps, workdir=workdir, **options)


def test_a_copy_follows_the_bucket_and_fetches_only_what_changed(bucket):
    large = bytes(range(256)) * 50_000
    for name, content in {"a/x.txt": b"1", "a/b/y z": large, "a/e": b"", "ab": b"3"}.items():
        bucket.put(name, content)
    bucket.put("a/b/", b"")  # What the web console makes for a folder.
    bucket.put("a/../../escaped", b"4")
    copy = buckets.local_copy("gs://bucket/a/")
    found = {path.as_posix(): content for path, content in tiny.contents(copy).items()}
    assert found == {"x.txt": b"1", "b/y z": large, "e": b""}
    assert not list(buckets.cache_root().rglob("escaped"))

    kept = (copy / "b/y z").stat().st_ino
    bucket.put("a/x.txt", b"22")
    del bucket.objects["a/e"]
    assert buckets.local_copy("gs://bucket/a") == copy
    assert sorted(map(len, tiny.contents(copy).values())) == [2, len(large)]
    assert (copy / "b/y z").stat().st_ino == kept
    assert buckets.local_copy("gs://bucket/ab").read_bytes() == b"3"
    assert not buckets.local_copy("gs://bucket/absent").exists()
    buckets.upload(copy, "gs://bucket/back")
    assert bucket.objects["back/b/y z"] == large


@pytest.mark.parametrize("url", ["gs://", "gs://../x", "gs://bucket/../../x"])
def test_a_url_that_names_no_place_is_refused(url, bucket):
    with pytest.raises(FilitError, match="gs://BUCKET/FOLDER"):
        train(1, url)


def test_a_run_resumes_on_another_host_even_after_a_save_that_broke_off(bucket, tmp_path):
    bucket.refuses = lambda method, name: method == "POST" and "checkpoints/4/default/d/" in name
    with pytest.raises(FilitError, match=f"{WORK}: .*Forbidden"):
        train(8)
    assert any("checkpoints/4/" in name for name in bucket.objects)
    bucket.refuses = lambda method, name: False
    move_to_another_host()
    steps = []
    resumed = train(8, watch=lambda progress: steps.append(progress.step))
    assert steps[0] == 2
    tiny.assert_same_bits(resumed.tensors(), train(8, tmp_path).tensors())
    assert {name.split("/")[3] for name in bucket.objects if "/checkpoints/" in name} == {"6", "8"}
    commit = "runs/one/checkpoints/{}/commit_success.txt".format
    assert bucket.log.index(("write", commit(8))) < bucket.log.index(("delete", commit(4)))
    assert "runs/one/.lock" not in bucket.objects


def test_a_bucket_that_cannot_be_listed_is_not_taken_for_an_empty_one(bucket):
    bucket.put("data/a", b"1")
    bucket.refuses = lambda method, name: not name
    with pytest.raises(FilitError, match=r"gs://bucket/data: .*Forbidden"):
        buckets.local_copy("gs://bucket/data")


def test_a_foreign_or_a_busy_folder_is_refused_and_left_as_it_is(bucket, monkeypatch):
    bucket.put("runs/one/thesis/draft.txt", b"mine")
    with pytest.raises(FilitError, match=f"{WORK}: holds other files"):
        train(2)
    assert bucket.objects == {"runs/one/thesis/draft.txt": b"mine"}
    train(2, force=True)
    assert bucket.objects["runs/one/thesis/draft.txt"] == b"mine"
    assert "runs/one/thesis" not in bucket.objects

    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.1)
    with buckets.working_copy(WORK, ()), pytest.raises(FilitError, match="another job is using"):
        train(4)


def test_the_train_command_takes_its_data_and_its_work_directory_from_a_bucket(bucket, tmp_path):
    bucket.put_folder("data", tiny.write(tiny.blocks(), tmp_path / "data"))
    line = ("train", "gs://bucket/data", "--workdir", WORK, "--out", tmp_path / "m", *tiny.SET)
    tiny.filit(*line, "--steps", 2)
    move_to_another_host()
    assert "Resuming from step 2" in tiny.filit(*line, "--steps", 3).stderr
    errors = tiny.filit(*line, "--seed", 1, status=1).stderr
    assert f"{WORK}: begun with other settings" in errors


def test_tfds_data_is_prepared_once_for_all_hosts(bucket, tmp_path):
    bucket.put_folder("ade", write_ade20k(tmp_path / "ade", ADE20K_TASKS[:1], per_task=2, base=2))
    expected = list(map(fingerprint, open_source(str(tmp_path / "ade"))))

    def read():
        move_to_another_host()
        bucket.log.clear()
        parts = open_source("gs://bucket/ade", tfds="ade20k_semantic", tfds_dir="gs://bucket/tfds")
        assert list(map(fingerprint, parts)) == expected
        return [name for _, name in bucket.log]

    written = read()
    assert written[-1].endswith("/dataset_info.json")
    assert read() == []
    del bucket.objects[written[-1]]
    assert sorted(read()) == sorted(written)
