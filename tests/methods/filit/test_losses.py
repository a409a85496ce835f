import math

import jax
import numpy as np
import optax
import pytest

from filit_jax import losses, mask_rows
from filit_jax.methods.filit.extras.detail import detail_loss
from filit_jax.methods.filit.extras.masking import mask_weights

LABELS = np.array([[[0, 1], [1, 3]]])


def test_each_class_present_weighs_the_same_and_unlabelled_nothing():
    # 4 pixels / (2 classes * pixels of the class)
    np.testing.assert_allclose(losses.class_balance(LABELS, 5), [[[0, 1], [1, 2]]])
    np.testing.assert_array_equal(losses.class_balance(0 * LABELS, 5), 0)


def test_mask_weights_average_over_the_mask():
    np.testing.assert_allclose(mask_weights(LABELS == 1), [[[0, 2], [2, 0]]])
    np.testing.assert_array_equal(mask_weights(LABELS == 9), 0)


def test_the_adversarial_losses_by_hand():
    logits = np.log([[[[1, 1, 2], [6, 1, 1]]]])
    weights = np.array([[[1.0, 3.0]]])
    for towards_labels in (losses.adversarial_real, losses.adversarial_generator):
        value = towards_labels(logits, np.array([[[1, 0]]]), weights)
        assert value == pytest.approx((math.log(2) + 3 * math.log(8)) / 2)
    value = losses.adversarial_fake(logits, weights)
    assert value == pytest.approx((math.log(4) + 3 * math.log(8 / 6)) / 2)


def test_the_consistency_loss_by_hand():
    real = np.array([[[[1, 2], [3, 4]]]])
    fake = np.array([[[[5, 6], [7, 8]]]])
    mixed = np.array([[[[2, 2], [7, 5]]]])
    value = losses.consistency(mixed, real, fake, bl=np.array([[[[True], [False]]]]))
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
    assert losses.perceptual(real, fake, (0.5, 0.25)) == pytest.approx(0.5 * 1.5 + 0.25 * 4)


def test_the_row_mask_stops_a_nan_and_keeps_negative_zero():
    table = np.array([[-0.0, 0.0], [1, 2]], np.float32)
    mask = mask_rows(np.array([False, True]))
    updates = np.array([[np.nan, 1], [1, 1]], np.float32)
    result = jax.jit(lambda t, u: optax.apply_updates(t, mask.update(u, mask.init(t))[0]))(
        table, updates
    )
    assert np.asarray(result).tobytes() == np.array([[-0.0, 0.0], [2, 3]], np.float32).tobytes()


def test_the_detail_distance_sees_chequers_and_not_flat_differences():
    real, chequers = np.zeros((1, 64, 64, 3)), np.indices((1, 64, 64, 3))[1:3].sum(0) % 2
    assert detail_loss(real, real + 1) == pytest.approx(0, abs=1e-5)
    assert detail_loss(real, 1.0 * chequers) == pytest.approx(5 * 0.5, rel=0.01)
