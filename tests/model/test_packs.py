import dataclasses
import itertools
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import filit_jax
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.model.editing import influenced
from tests import tiny

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture(scope="module")
def snowy(base):
    return filit_jax.learn(base, tiny.blocks("snow"), tiny.config())


@pytest.fixture(scope="module")
def coast(snowy):
    """Sea is learned from photos that also show snow."""
    return filit_jax.learn(
        snowy, tiny.blocks("sea", names=("unlabelled", "snow", "grass")), tiny.config()
    )


def picture(model, *names):
    rows = np.array([model.classes.index(name) for name in names])
    return model.generate(np.broadcast_to(rows[np.arange(24) % len(rows)], (16, 24)))


def test_packs_added_in_any_order_draw_as_their_own_models(base, coast, tmp_path):
    rusty = filit_jax.learn(base, tiny.blocks("rust"), tiny.config())
    for model, name in ((coast, "snow"), (coast, "sea"), (rusty, "rust")):
        filit_jax.save_pack(filit_jax.pack(model, [name.upper()]), tmp_path / name)
    for order in itertools.permutations(("snow", "sea", "rust")):
        model = base
        for name in order:
            model = filit_jax.add(model, filit_jax.load_pack(tmp_path / name))
        assert model.classes[4:] == list(order)
        for source, names in ((coast, ("sea", "sky", "snow")), (rusty, ("rust", "grass"))):
            np.testing.assert_array_equal(picture(model, *names), picture(source, *names))


def test_a_pack_is_its_rows_and_a_short_record(snowy, tmp_path):
    filit_jax.save_pack(filit_jax.pack(snowy, ["snow"]), tmp_path / "pack")
    content = (tmp_path / "pack").read_bytes()
    length = int.from_bytes(content[:8], "little")
    assert len(content) - 8 - length == 4 * snowy.parameters_per_class
    header = json.loads(json.loads(content[8 : 8 + length])["__metadata__"]["filit_jax"])
    assert set(header) == {"kind", "format", "base_hash", "classes", "classes_hash"}


def test_a_pack_names_no_class_that_it_leaves_out(base, coast, tmp_path):
    model = filit_jax.blend(coast, "snow", "grass", "frost")
    model = filit_jax.learn(model, tiny.blocks("snow"), classes={"snow": "ice"}, steps=0)
    filit_jax.save_pack(filit_jax.pack(model, ["sea", "frost", "ice"]), tmp_path / "pack")
    assert b"snow" not in (tmp_path / "pack").read_bytes()
    assert filit_jax.load_pack(tmp_path / "pack").class_info[1].blended_from == ("grass",)
    assert filit_jax.pack(model, ["sea", "snow"]).class_info[0].learned_beside == ("snow",)
    filit_jax.save(filit_jax.forget(model, ["snow"]), tmp_path / "model")
    assert b"snow" not in (tmp_path / "model").read_bytes()

    # Release 0.1.0 wrote such packs.
    telling = dataclasses.replace(filit_jax.pack(coast, ["sea"]), class_info=coast.class_info[-1:])
    assert filit_jax.add(base, telling).class_info[-1].learned_beside == ()


def test_thousands_of_classes_record_only_what_their_own_shots_showed(base, tmp_path):
    names = ["unlabelled", *(f"a long name for class number {n}" for n in range(3000))]
    crowd = np.arange(1, 2999).reshape(2, -1)
    maps = [*np.resize(crowd, (12, 16, 16)), np.tile([2999, 3000], (16, 8))]
    shots = Dataset.from_arrays(names, [np.zeros((16, 16, 3), np.uint8)] * 13, maps)
    grown = filit_jax.learn(base, shots, tiny.config("learn.zoom=false"), steps=0)
    filit_jax.save(grown, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 10e6
    loaded = filit_jax.load(tmp_path / "model")
    assert loaded.class_info == grown.class_info
    assert loaded.class_info[-1].learned_beside == (names[-2],)
    # The first class has no room to list the 200th, which shares its photo.
    traces = influenced(loaded, [names[200]])
    assert names[1] in traces and names[-1] not in traces


def test_a_wrong_base_a_clash_and_damage_are_refused(base, snowy, base_file, tmp_path):
    pack = filit_jax.pack(snowy, ["snow"])
    with pytest.raises(FilitError, match="is for the base"):
        filit_jax.add(filit_jax.train(tiny.blocks(), tiny.config(), steps=0), pack)
    with pytest.raises(FilitError, match="already has 'snow'"):
        filit_jax.add(snowy, pack)
    for spoil in (lambda table: table * np.nan, lambda table: table[..., :-1]):
        with pytest.raises(FilitError, match="The pack is damaged"):
            filit_jax.add(
                base, dataclasses.replace(pack, modulation=jax.tree.map(spoil, pack.modulation))
            )
    path = tmp_path / "pack"
    filit_jax.save_pack(pack, path)
    content = path.read_bytes()
    for damaged, message in (
        (content[:-1], "cut short"),
        (content[:-4] + b"\1\2\3\4", "do not agree"),
        (content.replace(b"snow", b"show"), "do not agree"),
        (base_file.read_bytes(), "where a pack is needed"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(FilitError, match=message):
            filit_jax.load_pack(path)


def test_pack_format_1_still_opens_and_fits_its_base():
    model = filit_jax.load(FIXTURES / "model-format-1.safetensors")
    pack = filit_jax.load_pack(FIXTURES / "pack-format-1.safetensors")
    again = filit_jax.add(filit_jax.forget(model, ["snow"]), pack)
    tiny.assert_same_bits(again.tensors(), model.tensors())
    assert again.class_info == model.class_info


def test_learning_and_then_forgetting_gives_back_the_original_file(base_file, coast, tmp_path):
    filit_jax.save(filit_jax.forget(coast, ["sea", "snow"]), tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == base_file.read_bytes()


def test_a_blend_mixes_rows_and_can_be_learned_beside(snowy):
    mixed = filit_jax.blend(snowy, "grass", "snow", "frost", 0.25)
    for table in jax.tree.leaves(mixed.modulation):
        np.testing.assert_allclose(table[5], 0.75 * table[2] + 0.25 * table[4], atol=1e-6)
    shots = tiny.blocks("sea", names=("unlabelled", "sky", "frost"))
    assert filit_jax.learn(mixed, shots, tiny.config()).class_info[-1].learned_beside == ("frost",)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: filit_jax.forget(m, ["sky"]), "'sky' is a base class"),
        (lambda m: filit_jax.pack(m, ["sky"]), "'sky' is a base class"),
        (lambda m: filit_jax.forget(m, ["lava"]), "has no class 'lava'"),
        (lambda m: filit_jax.blend(m, "sky", "snow", "Grass"), "already has 'Grass'"),
        (lambda m: filit_jax.blend(m, "sky", "snow", "x", float("nan")), "from 0 to 1"),
    ],
)
def test_a_mistake_is_explained(call, message, snowy):
    with pytest.raises(FilitError, match=message):
        call(snowy)


def test_sending_a_class_to_a_colleague_and_erasing_it(base, base_file, coast, tmp_path):
    def filit(line, **options):
        return tiny.filit(*line.split(), cwd=tmp_path, **options).stdout

    filit_jax.save(coast, tmp_path / "mine")
    filit_jax.save(base, tmp_path / "base")
    filit("pack mine --class snow sea --out sent")
    assert json.loads(filit("info sent --json"))["classes"] == ["snow", "sea"]
    filit("add base sent --out theirs")
    filit("blend theirs snow grass --name frost --out mixed")
    assert filit("verify mine mixed").splitlines() == [
        "Identical (6): unlabelled, sky, grass, brick, snow, sea",
        "Only in mixed (1): frost",
    ]
    assert "and kept: sea, frost." in filit("forget mixed --class snow --out erased")
    assert b"snow" not in (tmp_path / "erased").read_bytes()
    np.testing.assert_array_equal(
        picture(filit_jax.load(tmp_path / "erased"), "sea"), picture(coast, "sea")
    )

    filit_jax.save(filit_jax.learn(base, tiny.blocks("snow"), steps=0), tmp_path / "other")
    assert "Different (1): snow" in filit("verify mine other", status=1)


def test_no_class_is_identical_on_another_base(snowy):
    params = jax.tree.map(lambda weight: weight * np.float32(1.001), snowy.params)
    result = filit_jax.compare(snowy, dataclasses.replace(snowy, params=params))
    assert (result.identical, result.different) == ([], snowy.classes)
