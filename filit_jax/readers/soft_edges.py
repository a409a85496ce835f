"""Giving the pixels that a brush blended along an edge to one of the classes that meet there."""

import numpy as np

# The largest share of a map that may be blended.
MAX_SHARE = 0.01
# How far a blended pixel may lie from the colours that it is a blend of.
_REACH = 12
# How far a channel may overshoot those colours, as it does after bicubic smoothing.
_OVERSHOOT = 24
# A square of one colour with this side is a region, and not a blend.
_REGION_SIDE = 4


def snap(shades: np.ndarray, colours: np.ndarray, known: np.ndarray) -> np.ndarray | None:
    """Replaces each unknown shade with the most similar of the known shades around it.

    Args:
      shades: integer [H, W] indices into `colours`.
      colours: [n, 4] RGBA from 0 to 255.
      known: bool [n], the shades that belong to a class.

    Returns:
      Integer [H, W] known shades, or None if some unknown pixel is not a blend of its neighbours.
    """
    ys, xs = np.nonzero(~known[shades])
    if _has_region(shades, ys, xs):
        return None
    overshoot = _overshoot(colours[known])
    # With alpha multiplied in, a stroke's edge on a clear layer is a blend like any other.
    colours = np.column_stack([colours[:, :3] * colours[:, 3:] // 255, colours[:, 3]])

    snapped = shades.copy()
    own = colours[shades[ys, xs]]
    low = np.full_like(own, 1000)
    high = np.full_like(own, -1000)
    nearest = np.full(len(own), np.inf)
    for radius in range(1, _REACH + 1):
        for dy, dx in _ring(radius):
            neighbour = _at(shades, ys + dy, xs + dx)
            found = np.flatnonzero(known[neighbour])
            colour = colours[neighbour[found]]
            low[found] = np.minimum(low[found], colour)
            high[found] = np.maximum(high[found], colour)
            distance = np.square(colour - own[found]).sum(axis=1)
            closer = distance < nearest[found]
            better = found[closer]
            nearest[better] = distance[closer]
            snapped[ys[better], xs[better]] = neighbour[better]
        # Each channel of a blend lies between those of its sources, whatever the colour space.
        pending = ((own < low - overshoot) | (own > high + overshoot)).any(axis=1)
        if not pending.any():
            return snapped
        ys, xs, own, low, high, nearest = (a[pending] for a in (ys, xs, own, low, high, nearest))
    return None


def _overshoot(known_colours: np.ndarray) -> int:
    """Allows less where colours are close, so that a class that the list lacks is not absorbed."""
    from scipy.spatial.distance import pdist

    opaque = np.unique(known_colours[known_colours[:, 3] > 0, :3], axis=0)
    if len(opaque) == 1 and known_colours[:, 3].min() == 0:
        return _OVERSHOOT
    if len(opaque) < 2:
        return 0
    return min(_OVERSHOOT, int(pdist(opaque, "chebyshev").min()) // 3)


def _has_region(shades: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> bool:
    """Tells whether one of the pixels is the top left of a square of its own shade."""
    flat = (ys + _REGION_SIDE <= shades.shape[0]) & (xs + _REGION_SIDE <= shades.shape[1])
    own = shades[ys, xs]
    for dy, dx in np.ndindex(_REGION_SIDE, _REGION_SIDE):
        flat &= _at(shades, ys + dy, xs + dx) == own
    return bool(flat.any())


def _ring(radius: int) -> list[tuple[int, int]]:
    span = range(-radius, radius + 1)
    return [(dy, dx) for dy in span for dx in span if max(abs(dy), abs(dx)) == radius]


def _at(shades: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    return shades[np.clip(ys, 0, shades.shape[0] - 1), np.clip(xs, 0, shades.shape[1] - 1)]
