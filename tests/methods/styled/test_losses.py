import jax
import numpy as np
import pytest
from scipy import ndimage, spatial

from filit_jax.methods.styled import losses
from filit_jax.methods.styled.augmentation import Augmentation
from filit_jax.nets import Ops

RANDOM = np.random.default_rng(0)


def test_the_texture_loss_sums_the_two_deepest_maps_and_ignores_where_things_are():
    real = [10 * RANDOM.standard_normal((2, side, side, 5), np.float32) for side in (8, 4, 2)]
    everywhere = np.ones((2, 16, 16), bool)
    assert losses.texture(real, [np.roll(x, 1, 2) for x in real], everywhere) < 1e-4
    # Every vector of the fake is at a right angle to every one of the photo, a distance of 1.
    first, second = (np.float32(100 * np.eye(5)[axis]) for axis in (0, 1))
    real, fake = ([0 * x + vector for x in real] for vector in (first, second))
    assert losses.texture(real, fake, everywhere) == pytest.approx(2)
    left = everywhere & (np.arange(16) < 8)
    assert losses.texture(real, fake, left) == pytest.approx(1)


def test_nearest_features_are_sought_among_the_counted_ones_of_the_same_picture():
    real, fake = 10 * RANDOM.standard_normal((2, 2, 3, 4, 5), np.float32)
    counted = RANDOM.random((2, 3, 4)) < 0.6
    expected = 0
    for a, b, kept in zip(real, fake, counted, strict=True):
        distances = spatial.distance.cdist(a[kept], b[kept], "cosine")
        expected += (0.75 * distances.min(1).sum() + 0.25 * distances.min(0).sum()) / counted.size
    assert losses.nearest_features(real, fake, counted) == pytest.approx(expected, 1e-4)
    assert losses.nearest_features(real, real[:, ::-1], np.ones_like(counted)) < 1e-4


def test_the_adversarial_loss_is_the_logistic_one_over_all_heads():
    scores = [np.zeros((1, 2, 2)), np.full((1, 1, 1), np.log(3))]
    everywhere = np.ones((1, 4, 4), bool)
    as_real, as_fake = (losses.adversarial(scores, everywhere, real) for real in (True, False))
    assert as_real == pytest.approx(-np.log([1 / 2, 3 / 4]).mean())
    assert as_fake == pytest.approx(-np.log([1 / 2, 1 / 4]).mean())


def test_a_patch_weighs_as_much_as_its_counted_pixels():
    logits = np.log([[[1, 3, 7], [9, 9, 9]]])
    counted = np.zeros((1, 4, 6), bool)
    counted[0, :2, 2:5] = True  # All of the second patch, and half of the third.
    expected = (np.log(4) + np.log(8) / 2) / 6
    assert losses.adversarial([logits], counted, as_real=False) == pytest.approx(expected)


def test_the_perceptual_loss_counts_only_the_marked_pixels():
    real = [RANDOM.standard_normal((2, side, side, 3), np.float32) for side in (4, 2)]
    fake = [RANDOM.standard_normal(x.shape, np.float32) for x in real]
    left = np.broadcast_to(np.arange(8) < 4, (2, 8, 8))
    gaps = [np.abs(a - b)[:, :, : a.shape[2] // 2].mean() for a, b in zip(real, fake, strict=True)]
    expected = (gaps[0] + 3 * gaps[1]) / 2
    assert losses.perceptual(real, fake, left, (1, 3)) == pytest.approx(expected, 1e-5)


def test_the_colour_loss_compares_each_classs_mean_by_its_area():
    labels = np.kron(RANDOM.integers(0, 3, (2, 3, 2)), np.ones((4, 4), int))
    real, fake = RANDOM.uniform(-1, 1, (2, 2, 12, 8, 3)).astype(np.float32)
    expected = sum(
        np.abs((b - a)[y == row].mean(0)).mean() * (y == row).mean() / 2
        for a, b, y in zip(real, fake, labels, strict=True)
        for row in np.unique(y)
    )
    assert losses.colour(real, fake, labels, 3, Ops()) == pytest.approx(expected, 1e-5)


def test_augmentation_moves_photos_and_labels_alike():
    images = RANDOM.uniform(-1, 1, (2, 8, 8, 3)).astype(np.float32)
    augment = Augmentation(np.zeros((2, 3), np.float32), np.array([1, 6]))
    expected = ndimage.shift(images, (0, 3, -2, 0), order=0, mode="mirror")
    np.testing.assert_allclose(augment(images), expected, atol=1e-6)
    np.testing.assert_array_equal(augment.shift(images[..., 0] > 0), expected[..., 0] > 0)
    drawn = Augmentation.sample(jax.random.split(jax.random.key(0), 2), jax.random.key(1))
    assert not np.allclose(*drawn(np.stack([images[0]] * 2)), atol=0.01)


def test_roughness_is_the_gap_in_mean_steps_within_the_counted_pixels():
    # Columns of +-a step by 2a in three of the four directions, and are flat at coarser sizes.
    columns = np.broadcast_to(np.float32([1, -1] * 16)[:, None], (1, 32, 32, 3))
    everywhere = np.ones((1, 32, 32), bool)
    loss = losses.roughness(0.5 * columns, 0.2 * columns, everywhere)
    assert loss == pytest.approx(0.6**2 * 3 / 4 / 3, 0.01)
    assert losses.roughness(columns, -columns, everywhere) == 0
    left = everywhere & (np.arange(32) < 16)
    assert losses.roughness(columns * ~left[..., None], 0 * columns, left) == 0
