import numpy as np

from filit_jax.data.views import View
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


def test_iou_pools_the_pixels_of_all_photos():
    found = [np.array([True, True, False]), np.array([False, False, False])]
    true = [np.array([True, False, False]), np.array([True, True, False])]
    assert benchmark_synthetic.iou(found, true) == 1 / 4
