import dataclasses
import functools
import logging

import jax
import numpy as np
import pytest

import filit_jax
from filit_jax.data.dataset import Dataset
from filit_jax.data.views import View
from filit_jax.errors import FilitError
from filit_jax.methods.filit import learning, transfer
from filit_jax.model.editing import influenced
from filit_jax.model.labelling import pseudo_label
from filit_jax.nets.perceptual import Perceptual
from filit_jax.training import step
from tests import tiny


def assert_nothing_forgotten(models):
    last = models[-1]
    for model in models[:-1]:
        rows = len(model.classes)
        # Every class of that model, in stripes.
        labels = np.broadcast_to(np.arange(24) % rows, (16, 24))
        np.testing.assert_array_equal(last.generate(labels, 3), model.generate(labels, 3))
        older = jax.tree.map(lambda table, rows=rows: table[:rows], last.modulation)
        tiny.assert_same_bits(last.tensors() | {"modulation": older}, model.tensors())


def three_tasks(base):
    """The shots show base classes, and the last ones the first task's class too."""
    models = [base]
    for shots in (
        tiny.blocks("snow"),
        tiny.blocks("rust"),
        tiny.blocks("sea", names=("unlabelled", "snow", "grass")),
    ):
        models.append(filit_jax.learn(models[-1], shots, tiny.config()))
    return models


def test_nothing_is_forgotten_over_several_tasks(base):
    models = three_tasks(base)
    assert models[-1].classes == [*base.classes, "snow", "rust", "sea"]
    assert [info.learned_beside for info in models[-1].class_info[4:]] == [(), (), ("snow",)]
    assert_nothing_forgotten(models)


def test_that_check_fails_if_the_mask_is_let_loose(base, monkeypatch):
    strict = learning.mask_rows
    monkeypatch.setattr(learning, "mask_rows", lambda rows: strict(np.ones(rows.shape, bool)))
    # The step with the true mask is cached under an equal config.
    uncached = step.parallel_step.__wrapped__
    monkeypatch.setattr("filit_jax.training.trainer.parallel_step", functools.cache(uncached))
    with pytest.raises(AssertionError):
        assert_nothing_forgotten(three_tasks(base))


def test_that_check_fails_if_the_statistics_are_let_loose(base, monkeypatch):
    strict = learning.partition
    monkeypatch.setattr(
        learning,
        "partition",
        lambda model, rows: dataclasses.replace(strict(model, rows), train_statistics=True),
    )
    with pytest.raises(AssertionError):
        assert_nothing_forgotten(three_tasks(base))


def test_learning_moves_a_class_towards_its_photos(base):
    shots = tiny.blocks("snow", names=("unlabelled", "x", "y")).in_rows_of(["unlabelled", "snow"])
    labels = shots.in_rows_of([*base.classes, "snow"]).pairs[0].labels()
    before, after = (
        np.abs(
            filit_jax.learn(base, shots, tiny.config(), steps=steps).generate(labels)[labels == 4]
            - 250.0
        ).mean()
        for steps in (0, 150)
    )
    assert after < 0.7 * before


def test_the_discriminator_labels_the_surroundings_of_an_outline(trained):
    pair = tiny.blocks(seed=4, shape=(16, 40)).pairs[0]
    truth = pair.labels()
    outline = np.where(truth == 3, 9, 0).astype(np.int16)
    guessed = pseudo_label(View(pair.photo(), outline), trained).labels
    np.testing.assert_array_equal(guessed == 9, truth == 3)
    assert guessed.all()
    assert (guessed == truth)[(truth == 1) | (truth == 2)].mean() > 0.85


def test_the_anchor_keeps_an_outlined_class_from_spilling_over_its_neighbours(trained):
    shots = tiny.blocks("snow")
    labels = shots.in_rows_of([*trained.classes, "snow"]).pairs[0].labels()
    donor, held, free = (
        filit_jax.learn(
            trained, shots.in_rows_of(["unlabelled", "snow"]), tiny.config(*tiny.CRITIC, *settings)
        )
        .generate(labels)
        .astype(float)
        for settings in (
            ["learn.steps=0"],
            ["learn.steps=150", "learn.anchor_weight=40"],
            ["learn.steps=150", "learn.anchor_weight=0"],
        )
    )
    assert np.abs(held - donor)[labels != 4].mean() < 0.7 * np.abs(free - donor)[labels != 4].mean()
    assert held[labels == 4].mean() > donor[labels == 4].mean() + 50


def test_a_negative_zero_in_an_older_row_survives_the_average(base):
    tables = jax.tree.map(
        lambda table: np.where(table > 1, np.float32(-0.0), table), base.modulation
    )
    signed = dataclasses.replace(base, modulation=tables)
    assert_nothing_forgotten([signed, filit_jax.learn(signed, tiny.blocks("snow"), tiny.config())])


def test_twenty_tasks_compile_the_step_once(base, caplog):
    step.parallel_step.cache_clear()
    model = base
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        for number in range(20):
            model = filit_jax.learn(
                model, tiny.blocks(f"thing {number}", 1 + number % 3), tiny.config(), seed=number
            )
    compiled = [
        r for r in caplog.messages if r.startswith("Compiling") and "uint8[2,1,16,16,3]" in r
    ]
    assert (len(model.classes), len(compiled)) == (24, 1)


@pytest.mark.parametrize(("thing", "donor"), [("moss", "grass"), ("rust", "brick"), ("sea", "sky")])
def test_a_look_alike_starts_as_its_donor(thing, donor, base):
    grown = filit_jax.learn(base, tiny.blocks(thing), steps=0)
    assert grown.class_info[-1].donor == donor
    for table in jax.tree.leaves(grown.modulation):
        np.testing.assert_array_equal(table[-1], table[base.classes.index(donor)])


def test_unlabelled_and_classes_without_pixels_are_never_donors():
    perceptual = Perceptual("pyramid", (1.0,))
    labels = np.repeat([[0, 1]], 4, 0).repeat(2, 1)
    photo = np.where(labels[..., None] == 0, 128, 255).repeat(3, 2).astype(np.uint8)
    known = transfer.prototypes([View(photo, labels)], 3, 4, perceptual, {})
    # White is 1, in three of nine channels; the one edge falls in the unlabelled half.
    np.testing.assert_allclose(known, [[0] * 9, [1 / 9] * 3 + [0] * 6, [0] * 9], atol=1e-7)
    assert transfer.nearest_donors(np.zeros((1, 9)), known).tolist() == [1]


def test_a_named_donor_may_be_a_learned_class_which_the_new_one_then_continues(base, tmp_path):
    snowy = filit_jax.learn(base, tiny.blocks("snow"), tiny.config(), donor="Brick")
    assert snowy.class_info[-1].donor == "brick"
    copied = filit_jax.learn(snowy, tiny.blocks("moss"), donor="snow", steps=0)
    for table in jax.tree.leaves(copied.modulation):
        np.testing.assert_array_equal(table[-1], table[-2])

    mossy = filit_jax.learn(snowy, tiny.blocks("moss"), tiny.config(), donor="snow")
    assert (mossy.class_info[-1].donor, mossy.class_info[-1].continues) == ("brick", ("snow",))
    assert_nothing_forgotten([snowy, mossy])
    filit_jax.save(mossy, tmp_path / "model")
    assert filit_jax.load(tmp_path / "model").class_info == mossy.class_info

    assert influenced(mossy, ["snow"]) == ["moss"]
    filit_jax.save(filit_jax.forget(mossy, ["snow"]), tmp_path / "forgot")
    filit_jax.save_pack(filit_jax.pack(mossy, ["moss"]), tmp_path / "pack")
    for name in ("forgot", "pack"):
        assert b"snow" not in (tmp_path / name).read_bytes()
    both = filit_jax.add(base, filit_jax.pack(mossy, ["snow", "moss"]))
    assert both.class_info == mossy.class_info


def test_without_transfer_rows_start_afresh(base):
    grown = filit_jax.learn(base, tiny.blocks("moss"), tiny.config("learn.transfer=false"))
    assert grown.class_info[-1].donor is None
    assert_nothing_forgotten([base, grown])


@pytest.mark.parametrize("batch_size", [1, 10])
def test_one_shot_works_at_any_batch_size(batch_size, base):
    shots, config = tiny.blocks("snow", 1), tiny.config(f"learn.batch_size={batch_size}")
    rows = [
        filit_jax.learn(base, shots, config, steps=s).modulation["stem"]["labels"][-1]
        for s in (0, 6)
    ]
    assert np.isfinite(rows).all()
    assert not np.array_equal(*rows)


def test_classes_are_matched_by_name_and_can_be_chosen_and_renamed(base):
    shots = tiny.blocks("snow", names=("unlabelled", " SKY ", "moss"))
    assert filit_jax.learn(base, shots, steps=0).classes[4:] == ["moss", "snow"]
    assert filit_jax.learn(base, shots, classes=["Snow"], steps=0).classes[4:] == ["snow"]
    assert filit_jax.learn(base, shots, classes={"sky": "sky/2"}, steps=0).classes[4:] == ["sky/2"]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (None, "already has every class"),
        (["brick"], "already has 'brick'"),
        (["lava"], "No photo shows the class 'lava'"),
        (["unlabelled"], "No photo shows"),
        ({"sky": "x", "grass": "X"}, "also the name of another"),
    ],
)
def test_nothing_to_learn_is_explained(classes, message, base):
    with pytest.raises(FilitError, match=message):
        filit_jax.learn(base, tiny.blocks(), classes=classes)


def test_a_small_outline_in_a_12_megapixel_photo_is_learned(trained, caplog):
    photo, labels = np.full((3000, 4000, 3), 30, np.uint8), np.zeros((3000, 4000), np.uint8)
    photo[2000:2040, 700:730], labels[2000:2040, 700:730] = 250, 1
    shots = Dataset.from_arrays(["unlabelled", "snow"], [photo], [labels])
    with caplog.at_level(logging.INFO, "filit_jax"):
        grown = filit_jax.learn(trained, shots, tiny.config(*tiny.CRITIC), steps=400)
    assert "Zooming in on 'snow'" in caplog.text
    drawn = np.zeros((16, 24), int)
    drawn[6:11, 8:12] = 4
    assert grown.generate(drawn)[7:10, 9:11].mean() > 200  # Its rim blends with the void.


def test_a_local_weight_file_is_found_again_but_its_path_is_not_in_the_model(tmp_path):
    weights = tiny.write_vgg(tmp_path / "mine.safetensors", "vgg19", stages=1)
    config = tiny.config(
        "perceptual.network=vgg19", "perceptual.level_weights=(1,)", f"perceptual.weights={weights}"
    )
    model = filit_jax.train(tiny.blocks(), config, steps=1)
    filit_jax.save(model, tmp_path / "model.safetensors")
    assert tmp_path.name.encode() not in (tmp_path / "model.safetensors").read_bytes()
    assert filit_jax.learn(model, tiny.blocks("moss"), steps=0).class_info[-1].donor == "grass"

    tiny.write_vgg(weights, "vgg19", stages=1, seed=1)
    with pytest.raises(FilitError, match="not the vgg19 weights that the model was trained with"):
        filit_jax.learn(model, tiny.blocks("moss"), steps=0)
    elsewhere = dataclasses.replace(model.perceptual, source="theirs.safetensors")
    with pytest.raises(FilitError, match=r"Set perceptual\.weights"):
        filit_jax.learn(dataclasses.replace(model, perceptual=elsewhere), tiny.blocks("moss"))
