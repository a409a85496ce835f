import numpy as np
import pytest
from scipy import stats

from filit_jax.data.views import View
from filit_jax.methods.filit.extras.lighting import Lighting


def lit(level, sky_rows=4, warmth=0):
    """A bright sky over dark ground, `level` brighter than usual."""
    labels = np.full((16, 16), 2, np.int16)
    labels[:sky_rows] = 1
    photo = np.array([0, 180, 60])[labels][..., None] + level + np.array([warmth, 0, -warmth])
    return View(photo.astype(np.uint8), labels)


def noise(views, lighting=None, repeats=1):
    lighting, random = lighting or Lighting.of(views, 3), np.random.default_rng(0)
    return np.array([lighting.describe(view, random)["lighting"] for view in views * repeats])


def test_the_first_entry_follows_the_light_and_not_the_share_of_sky():
    views = [lit(10 * i, sky_rows=14 - 2 * i) for i in range(6)] + [lit(25, r) for r in (2, 14)]
    assert views[0].photo.mean() > views[5].photo.mean()
    assert (np.diff(noise(views)[:6, 0]) > 0).all()


def test_the_second_entry_follows_the_warmth():
    views = [lit(level, warmth=warmth) for level in (0, 30) for warmth in (-9, 9)]
    assert np.sign(noise(views)[:, 1]).tolist() == [-1, 1, -1, 1]


@pytest.mark.parametrize("count", [1, 3, 300])
def test_every_entry_is_standard_normal_over_any_number_of_photos(count):
    random = np.random.default_rng(1)
    views = [lit(random.integers(40), warmth=random.integers(-9, 9)) for _ in range(count)]
    for entry in noise(views, repeats=1200 // count).T:
        assert stats.kstest(entry, "norm").statistic < 0.06


def test_unlabelled_pixels_do_not_count():
    views = [lit(10 * i) for i in range(4)]
    for index, view in enumerate(views):
        view.labels[8:], view.photo[8:] = 0, 255 - 80 * index
    assert (np.diff(noise(views)[:, 0]) > 0).all()
    assert np.isfinite(noise([View(views[0].photo, views[0].labels * 0)])).all()
