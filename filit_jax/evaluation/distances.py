"""Distances between two sets of features, in float64."""

import numpy as np

_SUBSETS = 100
_LARGEST_SUBSET = 1000


def _covariance_root(features: np.ndarray) -> np.ndarray:
    """Returns R, with at most as many rows as columns, such that the covariance is R'R."""
    root = (features - features.mean(0)) / np.sqrt(len(features) - 1)
    return np.asarray(np.linalg.qr(root, mode="r")) if len(root) > root.shape[1] else root


def frechet(a: np.ndarray, b: np.ndarray) -> float:
    """The squared Frechet distance between Gaussians fitted to [N, F] and [M, F]; N, M >= 2.

    The trace of (Sa Sb)^(1/2) is the sum of the singular values of Ra Rb'. That takes no root of a
    matrix, and so stays exact when there are fewer samples than features.
    """
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    first, second = _covariance_root(a), _covariance_root(b)
    spread = np.square(first).sum() + np.square(second).sum()
    spread -= 2 * np.linalg.norm(first @ second.T, "nuc")
    return max(0.0, float(np.square(a.mean(0) - b.mean(0)).sum() + spread))


def _kernel_terms(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns [N, N]: each ordered pair's term of the estimate, and 0 on the diagonal."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    within_a, within_b, across = (
        (x @ y.T / x.shape[1] + 1) ** 3 for x, y in ((a, a), (b, b), (a, b))
    )
    terms = within_a + within_b - 2 * across
    np.fill_diagonal(terms, 0)
    return terms


def paired_kid(a: np.ndarray, b: np.ndarray) -> float:
    """The unbiased KID (Binkowski et al., 2018) of [N, F] features whose rows share a label map.

    A picture resembles its own photo more than it does the others, so those pairs are left out.
    """
    return float(_kernel_terms(a, b).sum() / (len(a) * (len(a) - 1)))


def kid(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Returns the mean and the deviation of `paired_kid` over 100 subsets of N >= 4 rows.

    A subset has 1,000 rows, or half of them: subsets of all the rows would show no spread.
    """
    size = min(_LARGEST_SUBSET, len(a) // 2)
    random = np.random.default_rng(0)
    subsets = [random.choice(len(a), size, replace=False) for _ in range(_SUBSETS)]
    if size < _LARGEST_SUBSET:
        terms = _kernel_terms(a, b)
        values = [terms[np.ix_(rows, rows)].sum() / (size * (size - 1)) for rows in subsets]
    else:
        values = [paired_kid(a[rows], b[rows]) for rows in subsets]
    return float(np.mean(values)), float(np.std(values, ddof=1))
