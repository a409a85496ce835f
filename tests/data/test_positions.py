import numpy as np
import pytest
from scipy import ndimage

from filit_jax.data.positions import positional_map


def one_object_at_a_time(labels):
    offsets = np.zeros((*labels.shape, 2))
    for value in set(labels.ravel()) - {0}:
        objects, count = ndimage.label(labels == value, np.ones((3, 3)))
        for number in range(1, count + 1):
            points = np.argwhere(objects == number)
            points = points - points.mean(0)
            offsets[objects == number] = points / (np.abs(points).max(0) + 1e-5)
    return offsets


@pytest.mark.parametrize("seed", range(40))
def test_it_equals_a_loop_over_objects(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, random.integers(1, 5), random.integers(1, 12, 2))
    labels = labels.repeat(random.integers(1, 4), 0).repeat(random.integers(1, 4), 1)
    np.testing.assert_allclose(positional_map(labels), one_object_at_a_time(labels), atol=1e-5)
