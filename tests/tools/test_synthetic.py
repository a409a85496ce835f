import numpy as np

import filit_jax
from filit_jax.data.views import View
from tests import tiny
from tools import benchmark_synthetic


def test_a_pasted_object_is_labelled_where_its_pixels_are():
    mask = np.zeros((64, 64), bool)
    mask[10:30, 20:50] = True
    source = View(np.where(mask[..., None], np.uint8([255, 0, 0]), np.uint8(0)), mask)
    own = np.zeros((48, 80), bool)
    own[:2, :2] = True
    target = View(np.zeros((48, 80, 3), np.uint8), own)
    for seed in range(10):
        photo, labels = benchmark_synthetic.pasted(source, target, np.random.default_rng(seed))
        np.testing.assert_array_equal(labels, (photo[..., 0] > 127) | own)
        assert 10 * 15 <= (photo[..., 0] > 127).sum() <= 30 * 45
    assert own.sum() == 4


def test_no_outline_of_the_test_part_is_drawn(styled, tmp_path):
    (pair,) = tiny.blocks(count=1, shape=(32, 48)).pairs
    outline = np.zeros((32, 48), int)
    outline[20:26, 20:26] = 1
    one = filit_jax.Dataset.from_arrays(("unlabelled", "snow"), [pair.photo()], [outline])
    for part in ("train", "test"):
        tiny.write(one, tmp_path / part)
    for file in list((tmp_path / "test").glob("*/*.png")):
        file.rename(file.with_stem("held-out"))
    shots = benchmark_synthetic._examples(filit_jax.read_dataset(tmp_path))
    model = filit_jax.blend(styled, "grass", "brick", "snow")
    views = benchmark_synthetic.drawn(model, tmp_path, shots, 0, flat=False)
    assert len(views) == 10  # The one shot's variations.


def test_iou_pools_the_pixels_of_all_photos():
    found = [np.array([True, True, False]), np.array([False, False, False])]
    true = [np.array([True, False, False]), np.array([True, True, False])]
    assert benchmark_synthetic.iou(found, true) == 1 / 4
