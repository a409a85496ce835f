import itertools

import numpy as np
import pytest
from scipy import linalg

from filit_jax.evaluation import distances


def with_moments(random, count, mean, deviations):
    """Samples whose own mean and diagonal covariance are exactly those given."""
    values = random.standard_normal((count, len(mean)))
    white = np.linalg.qr(values - values.mean(0))[0] * np.sqrt(count - 1)
    return mean + white * deviations


def test_frechet_equals_the_closed_form_for_gaussians():
    random = np.random.default_rng(0)
    a = with_moments(random, 50, np.array([0, 0, 1.0]), [1, 2, 3])
    b = with_moments(random, 80, np.array([3, 4, 1.0]), [2, 2, 0.5])
    turn = np.linalg.qr(random.standard_normal((3, 3)))[0]
    assert distances.frechet(a @ turn, b @ turn) == pytest.approx(25 + 1 + 0 + 2.5**2, rel=1e-12)


def test_frechet_equals_the_textbook_formula_for_covariances_that_do_not_commute():
    random = np.random.default_rng(1)
    a, b = (random.standard_normal((40, 6)) @ random.standard_normal((6, 6)) for _ in range(2))
    first, second = np.cov(a.T), np.cov(b.T)
    expected = np.square(a.mean(0) - b.mean(0)).sum()
    expected += np.trace(first + second - 2 * linalg.sqrtm(first @ second)).real
    assert distances.frechet(a, b) == pytest.approx(expected, rel=1e-9)


def test_frechet_is_exact_with_fewer_samples_than_features():
    a = np.random.default_rng(2).integers(0, 99, (5, 2048)).astype(np.float32)
    assert distances.frechet(a, a) == pytest.approx(0, abs=1e-7)
    # Tripling moves the mean by twice itself, and each deviation by twice itself.
    exact = a.astype(np.float64)
    expected = 4 * (np.square(exact.mean(0)).sum() + exact.var(0, ddof=1).sum())
    assert distances.frechet(a, 3 * a) == pytest.approx(expected, rel=1e-12)


def test_kid_equals_its_sum_written_out():
    a, b = np.random.default_rng(3).standard_normal((2, 5, 3))

    def kernel(x, y):
        return (x @ y / 3 + 1) ** 3

    terms = [
        kernel(a[i], a[j]) + kernel(b[i], b[j]) - kernel(a[i], b[j]) - kernel(a[j], b[i])
        for i, j in itertools.combinations(range(5), 2)
    ]
    assert distances.paired_kid(a, b) == pytest.approx(np.mean(terms))


@pytest.mark.parametrize("largest", [1000, 30])
def test_kids_spread_is_that_of_fresh_samples(largest, monkeypatch):
    monkeypatch.setattr(distances, "_LARGEST_SUBSET", largest)
    random = np.random.default_rng(4)
    draws = [(random.normal(0, 1, (60, 8)), random.normal(0.5, 1, (60, 8))) for _ in range(30)]
    means, spreads = np.transpose([distances.kid(a, b) for a, b in draws])
    assert means.mean() == pytest.approx(
        np.mean([distances.paired_kid(*d) for d in draws]), rel=0.05
    )
    assert spreads.mean() == pytest.approx(means.std(), rel=0.35)
