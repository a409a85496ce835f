import functools
import http.server
import io
import pickle
import socket
import sys
import threading

import numpy as np
import pytest
import tensorflow_datasets as tfds

from filit_jax.errors import FilitError
from filit_jax.readers import tfds_builders
from filit_jax.readers.sources import open_source
from filit_jax.training.workdir import fingerprint
from tests.readers.made_up import named, photo_of, scene, with_palette, write, write_ade20k, zipped


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *rest, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a connection to {host} was about to be made")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.fixture
def ade(tmp_path):
    return write_ade20k(tmp_path / "ADEChallengeData2016", ["pier", "lake"], per_task=3, base=9)


def assert_same(datasets, expected):
    for found, other in zip(datasets, expected, strict=True):
        assert found.classes == other.classes
        assert [pair.name for pair in found.pairs] == [pair.name for pair in other.pairs]
        np.testing.assert_array_equal(found.pixels.toarray(), other.pixels.toarray())
        for pair, twin in zip(found.pairs, other.pairs, strict=True):
            np.testing.assert_array_equal(pair.labels(), twin.labels())
            np.testing.assert_array_equal(pair.photo(), twin.photo())


def test_unsplit_data_has_no_test_part(ade):
    for folder in ("images", "annotations"):
        (ade / folder / "training").rename(ade / folder / ".training")
    train, test = open_source(str(ade))
    assert (len(train), test) == (6, None)


def test_our_builder_gives_what_the_folder_holds_also_in_a_worker(ade, tmp_path):
    found = open_source(str(ade), tfds="ade20k_semantic", tfds_dir=str(tmp_path / "tfds"))
    assert_same(pickle.loads(pickle.dumps(found)), open_source(str(ade)))
    assert "tensorflow" not in sys.modules


def test_without_preparing_the_data_is_read_in_place_and_nothing_is_downloaded(ade, tmp_path):
    options = {"tfds": "ade20k_semantic", "tfds_dir": str(tmp_path / "tfds")}
    in_place = open_source(str(ade), prepare=False, **options)
    with pytest.raises(FilitError, match="a dry run downloads nothing"):
        open_source("", prepare=False, download=True, **options)
    assert not (tmp_path / "tfds").exists()
    prepared = open_source(str(ade), **options)
    assert_same(in_place, prepared)
    assert list(map(fingerprint, in_place)) == list(map(fingerprint, prepared))


def test_a_url_is_refused_before_tfds_sees_it(ade, monkeypatch):
    monkeypatch.setattr("filit_jax.readers.tfds_records.BUILDERS", None)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", "s3://bucket/default")
    for root, folder in ((str(ade), "s3://bucket/tfds"), ("s3://bucket/ade", "."), (str(ade), "")):
        with pytest.raises(FilitError, match="is a URL"):
            open_source(root, tfds="ade20k_semantic", tfds_dir=folder)


def test_a_copy_prepared_from_other_files_is_not_reused(ade, tmp_path):
    options = {"tfds": "ade20k_semantic", "tfds_dir": str(tmp_path / "tfds")}
    open_source(str(ade), **options)
    write(ade / "annotations/training/ADE_train_00000001.png", np.full((48, 64), 150, np.uint8))
    assert (named(open_source(str(ade), **options)[0]) == "flag").all()


@pytest.mark.parametrize(
    ("name", "words"),
    [("ade20k_semantic", "ADEChallengeData2016.zip"), ("coco_stuff", "stuffthingmaps")],
)
@pytest.mark.parametrize("root", ["", "absent", "other"])
def test_missing_data_gets_directions(tmp_path, name, words, root):
    write(tmp_path / "other/notes.txt", "")
    with pytest.raises(FilitError, match=rf"\nGet .*{words}.*images/\{{train"):
        open_source(root and str(tmp_path / root), tfds=name, tfds_dir=str(tmp_path / "tfds"))


def test_ade20k_is_downloaded_once(ade, tmp_path, server, monkeypatch):
    archive = zipped(ade, tmp_path / "served/ade.zip", "ADEChallengeData2016/")
    monkeypatch.setattr(tfds_builders.Ade20kSemantic, "URLS", (f"{server}/ade.zip",))
    options = {"tfds": "ade20k_semantic", "tfds_dir": str(tmp_path / "tfds")}
    assert_same(open_source("", download=True, **options), open_source(str(ade)))
    archive.unlink()
    assert_same(open_source("", **options), open_source(str(ade)))
    with pytest.raises(FilitError, match="could not prepare"):
        open_source("", tfds="ade20k_semantic", download=True, tfds_dir=str(tmp_path / "fresh"))


def test_coco_stuff_is_put_together_from_three_downloads(tmp_path, server, monkeypatch):
    for number, part in enumerate(("train2017", "val2017")):
        write(tmp_path / part / f"{part}/{number:012d}.jpg", photo_of(scene()))
        write(
            tmp_path / f"maps/{part}/{number:012d}.png",
            np.array([255, 0, 34, 158], np.uint8)[scene()],
        )
    names = ("train2017", "val2017", "maps")
    for name in names:
        zipped(tmp_path / name, tmp_path / f"served/{name}.zip")
    monkeypatch.setattr(
        tfds_builders.CocoStuff, "URLS", tuple(f"{server}/{name}.zip" for name in names)
    )
    for part in open_source("", tfds="coco_stuff", download=True, tfds_dir=str(tmp_path / "tfds")):
        expected = np.array(["unlabelled", "person", "skis", "snow"])[scene()]
        np.testing.assert_array_equal(named(part), expected)


class SomeoneElses(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        label = tfds.features.Image(shape=(None, None, 1))
        features = tfds.features.FeaturesDict({"photo": tfds.features.Image(), "seg": label})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        example = {"photo": io.BytesIO(), "seg": io.BytesIO()}
        for buffer in example.values():
            with_palette(scene(), {i: (200, 50 * i, 0) for i in range(4)}).save(buffer, "PNG")
            buffer.seek(0)
        yield 0, example


def test_any_other_source_is_read_by_its_features(tmp_path):
    read = functools.partial(open_source, "", tfds="someone_elses", tfds_dir=str(tmp_path))
    features = {"image_feature": "photo", "label_feature": "seg"}
    with pytest.raises(FilitError, match="is not prepared"):
        read(**features)
    with pytest.raises(FilitError, match=r'no feature "image"\. It has photo, seg'):
        read(download=True)
    with pytest.raises(FilitError, match="class_names"):
        read(**features)
    train, test = read(class_names=list("abcd"), **features)
    np.testing.assert_array_equal(named(train), np.array(list("abcd"))[scene()])
    assert test is None


@pytest.mark.parametrize(
    ("name", "cause"), [("nope", "no source called"), ("scene_parse150", "instance")]
)
def test_sources_that_cannot_serve(tmp_path, name, cause):
    with pytest.raises(FilitError, match=cause):
        open_source("", tfds=name, tfds_dir=str(tmp_path))
