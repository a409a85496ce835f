import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import filit_jax
from filit_jax import pretrained
from filit_jax.errors import FilitError
from filit_jax.model.class_info import ClassInfo
from filit_jax.nets import Generator
from tests import tiny

FIXTURES = Path(__file__).parent.parent / "fixtures"


def test_a_model_comes_back_whole_and_equal_models_are_equal_files(base, tmp_path):
    model = filit_jax.learn(base, tiny.blocks("möss/<b>"), steps=0)
    model = dataclasses.replace(model, prototypes=np.asfortranarray(model.prototypes))
    filit_jax.save(model, tmp_path / "a")
    loaded = filit_jax.load(tmp_path / "a")
    tiny.assert_same_bits(loaded.tensors(), model.tensors())
    assert (loaded.class_info, loaded.architecture()) == (model.class_info, model.architecture())
    assert loaded.base_hash == base.base_hash
    filit_jax.save(loaded, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_format_1_still_opens_draws_and_learns():
    model = filit_jax.load(FIXTURES / "model-format-1.safetensors")
    assert model.classes == ["unlabelled", "sky", "grass", "brick", "snow"]
    labels = np.broadcast_to(np.arange(24) // 5, (16, 24))
    expected = np.asarray(Image.open(FIXTURES / "model-format-1.png"), int)
    assert np.abs(model.generate(labels, 7, precision="float32") - expected).max() <= 1
    assert (
        filit_jax.learn(model, tiny.blocks("moss"), tiny.config()).class_info[-1].donor == "grass"
    )


def test_a_styled_model_and_its_pack_of_format_2_open_and_draw():
    model = filit_jax.add(
        FIXTURES / "model-format-2.safetensors", FIXTURES / "pack-format-2.safetensors"
    )
    labels = np.broadcast_to(np.arange(24) // 5, (16, 24))
    expected = np.asarray(Image.open(FIXTURES / "model-format-2.png"), int)
    assert np.abs(model.generate(labels, 7, precision="float32") - expected).max() <= 1


def test_a_later_field_changes_no_stored_model_until_it_is_used(tmp_path, monkeypatch):
    class LaterGenerator(Generator):
        later: int = 0

    @dataclasses.dataclass(frozen=True)
    class LaterClassInfo(ClassInfo):
        later: int = 0

    with monkeypatch.context() as later_release:
        later_release.setattr("filit_jax.model.file.Generator", LaterGenerator)
        later_release.setattr("filit_jax.model.records.Generator", LaterGenerator)
        later_release.setattr("filit_jax.model.container.ClassInfo", LaterClassInfo)
        for path in (pretrained.MODELS["starter"], FIXTURES / "model-format-1.safetensors"):
            model = filit_jax.load(path)
            assert model.generator.later == model.class_info[0].later == 0
            filit_jax.save(model, tmp_path / "again", force=True)
            assert (tmp_path / "again").read_bytes() == path.read_bytes()
        pack = FIXTURES / "pack-format-1.safetensors"
        filit_jax.save_pack(filit_jax.load_pack(pack), tmp_path / "pack")
        assert (tmp_path / "pack").read_bytes() == pack.read_bytes()

        generator = model.generator.clone(later=1)
        filit_jax.save(dataclasses.replace(model, generator=generator), tmp_path / "used")
        used = filit_jax.load(tmp_path / "used")
        assert used.generator.later == 1 and used.base_hash != model.base_hash
    with pytest.raises(FilitError, match=r"has the field 'later'.*Upgrade"):
        filit_jax.load(tmp_path / "used")


def header_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["filit_jax"])


@pytest.mark.parametrize(("norm_positions", "number"), [(False, 1), (True, 2)])
def test_format_2_is_written_only_for_a_field_that_format_1_lacks(norm_positions, number, tmp_path):
    config = tiny.config(f"generator.norm_positions={norm_positions}")
    filit_jax.save(filit_jax.train(tiny.blocks(), config, steps=0), tmp_path / "model")
    assert header_of(tmp_path / "model")["format"] == number
    assert filit_jax.load(tmp_path / "model").generator.norm_positions == norm_positions


def edit(path, change):
    header = header_of(path)
    tensors = safetensors.numpy.load_file(path)
    change(header, tensors)
    return safetensors.numpy.save(tensors, {"filit_jax": json.dumps(header)})


DAMAGE = {
    "cut short, or not a safetensors file": lambda path: path.read_bytes()[:-100],
    "not a safetensors file": lambda path: b"\x80\x04a pickle",
    "not a filit_jax model": lambda path: safetensors.numpy.save({"x": np.zeros(1)}),
    "RecursionError": lambda path: safetensors.numpy.save({}, {"filit_jax": "[" * 100_000}),
    "format 3 is newer": lambda path: edit(path, lambda h, t: h.update(format=3)),
    "lists 3 classes, but its tables have 4": lambda path: edit(
        path, lambda h, t: h["classes"].pop()
    ),
    "do not agree": lambda path: edit(path, lambda h, t: h["generator"].update(widths=[8, 8])),
    "tensors and metadata do not": lambda path: edit(
        path, lambda h, t: t.pop("params/to_rgb/bias")
    ),
    "damaged or edited": lambda path: path.read_bytes()[:-4] + b"\1\2\3\4",
    "metadata or tensors are damaged": lambda path: edit(path, lambda h, t: h.pop("scale")),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_gets_a_clear_error(message, base_file, tmp_path):
    path = tmp_path / "bad.safetensors"
    path.write_bytes(DAMAGE[message](base_file))
    with pytest.raises(FilitError, match=rf"bad\.safetensors: .*{message}"):
        filit_jax.load(path)
    assert message in tiny.filit("info", path, status=1).stderr
