"""What `train` and `learn` take besides a data set and a config."""

import logging
import subprocess
import sys

import jax
import numpy as np
import pytest

import filit_jax
from filit_jax import nets
from filit_jax.errors import FilitError
from tests import tiny


def test_every_public_name_imports_on_its_own():
    program = "import filit_jax; filit_jax.losses.perceptual; from filit_jax import *"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_paths_and_names_serve_wherever_a_model_or_a_data_set_does(base, base_file, tmp_path):
    data = tiny.write(tiny.blocks(), tmp_path / "data")
    shots = tiny.write(tiny.blocks("snow"), tmp_path / "shots")
    assert filit_jax.train(str(data), tiny.config(), steps=0).classes == base.classes
    grown = tmp_path / "grown"
    filit_jax.save(filit_jax.learn(base_file, str(shots), steps=0), grown)
    filit_jax.save_pack(filit_jax.pack(grown, ["snow"]), tmp_path / "pack")
    assert filit_jax.add(base_file, tmp_path / "pack").classes == [*base.classes, "snow"]
    assert filit_jax.forget(str(grown), ["snow"]).classes == base.classes
    assert filit_jax.compare(base_file, grown).only_second == ["snow"]
    assert filit_jax.blend("starter", "road", "tree", "lawn").classes[-1] == "lawn"
    filit_jax.save(base_file, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == base_file.read_bytes()


def test_evaluate_takes_paths_and_both_parts_of_split_data(base_file, scored, tmp_path):
    tiny.write(tiny.blocks(), tmp_path / "train")
    tiny.write(tiny.blocks(count=4, seed=2), tmp_path / "test")
    scores = filit_jax.evaluate(base_file, tmp_path, config=scored, before=str(base_file))
    assert (scores["protocol"]["test_photos"], scores["protocol"]["segmenter"]["photos"]) == (4, 6)
    assert scores["forgetting"]["all"]["changed_pictures"] == 0


def test_a_base_starts_from_another_by_class_name(base):
    snowy = filit_jax.learn(base, tiny.blocks("snow"), tiny.config())
    data = tiny.blocks("lava", names=("unlabelled", "snow", "sky"))
    started = filit_jax.train(data, start=snowy, steps=0)  # With the default, far larger, config.
    assert (started.classes, started.base_rows) == (list(data.classes), 4)
    assert (started.generator, started.scale) == (base.generator, base.scale)
    tiny.assert_same_bits(started.params, base.params)
    tables = jax.tree.leaves(started.modulation), jax.tree.leaves(snowy.modulation)
    for ours, theirs in zip(*tables, strict=True):
        np.testing.assert_array_equal(ours[:3], theirs[[0, 4, 1]])
        assert not (ours[3] == theirs).any()
    ours, theirs = (model.d_variables["params"]["head"]["weights"] for model in (started, base))
    np.testing.assert_array_equal(ours[[0, 1, 3]], theirs[[0, 1, 2]])


def test_a_run_does_not_go_on_from_another_start_or_with_other_losses(base, tmp_path):
    arguments = tiny.blocks(), tiny.config()
    filit_jax.train(*arguments, steps=1, start=base, workdir=tmp_path)
    with pytest.raises(FilitError, match="the starting model was"):
        filit_jax.train(*arguments, steps=2, workdir=tmp_path)
    with pytest.raises(FilitError, match="the extra losses was"):
        filit_jax.train(*arguments, start=base, workdir=tmp_path, losses={"mine": darkness})


def test_watching_changes_nothing_and_sees_the_model_as_it_stands(base):
    seen = []
    watched = filit_jax.train(tiny.blocks(), tiny.config(), steps=12, watch=seen.append)
    assert [(now.step, now.steps) for now in seen] == [(0, 12), (5, 12), (10, 12), (12, 12)]
    tiny.assert_same_bits(watched.tensors(), base.tensors())
    shorter = filit_jax.train(tiny.blocks(), tiny.config(), steps=5)
    tiny.assert_same_bits(seen[1].model.variables, shorter.variables)


def test_scores_are_logged_as_it_trains_and_equal_those_of_evaluate(scored, tmp_path, caplog):
    config = tiny.override(scored, ["train.score_every=2", "evaluation.segmenter.steps=0"])
    test = tiny.blocks(count=4, seed=2)
    with caplog.at_level(logging.INFO, "filit_jax"):
        model = filit_jax.train(tiny.blocks(), config, steps=3, workdir=tmp_path, test=test)
    scores = filit_jax.evaluate(model, test, config=config)["all"]
    first, last = (line for line in caplog.messages if line.startswith("Step "))
    assert first.startswith("Step 2: FID")
    assert last == f"Step 3: FID-tv75 {scores['frechet']:.4g}, KID-tv75 {scores['kid']:.4g}"
    assert b"score/KID-tv75" in next(tmp_path.glob("tensorboard/events.*")).read_bytes()


def darkness(images, inputs):
    return 1000 * images.mean()


def test_an_extra_loss_is_logged_and_minimised_and_forgets_nothing(base, caplog):
    shots = tiny.blocks("snow")
    with caplog.at_level(logging.INFO, "filit_jax"):
        dark = filit_jax.learn(base, shots, tiny.config(), steps=40, losses={"mine": darkness})
    assert " mine " in caplog.text
    plain = filit_jax.learn(base, shots, tiny.config(), steps=40)
    snow = np.full((16, 24), 4)
    assert dark.generate(snow).mean() < plain.generate(snow).mean() - 20
    assert not filit_jax.compare(base, dark).different


class GatedBlock(nets.BasicBlock):
    def modulate(self, x, labels, positions):
        gates = nets.class_table(
            self, "gates", jax.nn.initializers.ones, (self.mode.num_classes, 1)
        )
        return gates[labels] * super().modulate(x, labels, positions)


class GatedGenerator(nets.Generator):
    block = GatedBlock


def test_a_custom_generator_opens_only_with_its_class(tmp_path):
    model = filit_jax.train(tiny.blocks(), tiny.config(), steps=0, generator=GatedGenerator)
    assert model.modulation["block0"]["first"]["gates"].tolist() == [[1]] * 4
    filit_jax.save(model, tmp_path / "model")
    message = 'its generator is a "GatedGenerator". Open it in Python, with that class'
    with pytest.raises(FilitError, match=message):
        filit_jax.load(tmp_path / "model")
    for line in ("info model", "generate model street-layouts --out=o", "export model --out=o"):
        assert message in tiny.filit(*line.split(), cwd=tmp_path, status=1).stderr

    loaded = filit_jax.load(tmp_path / "model", GatedGenerator)
    assert (type(loaded.generator), loaded.base_hash) == (GatedGenerator, model.base_hash)
    labels = tiny.blocks().pairs[0].labels()
    np.testing.assert_array_equal(loaded.generate(labels), model.generate(labels))


def test_the_same_weights_in_another_generator_are_another_base():
    class Edited(nets.Generator):
        pass

    config = tiny.config()
    plain = filit_jax.train(tiny.blocks(), config, steps=0)
    edited = filit_jax.train(tiny.blocks(), config, steps=0, generator=Edited)
    tiny.assert_same_bits(edited.tensors(), plain.tensors())
    assert edited.base_hash != plain.base_hash
    assert not filit_jax.compare(edited, plain).identical
