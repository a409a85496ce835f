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
    offsets = np.empty((height, width, 2), np.float32)
    spans = ((row, row), (left, left + lengths - 1))
    for axis, ((low, high), grid) in enumerate(zip(spans, np.ogrid[:height, :width], strict=True)):
        centre = (np.bincount(owner, lengths * (low + high) / 2) / area)[owner]
        reach = np.zeros(count)
        np.maximum.at(reach, owner, np.maximum(centre - low, high - centre))
        scale = labelled / (reach[owner] + 1e-5)
        centre, scale = (np.repeat(v, lengths).reshape(height, width) for v in (centre, scale))
        offsets[..., axis] = (grid - centre) * scale
    return offsets
