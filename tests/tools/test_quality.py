import numpy as np
import pytest

from tools import benchmark_few_shot, quality


def test_a_window_is_square_and_stays_inside():
    mask = np.zeros((40, 60), bool)
    mask[10:26, 28:32] = True
    assert quality.window_around(mask) == np.s_[8:28, 20:40]
    mask[39, 59] = True
    assert quality.window_around(mask) == np.s_[0:40, 20:60]


def test_bands_fill_only_what_is_unlabelled():
    labels = np.zeros((6, 2), int)
    labels[1:5, 1] = 9
    filled = quality.over_bands(labels, [4, 4, 7])
    assert filled.T.tolist() == [[4, 4, 4, 4, 7, 7], [4, 9, 9, 9, 9, 7]]


@pytest.mark.parametrize(("name", "pools"), [("facades", 1), ("fashion", 5)])
def test_shots_and_choosing_and_reporting_share_no_photo(name, pools, real_data):
    choosing, reporting = (benchmark_few_shot.read_task(name, real_data, r) for r in (False, True))
    parts = choosing.shots(10, 0), choosing.scored, reporting.scored
    photos = [pair.checksum for part in parts for pair in part.pairs]
    assert len(set(photos)) == len(photos)
    assert len(choosing.shots(5, 1)) == 5 * pools
