import math

import jax
import numpy as np
import optax
import pytest

from filit_jax.training import losses
from filit_jax.training.optimisers import adam, mask_rows

LABELS = np.array([[[0, 1], [1, 3]]])


def test_each_class_present_weighs_the_same_and_unlabelled_nothing():
    # 4 pixels / (2 classes * pixels of the class)
    np.testing.assert_allclose(losses.balanced_weights(LABELS, 5), [[[0, 1], [1, 2]]])
    np.testing.assert_array_equal(losses.balanced_weights(0 * LABELS, 5), 0)


def test_mask_weights_average_over_the_mask():
    np.testing.assert_allclose(losses.mask_weights(LABELS == 1), [[[0, 2], [2, 0]]])
    np.testing.assert_array_equal(losses.mask_weights(LABELS == 9), 0)


def test_cross_entropy_by_hand_ignores_padding():
    logits = np.log([[[[1, 1, 2, 99], [6, 1, 1, 99]]]])
    live, weights = np.array([True, True, True, False]), np.array([[[1.0, 3.0]]])
    to_labels = losses.cross_entropy(logits, np.array([[[2, 1]]]), weights, live)
    assert to_labels == pytest.approx((math.log(2) + 3 * math.log(8)) / 2)
    to_fake = losses.cross_entropy(logits, 0, weights, live)
    assert to_fake == pytest.approx((math.log(4) + 3 * math.log(8 / 6)) / 2)


def test_labelmix_by_hand_ignores_padding():
    real, fake = np.array([[[[1, 2, 9], [3, 4, 9]]]]), np.array([[[[5, 6, 0], [7, 8, 0]]]])
    mixed, mask = np.array([[[[2, 2, 5], [7, 5, 5]]]]), np.array([[[[True], [False]]]])
    live = np.array([True, True, False])
    value = losses.labelmix_consistency(mixed, real, fake, mask, np.ones((1, 1, 2)), live)
    assert value == pytest.approx((1 + 0 + 0 + 9) / 4)


def test_labelmix_tosses_a_fair_independent_coin_for_each_class():
    keys = jax.random.split(jax.random.key(0), 2000)
    masks = np.asarray(jax.vmap(lambda key: losses.labelmix_mask(key, LABELS, 4))(keys)).reshape(
        -1, 4
    )
    np.testing.assert_array_equal(masks[:, 1], masks[:, 2])
    assert abs(masks.mean(0) - 0.5).max() < 0.04
    assert abs((masks[:, 0] == masks[:, 1]).mean() - 0.5) < 0.04


def test_perceptual_distance_by_hand():
    real, fake = [np.array([1.0, 2.0]), np.array([0.0])], [np.array([2.0, 0.0]), np.array([-4.0])]
    assert losses.perceptual_distance(real, fake, (0.5, 0.25)) == pytest.approx(
        0.5 * 1.5 + 0.25 * 4
    )


def test_the_row_mask_stops_a_nan_and_keeps_negative_zero():
    table = np.array([[-0.0, 0.0], [1, 2]], np.float32)
    mask = mask_rows(np.array([False, True]))
    updates = np.array([[np.nan, 1], [1, 1]], np.float32)
    result = jax.jit(lambda t, u: optax.apply_updates(t, mask.update(u, mask.init(t))[0]))(
        table, updates
    )
    assert np.asarray(result).tobytes() == np.array([[-0.0, 0.0], [2, 3]], np.float32).tobytes()


def test_the_optimiser_is_adam_without_momentum():
    ours, theirs = adam(1e-2, 0.99, "table", np.ones(3, bool)), optax.adam(1e-2, 0.0, 0.99)
    parts = {"table": np.zeros(3, np.float32), "other": np.zeros(2, np.float32)}
    our_state, their_state, random = ours.init(parts), theirs.init(parts), np.random.default_rng(0)
    for _ in range(4):
        gradient = {
            name: random.standard_normal(part.shape, np.float32) for name, part in parts.items()
        }
        got, our_state = ours.update(gradient, our_state)
        expected, their_state = theirs.update(gradient, their_state)
        for name in parts:
            np.testing.assert_allclose(got[name], expected[name], rtol=1e-5)


def test_the_detail_distance_sees_chequers_and_not_flat_differences():
    real, chequers = np.zeros((1, 64, 64, 3)), np.indices((1, 64, 64, 3))[1:3].sum(0) % 2
    assert losses.detail_distance(real, real + 1) == pytest.approx(0, abs=1e-5)
    assert losses.detail_distance(real, 1.0 * chequers) == pytest.approx(5 * 0.5, rel=0.01)
