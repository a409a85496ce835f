import dataclasses
import json
import shutil
import types
import weakref

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import filit_jax
from filit_jax.config import override
from filit_jax.data.scale import Scale, resize_photo
from filit_jax.errors import FilitError
from filit_jax.evaluation import features
from filit_jax.evaluation.evaluator import Evaluator
from filit_jax.evaluation.features import Embedder
from filit_jax.evaluation.flat_paint import FlatPaint
from filit_jax.evaluation.observation import ceiling, score
from filit_jax.evaluation.segmentation import confusion_counts
from filit_jax.evaluation.segmenter import SegmenterOptions, train_segmenter
from filit_jax.model import sampler
from filit_jax.sheets import save_png
from tests import tiny


def stand_in(classes, draw):
    """A model whose pictures are `draw(labels, seed, name)`."""
    model = dataclasses.make_dataclass("StandIn", ["classes", "generate"])
    return model(classes, lambda labels, seed, name, precision: draw(labels, seed, name))


def test_each_device_draws_its_share_just_as_the_model_does(base, monkeypatch):
    data = tiny.blocks(count=5)
    pictures = [base.generate(pair.labels(), name=pair.name) for pair in data.pairs]
    used = []
    render = sampler._compiled_render

    def noting_the_device(*arguments):
        picture = render(*arguments)
        used.append(picture.device.id)
        return picture

    monkeypatch.setattr(sampler, "_compiled_render", noting_the_device)
    embedder = types.SimpleNamespace(embed=lambda crops, cache: np.stack(list(crops)))
    evaluator = Evaluator(embedder, None, base.scale, data.classes, np.zeros(4, bool))
    observed = evaluator.observe(data, base, "", thorough=False)
    np.testing.assert_array_equal(observed.features, pictures)
    assert sorted(used) == [0, 0, 0, 1, 1]


def damaged_scores(evaluator, data, sigma):
    """The scores of the photos as they are, blurred twice over, and given to the wrong maps."""
    real = evaluator.observe(data, None, "real")
    shape = evaluator.scale.shape(*data.pairs[0].labels().shape)
    photos = {pair.name: resize_photo(pair.photo(), shape) for pair in data.pairs}
    others = dict(zip(photos, np.roll(list(photos.values()), 1, 0), strict=True))
    draws = [
        lambda _, seed, name, s=s: ndimage.gaussian_filter(photos[name], s, axes=(0, 1))
        for s in (0, sigma, 3 * sigma)
    ]
    draws.append(lambda _, seed, name: others[name])
    return [
        score(real, evaluator.observe(data, stand_in(data.classes, draw), ""), evaluator.new)
        for draw in draws
    ]


def test_distances_worsen_as_real_photos_are_blurred_or_shuffled(real_data, real_inception):
    data = filit_jax.read_dataset(real_data / "streets", part="test").select(range(0, 112, 14))
    new = np.isin(data.classes, ["car"])
    evaluator = Evaluator(Embedder("", 75), None, Scale(64, "shorter"), data.classes, new, crops=1)
    same, soft, softer, shuffled = damaged_scores(evaluator, data, 0.7)
    for scope, key in (
        ("all", "frechet"),
        ("all", "kid"),
        ("new", "frechet"),
        ("all", "scene_frechet"),
    ):
        assert same[scope][key] == pytest.approx(0, abs=1e-6)
        assert 1e-3 < soft[scope][key] < softer[scope][key]
    # The same photos in another order are the same set, but not the same objects.
    assert shuffled["all"]["frechet"] == pytest.approx(0, abs=1e-6)
    assert shuffled["new"]["scene_frechet"] > 1


def test_the_segmenter_knows_real_photos_better_than_blurred_shuffled_or_flat_ones(
    real_data, real_inception, tmp_path
):
    photos = filit_jax.read_dataset(real_data / "streets")
    data = filit_jax.read_dataset(real_data / "streets", part="test").select(range(0, 112, 14))
    scale, embedder = Scale(64, "shorter"), Embedder("", 75)
    options = SegmenterOptions(photos=20, steps=150, width=64)
    segmenter = train_segmenter(
        photos.select(range(0, 460, 23)), scale, embedder, options, tmp_path
    )
    new = np.isin(data.classes, ["car"])
    evaluator = Evaluator(embedder, segmenter, scale, data.classes, new, crops=1)
    same, soft, softer, shuffled = damaged_scores(evaluator, data, 1)
    paint = FlatPaint.of(data, scale)
    flat = ceiling(evaluator.observe(data, paint, "flat"), new)
    for key in ("miou", "accuracy"):
        assert same["all"][key] > soft["all"][key] > softer["all"][key]
        assert same["all"][key] > max(shuffled["all"][key], flat["all"][key])
    assert same["all"]["accuracy"] > 55

    (stored,) = tmp_path.iterdir()
    stored.write_bytes(b"cut")
    again = train_segmenter(photos.select(range(0, 460, 23)), scale, embedder, options, tmp_path)
    assert again.protocol == segmenter.protocol


def test_flat_paint_has_each_classs_mean_colour():
    data = tiny.blocks()
    picture = FlatPaint.of(data, Scale(16, "shorter")).generate(np.array([[1, 3]]))
    np.testing.assert_allclose(picture[0] - 2, [tiny.COLOURS["sky"], tiny.COLOURS["brick"]], atol=1)


def test_a_long_scoring_says_how_far_it_is(scored, monkeypatch):
    said, data = [], tiny.blocks(count=2)
    monkeypatch.setattr("filit_jax.progress.logger.info", lambda s, *a: said.append(s % a))
    monkeypatch.setattr("filit_jax.progress._SECONDS_BETWEEN_LINES", 0)
    embedder = Embedder(scored.evaluation.inception, 75)
    evaluator = Evaluator(embedder, None, Scale(16, "shorter"), data.classes, np.zeros(4, bool))
    evaluator.observe(data, None, "real", thorough=False)
    assert [line[:16] for line in said] == ["Scoring real 1/2", "Scoring real 2/2"]


def test_diversity_is_the_mean_difference_between_seeds(scored):
    data = tiny.blocks(count=2)
    embedder = Embedder(scored.evaluation.inception, 75)
    evaluator = Evaluator(
        embedder, None, Scale(16, "shorter"), data.classes, np.arange(4) == 3, crops=1
    )

    def draw(labels, seed, name):
        return np.repeat(np.uint8(12 * seed * (labels == 3))[..., None], 3, 2)

    seen = evaluator.observe(data, stand_in(data.classes, draw), "")
    scores = score(seen, seen, evaluator.new)
    assert (scores["all"]["diversity"], scores["new"]["diversity"]) == (12 * 64 / (16 * 24), 12)


def test_pictures_are_let_go_and_their_features_are_cached(scored, tmp_path, monkeypatch):
    embedder, alive = Embedder(scored.evaluation.inception, 75), []

    def pictures():
        for shade in range(11):
            assert sum(reference() is not None for reference in alive) <= 1
            picture = np.full((9, 7, 3), 20 * shade, np.uint8)
            alive.append(weakref.ref(picture))
            yield picture

    (tmp_path / "cache").write_bytes(b"damaged" * 100)
    first = embedder.embed(pictures(), tmp_path / "cache")
    assert len(np.unique(first, axis=0)) == 11
    monkeypatch.delattr(features, "_features")
    np.testing.assert_array_equal(embedder.embed(pictures(), tmp_path / "cache"), first)


def test_evaluate_scores_a_model_with_our_segmenter_or_an_outside_one(base_file, scored, tmp_path):
    data = tmp_path / "data"
    tiny.write(tiny.blocks(), data / "train")
    test = tiny.blocks(count=4, seed=2)
    tiny.write(test, data / "test")
    settings = [
        f"--set={s}" for s in (*tiny.SCORES, f"evaluation.inception={scored.evaluation.inception}")
    ]
    command = "evaluate", base_file, data, "--out", tmp_path, *settings
    output = tiny.filit(*command, "--before", base_file, "--set=evaluation.export=true").stdout
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert f"FID-tv75 \N{DOWNWARDS ARROW} {scores['all']['frechet']:.1f}" in " ".join(
        output.split()
    )
    assert scores["ceiling"]["all"]["miou"] > max(50, scores["all"]["miou"])
    assert list(scores["forgetting"]["all"].values()) == [0, 0, 0, 0, 4]
    assert (scores["protocol"]["test_photos"], scores["protocol"]["segmenter"]["photos"]) == (4, 6)

    # An outside segmenter, with its own numbering, that is right on photos and sees only sky else.
    answers = tmp_path / "answers"
    for path in (tmp_path / "export/pictures").rglob("*.png"):
        truth = test.pairs[int(path.stem)].labels()
        found = 9 - (truth if path.parent.name == "real" else np.ones_like(truth))
        save_png(answers / path.parent.name / path.name, found.astype(np.uint8))
    (answers / "classes.txt").write_text("9 unlabelled\n8 Sky\n7 grass\n6 brick\n")
    tiny.filit(*command, f"--set=evaluation.predictions={answers}")
    scores, pixels = json.loads((tmp_path / "scores.json").read_text()), test.pixels.sum(axis=0)
    assert scores["ceiling"]["all"]["miou"] == scores["ceiling"]["all"]["accuracy"] == 100
    assert scores["all"]["accuracy"] == pytest.approx(100 * pixels[1] / pixels[1:].sum())
    shutil.rmtree(answers / "drawn")
    errors = tiny.filit(*command, f"--set=evaluation.predictions={answers}", status=1).stderr
    assert "no prediction drawn/00000.png" in errors


def test_without_a_training_part_no_photo_both_trains_and_tests_the_segmenter(
    base, scored, monkeypatch
):
    data, trained, counted = tiny.blocks(count=5), set(), set()

    def train(photos, *arguments):
        trained.update(pair.labels().astype(int).tobytes() for pair in photos.pairs)
        return train_segmenter(photos, *arguments)

    def count(truth, *arguments):
        counted.add(truth.astype(int).tobytes())
        return confusion_counts(truth, *arguments)

    monkeypatch.setattr("filit_jax.api.evaluation.train_segmenter", train)
    monkeypatch.setattr("filit_jax.evaluation.evaluator.confusion_counts", count)
    protocol = filit_jax.evaluate(base, data, config=scored)["protocol"]
    assert (len(trained), len(counted), trained & counted) == (3, 2, set())
    assert (protocol["segmenter"]["photos"], protocol["segmented_photos"]) == (3, 2)


def test_pictures_are_scored_in_the_precision_that_is_set(base, scored, tmp_path):
    settings = ["runtime.precision=bfloat16", "evaluation.segmenter.steps=0"]
    data = tiny.blocks(count=2)
    scores = filit_jax.evaluate(base, data, config=override(scored, settings), export=tmp_path)
    assert scores["protocol"]["precision"] == "bfloat16"
    expected = base.generate(data.pairs[0].labels(), name="00000", precision="bfloat16")
    np.testing.assert_array_equal(Image.open(tmp_path / "pictures/drawn/00000.png"), expected)


def test_a_class_that_the_model_lacks_is_named(base):
    with pytest.raises(FilitError, match='no class "snow"'):
        filit_jax.evaluate(base, tiny.blocks("snow"))
