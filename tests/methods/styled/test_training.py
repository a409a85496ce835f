import json
import logging

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import filit_jax
from filit_jax.data.views import View
from filit_jax.errors import FilitError
from filit_jax.experiment import protocol, recall
from filit_jax.model import export
from filit_jax.model.labelling import pseudo_label
from filit_jax.model.sampler import noise_key
from tests import tiny
from tests.methods.filit.test_learning import assert_nothing_forgotten

CONFIG = tiny.styled_config()
LABELS = tiny.blocks().pairs[0].labels()


def mean_colour(model, name, labels=LABELS, **options):
    (row,) = model.rows_of([name])
    labels = np.where(labels == 3, row, labels)
    return model.generate(labels, **options)[labels == row].mean(0)


@pytest.fixture(scope="module")
def snow(styled):
    return filit_jax.learn(styled, tiny.blocks("snow"), CONFIG, steps=100)


def test_a_base_learns_its_classes_colours_and_to_label_photos(styled):
    for name in ("sky", "grass", "brick"):
        drawn = np.mean([mean_colour(styled, name, seed=seed) for seed in range(30)], 0)
        assert np.abs(drawn - tiny.COLOURS[name]).max() < 30, name
    photo = tiny.blocks().pairs[0].photo()
    guessed = pseudo_label(View(photo, np.zeros_like(LABELS)), styled).labels
    assert (guessed == LABELS).mean() > 0.75


def test_classes_of_nature_have_no_straight_lines(styled):
    entries = styled.modulation["input1"]["entries"] + styled.params["input1"]["entries"]
    sky, grass, brick = np.abs(entries[1:]).max(-1) > 0
    assert brick.all() and (sky == grass).all()
    assert np.flatnonzero(~grass).tolist() == [5, 6, 7, 8]


def test_nothing_is_forgotten(styled, snow):
    later = filit_jax.learn(snow, tiny.blocks("sea", names=("unlabelled", "snow", "grass")), CONFIG)
    assert_nothing_forgotten([styled, snow, later])
    assert filit_jax.compare(styled, filit_jax.forget(later, ["snow", "sea"]))[1:] == ([], [], [])


def test_a_class_starts_without_noise_or_as_its_donor_and_moves_towards_its_shots(styled, snow):
    def grain(model):
        """How much the noise maps alone change a picture that shows only the last class."""
        labels, positions, noise = model.inputs(np.full((16, 16), 4), jax.random.key(0))
        silent = noise._replace(maps=tuple(map(np.zeros_like, noise.maps)))
        draw = jax.jit(lambda noise: model.module.apply(model.variables, labels, positions, noise))
        return np.abs(draw(noise) - draw(silent)).max()

    copy = filit_jax.learn(styled, tiny.blocks("snow"), steps=0, donor="grass")
    assert copy.class_info[-1].donor == "grass" and grain(copy) > 1e-3
    before = filit_jax.learn(styled, tiny.blocks("snow"), steps=0)
    assert before.class_info[-1].donor is None and grain(before) < 1e-6
    gaps = [np.abs(mean_colour(model, "snow") - 252).mean() for model in (before, snow)]
    assert gaps[1] < 0.6 * gaps[0]


def test_seeds_give_a_class_each_of_its_shots_colours_and_a_donors_earlier_ones(styled, snow):
    def colours(model):
        return {tuple(c) for c in np.round(model.modulation["palette"][-1, :, :3] + 1)}

    shots = [tiny.blocks(name, count=1).pairs[0] for name in ("rust", "sea")]
    classes = ("unlabelled", "sky", "grass", "paint")
    data = filit_jax.Dataset.from_arrays(
        classes, [pair.photo() for pair in shots], [pair.labels() for pair in shots]
    )
    painted = filit_jax.learn(styled, data, steps=0)
    assert colours(painted) == {(1, 1, 0), (1, 1, 2)}
    blues = [mean_colour(painted, "paint", seed=seed)[2] for seed in range(8)]
    assert np.ptp(blues) > 15
    assert colours(filit_jax.learn(snow, data, steps=0, donor="snow")) == {
        *colours(painted),
        (2, 2, 2),
    }


def moss_and_stone():
    """One shot of a material, and of an object that lies on it."""
    photo = tiny.blocks("snow").pairs[0].photo()
    labels = np.ones_like(LABELS)
    labels[5:11, 8:16] = 2
    return filit_jax.Dataset.from_arrays(("unlabelled", "moss", "stone"), [photo], [labels])


@pytest.mark.parametrize(
    ("setting", "steps", "expected"), [(6, None, [9]), (6, 4, [4]), (0, None, [])]
)
def test_more_classes_get_more_steps_unless_a_call_names_them(styled, setting, steps, expected):
    config = tiny.styled_config(f"learn.steps={setting}", "learn.added_steps=3")
    reports = []
    filit_jax.learn(styled, moss_and_stone(), config, steps=steps, watch=reports.append)
    assert [report.step for report in reports[-1:]] == expected


def test_a_tasks_discriminator_trains_and_teaches_but_is_not_kept(styled, snow):
    def rows(rate):
        config = tiny.styled_config(f"learn.d_rate={rate}")
        return filit_jax.learn(styled, tiny.blocks("snow"), config).modulation["input2"]["entries"]

    assert not np.array_equal(rows(0.0), rows(0.01))
    jax.tree.map(np.testing.assert_array_equal, snow.d_variables, styled.d_variables)


def test_a_class_that_runs_past_the_frame_learns_as_a_material(styled):
    shots = moss_and_stone()
    before, after = (filit_jax.learn(styled, shots, CONFIG, steps=steps) for steps in (0, 1))
    assert [info.material for info in after.class_info[-2:]] == [True, False]
    grain = [model.modulation["input2"]["entries"][-2:] for model in (before, after)]
    moss, stone = np.abs(np.subtract(*grain)).max((1, 2))
    # Adam's first update is the rate, whatever the gradient.
    assert moss / stone == pytest.approx(7 / 0.6, 0.01)


def test_an_object_learns_no_fine_stripes_and_no_straight_lines(styled):
    shots = moss_and_stone()
    before, after = (filit_jax.learn(styled, shots, CONFIG, steps=steps) for steps in (0, 1))

    def unchanged(layer):
        """Moss's and stone's noise entries: white noise, four of stripes, then four of lines."""
        entries = [model.modulation[layer]["entries"][-2:, :9] for model in (before, after)]
        return [np.flatnonzero(same).tolist() for same in np.equal(*entries).all(-1)]

    assert unchanged("input0") == [[], [5, 6, 7, 8]]  # At a stride of 4.
    assert unchanged("input1") == [[], [1, 2, 3, 4, 5, 6, 7, 8]]  # At a stride of 2.


def test_a_task_has_a_texture_weight_of_its_own(styled):
    def rows(*settings):
        model = filit_jax.learn(styled, tiny.blocks("snow"), tiny.styled_config(*settings), steps=2)
        return model.modulation["input2"]["entries"][-1]

    np.testing.assert_array_equal(rows("train.texture_weight=50"), rows())
    assert not np.array_equal(rows("learn.texture_weight=50"), rows())


def test_a_chosen_colour_changes_its_class_alone(styled):
    plain = styled.generate(LABELS).astype(int)
    same = [styled.generate(LABELS, colours={"Brick": c}) for c in ("#5a96f0", (90, 150, 240))]
    np.testing.assert_array_equal(*same)
    change = same[0] - plain
    inner = ndimage.binary_erosion(LABELS == 3)
    assert np.abs(same[0][inner].mean(0) - (90, 150, 240)).max() < 20
    assert np.median(np.abs(change[LABELS != 3])) < 5
    np.testing.assert_array_equal(styled.generate(LABELS), plain)


@pytest.mark.parametrize("colour", ["#12", "#11223344", "nothing", (1, 2), (0, 0, 256), (0.5,) * 3])
def test_what_is_no_colour_is_refused(styled, colour):
    with pytest.raises(FilitError, match="is not a colour"):
        styled.generate(LABELS, colours={"sky": colour})


def test_filits_own_generator_refuses_colours(base):
    with pytest.raises(FilitError, match="no colour to choose"):
        base.generate(LABELS, colours={"sky": "red"})


def test_the_plain_module_and_the_export_draw_what_generate_does(snow):
    labels = np.where(LABELS == 3, 4, LABELS).astype(np.int32)
    exported = jax.export.deserialize(bytearray(export.export(snow, *labels.shape)))
    picture = np.asarray(exported.call(labels, noise_key(5, "")), int)
    assert np.abs(picture - snow.generate(labels, 5, precision="float32")).max() <= 1


def test_a_stopped_run_resumes_to_the_same_model(tmp_path):
    whole = filit_jax.train(tiny.blocks(), CONFIG, steps=4)
    filit_jax.train(tiny.blocks(), CONFIG, steps=2, workdir=tmp_path)
    resumed = filit_jax.train(tiny.blocks(), CONFIG, steps=4, workdir=tmp_path)
    tiny.assert_same_bits(resumed.tensors(), whole.tensors())


def test_a_base_starts_from_another_with_palettes_of_its_own_data(styled):
    model = filit_jax.train(tiny.blocks("snow"), CONFIG, steps=1, start=styled)
    assert np.abs(mean_colour(model, "grass") - tiny.COLOURS["grass"]).max() < 30
    assert model.modulation["palette"][3, :, :3].min() > 0.9


def test_the_commands_learn_show_their_work_and_take_colours(styled, tmp_path, caplog):
    filit_jax.save(styled, tmp_path / "base")
    outlines = tiny.blocks("snow").in_rows_of(["unlabelled", "snow"])
    tiny.write(outlines, tmp_path / "shots")
    settings = [f"--set=learn.{s}" for s in ("batch_size=2", "steps=6")]
    for _ in range(2):  # Its own sheet is not in the way.
        done = tiny.filit("learn", "base", "shots", "--out=m.safetensors", *settings, cwd=tmp_path)
    assert "m-sheet.png shows" in done.stdout
    sheet = np.asarray(Image.open(tmp_path / "m-sheet.png"))
    assert sheet.shape == (4 * (128 + 22) + 4, 5 * 132 + 4, 3)
    (tmp_path / "other-sheet.png").write_text("mine")
    done = tiny.filit("learn", "base", "shots", "--out=other", cwd=tmp_path, status=1)
    assert "is not a sheet" in done.stderr and not (tmp_path / "other").exists()

    draw = "generate", "m.safetensors", "shots", "--out=set", "--dataset"
    with caplog.at_level(logging.WARNING):
        done = tiny.filit(*draw, "--colour", "snow = #ff8040", cwd=tmp_path)
    assert done.stderr.count("--onto") == 1
    entry = json.loads((tmp_path / "set/manifest.jsonl").read_text().splitlines()[0])
    assert entry["colours"] == {"snow": [255, 128, 64]}
    model = filit_jax.load(tmp_path / "m.safetensors")
    labels = outlines.in_rows_of(model.classes).pairs[0].labels()
    expected = model.generate(labels, name=entry["map"], colours=entry["colours"])
    np.testing.assert_array_equal(Image.open(tmp_path / "set" / entry["image"]), expected)
    for words, message in (
        ((), "begun with another colours"),
        (("--colour=snow",), "takes CLASS=#RRGGBB"),
        (("--colour=lava=red",), "no class 'lava'"),
        (("--colour=snow=red", "--colour=Snow=blue"), "two colours"),
    ):
        assert message in tiny.filit(*draw, *words, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("donor", [None, "grass"])
def test_an_experiments_sheet_shows_a_class_as_it_started(styled, donor):
    start, learned = (
        filit_jax.learn(styled, tiny.blocks("snow"), steps=steps, donor=donor) for steps in (0, 2)
    )
    shown = recall.before_training(styled, learned, seed=0)
    jax.tree.map(np.testing.assert_array_equal, shown.modulation, start.modulation)


def test_an_experiment_trains_it_but_has_no_ablations_of_it(tmp_path):
    tiny.write(tiny.blocks(), tmp_path / "base")
    tiny.write(tiny.blocks("snow"), tmp_path / "snow")
    data = f"data.root={tmp_path}", "data.base=base", "tasks.folders=('snow',)"
    config = tiny.styled_config(*data, "tasks.folder_shots=2", "train.steps=2")
    assert not protocol.run(config, tmp_path / "run").forgot
    assert filit_jax.load(tmp_path / "run/models/task01.safetensors").has_colours
    with pytest.raises(FilitError, match="Use the preset small"):
        protocol.run(tiny.override(config, ["experiment.variants='no-conv'"]), tmp_path / "other")


@pytest.mark.parametrize(
    "settings",
    [
        ("generator.widths=(4,4,4)", "generator.strides=(4,4,1)"),
        ("generator.adaptive_conv=false",),
        ("generator.depths=(1,)",),
        ("perceptual.level_weights=(1,)",),
        ("train.crop=12",),
    ],
)
def test_settings_that_it_cannot_follow_are_refused(settings):
    with pytest.raises(FilitError, match=settings[-1].partition("=")[0]):
        filit_jax.train(tiny.blocks(), tiny.styled_config(*settings), steps=0)
