"""Positional maps (Tan et al., CLADE): where each pixel lies within its object."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def positional_map(labels: np.ndarray) -> np.ndarray:
    """Maps integer [H, W] labels to float32 [H, W, 2] row and column offsets in (-1, 1).

    An object is an 8-connected region of one class. Offsets run from its centroid and are divided
    by its largest in that direction. Unlabelled pixels (0) get 0. The work is done on horizontal
    runs of pixels, for all objects at once, so time is linear in the pixels even on noise.
    """
    height, width = labels.shape
    starts = np.ones((height, width), bool)
    starts[:, 1:] = labels[:, 1:] != labels[:, :-1]
    first = np.flatnonzero(starts)
    lengths = np.diff(first, append=labels.size)
    run = np.repeat(np.arange(len(first), dtype=np.int32), lengths).reshape(height, width)

    # Two runs that touch do so where one of them starts, straight or diagonally.
    above, below = [], []
    for upper, lower in (
        (np.s_[:-1, :], np.s_[1:, :]),
        (np.s_[:-1, 1:], np.s_[1:, :-1]),
        (np.s_[:-1, :-1], np.s_[1:, 1:]),
    ):
        touch = (labels[upper] == labels[lower]) & (starts[upper] | starts[lower])
        above.append(run[upper][touch])
        below.append(run[lower][touch])
    edges = np.concatenate(above), np.concatenate(below)
    graph = sparse.csr_array((np.ones(len(edges[0]), bool), edges), shape=(len(first),) * 2)
    count, owner = csgraph.connected_components(graph, directed=False)

    area = np.bincount(owner, lengths)
    labelled = labels.ravel()[first] != 0
    row, left = np.divmod(first, width)

    def centre_and_scale(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Maps each run's span along one axis to those of its object."""
        centre = (np.bincount(owner, lengths * (low + high) / 2) / area)[owner]
        reach = np.zeros(count)
        np.maximum.at(reach, owner, np.maximum(centre - low, high - centre))
        return centre, labelled / (reach[owner] + 1e-5)

    def at_pixels(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, lengths).reshape(height, width)

    centre, scale = centre_and_scale(row, row)
    down = at_pixels(((row - centre) * scale).astype(np.float32))
    centre, scale = centre_and_scale(left, left + lengths - 1)
    across = (np.arange(width) - at_pixels(centre)) * at_pixels(scale)
    return np.stack([down, across], axis=-1, dtype=np.float32)
