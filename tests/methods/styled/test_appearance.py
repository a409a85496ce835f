import numpy as np
import pytest

from filit_jax.data.views import View
from filit_jax.methods.styled.appearance import Regions, measure
from filit_jax.methods.styled.examples import ShotCrops, StyledCrops
from filit_jax.methods.styled.palettes import palettes


def halves(left, right, rows=(1, 3)):
    photo = np.concatenate([np.broadcast_to(half, (32, 16, 3)) for half in (left, right)], 1)
    return View(photo.astype(np.uint8), np.repeat(np.int16(rows), 16)[None].repeat(32, 0))


def test_an_appearance_is_a_colour_its_slope_and_its_spreads():
    ramp = np.linspace(0, 255, 32)[:, None, None]
    stripes = np.where(np.arange(16)[:, None] % 2, 255, 0)
    regions = measure(halves(ramp * [1, 0, 0], stripes))
    np.testing.assert_array_equal(regions.rows, [1, 3])
    np.testing.assert_array_equal(regions.shares, [0.5, 0.5])
    red, striped = regions.appearances
    np.testing.assert_allclose(red[:3], [0, -1, -1], atol=0.01)
    np.testing.assert_allclose(red[3:6], [0.88, 0, 0], atol=0.01)  # 1, less the ridge.
    contrast, down, across = np.exp(striped[6:] / 0.3) - 0.1
    assert contrast * 0.25 == pytest.approx(1, abs=1e-4)
    assert down == pytest.approx(0, abs=1e-4)
    assert across * 0.08 == pytest.approx(2 * 15 / 16, abs=1e-4)
    assert not regions.table(5)[[0, 2, 4]].any()


def photo(**greys):
    rows = np.array([int(name[1:]) for name in greys])
    appearances = np.repeat(np.float32(list(greys.values()))[:, None], 9, 1)
    return Regions(rows, np.full(len(rows), 1 / len(rows)), appearances)


def test_scenes_run_from_dark_to_bright_and_a_missing_class_comes_from_a_photo_lit_alike():
    night, noon = photo(c1=-0.8, c2=-0.7), photo(c1=0.8, c2=0.6)
    dusk, morning = photo(c1=-0.6, c3=-0.5), photo(c1=0.7, c3=0.3)
    found = palettes([noon, dusk, night, morning], 5)[:, ::64, 0]
    np.testing.assert_allclose(found[1], [-0.8, -0.6, 0.7, 0.8])
    np.testing.assert_allclose(found[2], [-0.7, -0.7, 0.6, 0.6])
    np.testing.assert_allclose(found[3], [-0.5, -0.5, 0.3, 0.3])
    assert not found[[0, 4]].any()


def test_a_mirrored_crop_keeps_each_appearance_with_its_pixels():
    view = halves([255, 0, 0], [0, 0, 255], rows=(1, 2))
    crops = StyledCrops([view], 32, seed=0, flips=np.array([0, 2, 1]), num_rows=3)
    reds = set()
    for place in range(8):
        crop = crops.crop(place, 0)
        colours = crop["appearance"][crop["labels"], :3]
        np.testing.assert_allclose(colours, crop["photos"] / 127.5 - 1, atol=1e-6)
        reds.add(crop["appearance"][1, 0])
    assert reds == {-1, 1}


def test_a_shot_is_seen_at_many_sizes_among_many_neighbours():
    labels = np.zeros((64, 64), np.int16)
    labels[26:38, 26:38] = 4
    view = View(np.repeat(50 * labels[..., None], 3, -1).astype(np.uint8), labels)
    palette = np.random.default_rng(0).standard_normal((5, 256, 9), np.float32)
    crops = ShotCrops(
        [view],
        32,
        0,
        focus=(4,),
        num_rows=8,
        palette=palette,
        backdrops=np.array([1, 3]),
        zooms=(0.5, 1.15),
    )
    areas, neighbours = [], set()
    for crop in (crops.crop(place, 0) for place in range(40)):
        new = crop["labels"] == 4
        assert np.median(crop["photos"][new]) > 150
        assert crop["appearance"][4, 0] == pytest.approx(200 / 127.5 - 1)
        assert (palette[:4] == crop["appearance"][:4, None]).all((0, 2)).any()
        areas.append(new.sum())
        neighbours.add(tuple(np.unique(crop["labels"][~new])))
    assert max(areas) > 12**2 and min(areas) < 8**2
    assert neighbours == {(1,), (3,), (1, 3)}


def test_a_class_that_fills_its_shot_is_also_seen_among_neighbours():
    view = View(np.zeros((32, 32, 3), np.uint8), np.full((32, 32), 2, np.int16))
    shared = {"num_rows": 3, "palette": np.zeros((3, 256, 9), np.float32), "zooms": None}
    crops = ShotCrops([view], 32, 0, focus=(2,), backdrops=np.array([1]), **shared)
    maps = np.stack([crops.crop(place, 0)["labels"] for place in range(100)])
    shares = (maps == 2).mean((1, 2))
    assert np.unique(maps).tolist() == [1, 2]
    assert 0.45 < (shares < 1).mean() < 0.75
    assert shares.min() > 0.15


def test_a_class_of_strips_is_also_seen_as_a_wide_band_of_its_colour():
    labels = np.ones((64, 64), np.int16)
    labels[:2] = 2
    photo = np.where(labels[..., None] == 2, np.uint8([200, 40, 90]), np.uint8(0))
    view = View(photo, labels)
    shared = {"num_rows": 3, "palette": np.zeros((3, 256, 9), np.float32), "zooms": None}
    crops = ShotCrops([view], 32, 0, focus=(1, 2), backdrops=np.zeros(0), narrow=(2,), **shared)
    heights = []
    for crop in (crops.crop(place, 0) for place in range(60)):
        band = crop["labels"] == 2
        assert (crop["photos"][band] == [200, 40, 90]).all()
        assert not crop["photos"][~band].any()
        assert crop["textured"][~band].all()
        assert crop["textured"][band].sum() <= 2 * 32
        heights.append(band[:, 0].sum())
    assert max(heights) == 16 and np.median(heights) <= 2
    assert (view.labels == 2).sum() == 2 * 64
