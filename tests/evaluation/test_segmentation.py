import numpy as np
import pytest

from filit_jax.evaluation.objects import object_boxes
from filit_jax.evaluation.observation import Observation, forgetting
from filit_jax.evaluation.segmentation import confusion_counts, miou_and_accuracy

# The true class by row. Row 0 is unlabelled, and class 3 is predicted but never true.
CONFUSION = np.array([[0, 9, 9, 0], [0, 6, 1, 1], [1, 2, 3, 0], [0, 0, 0, 0]])


def counts_of(confusion):
    truth, predicted = (np.repeat(index.ravel(), confusion.ravel()) for index in np.indices((4, 4)))
    return confusion_counts(truth, predicted, 4)


def test_scores_equal_those_worked_from_a_confusion_matrix():
    counts, rows = counts_of(CONFUSION), np.arange(4)
    assert miou_and_accuracy(counts, rows >= 0) == pytest.approx(
        (50 * (6 / 10 + 3 / 7), 100 * 9 / 14)
    )
    assert miou_and_accuracy(counts, rows >= 2) == pytest.approx((100 * 3 / 7, 50))
    assert miou_and_accuracy(counts, rows == 3) == (None, None)


def test_forgetting_is_the_relative_loss():
    def seen(confusion, shift, hashes):
        features = np.array([[0.0], [2.0]]) + shift
        rest = np.array(hashes), np.zeros(2), np.zeros((2, 2, 2))
        return Observation(features, np.zeros((2, 2), int), counts_of(confusion)[None], *rest)

    perfect, new = np.diag([0, 8, 6, 0]), np.zeros(4, bool)
    real, before, after = (
        seen(perfect, 0, [0, 0]),
        seen(perfect, 2, [1, 2]),
        seen(CONFUSION, 3, [1, 5]),
    )
    assert forgetting(real, before, after, new, "all") == pytest.approx(
        {
            "miou": 100 - 50 * (6 / 10 + 3 / 7),
            "accuracy": 100 * 5 / 14,
            "frechet": 100 * (9 - 4) / 4,
            "changed_pictures": 1,
            "pictures": 2,
        }
    )


def test_objects_are_connected_regions_that_are_large_enough():
    labels = np.zeros((32, 32), int)
    labels[:2, :2] = labels[2:4, 2:5] = labels[20:22, 10:12] = 1  # The first two meet at a corner.
    labels[30, :3] = 1
    labels[10:12, :] = 7
    expected = [(1, np.s_[0:4, 0:5]), (1, np.s_[20:22, 10:12]), (7, np.s_[10:12, 0:32])]
    assert object_boxes(labels) == expected
