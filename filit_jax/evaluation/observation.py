"""What is kept of a set of pictures once they have been looked at, and the scores that follow."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from filit_jax.evaluation.distances import frechet, kid
from filit_jax.evaluation.segmentation import overlap

Scores = dict[str, Any]


class Part(enum.IntEnum):
    """What a row of features is of."""

    WHOLE = 0
    NEW_PIXELS = 1  # The picture, grey but for the new classes.
    OBJECT = 2
    NEW_OBJECT = 3


class Observation(NamedTuple):
    """Arrays that join along axis 0, so that test sets can be pooled.

    Attributes:
      features: float32 [K, 2048].
      parts: [K, 2], each row's `Part` and, for an object, its class.
      tallies: [sets, 3, classes], from `segmentation.tally`.
      hashes: uint64 [pictures], of their bytes.
      seconds: [pictures] that each took to draw.
      changes: [pictures, 2, 2]: for all pixels and for the new classes', the summed difference
        from a second seed's picture and their number.
    """

    features: np.ndarray
    parts: np.ndarray
    tallies: np.ndarray
    hashes: np.ndarray
    seconds: np.ndarray
    changes: np.ndarray

    def of(self, part: Part, row: int | None = None) -> np.ndarray:
        """Returns the features of one part, or of one class's objects in it."""
        kinds, rows = self.parts.T
        return self.features[(kinds == part) & (row is None or rows == row)]


def pooled(observations: Sequence[Observation]) -> Observation:
    """Joins the observations of several test sets."""
    return Observation(*map(np.concatenate, zip(*observations, strict=True)))


def distances(real: np.ndarray, drawn: np.ndarray, prefix: str = "") -> Scores:
    """Compares features row for row. A score that has too few rows is None."""
    mean, spread = kid(real, drawn) if len(drawn) >= 4 else (None, None)
    scores = {
        "frechet": frechet(real, drawn) if len(drawn) >= 2 else None,
        "kid": mean,
        "kid_spread": spread,
        "samples": len(drawn),
    }
    return {prefix + name: value for name, value in scores.items()}


def segmentation_scores(seen: Observation, chosen: np.ndarray) -> Scores:
    """Returns "miou" and "accuracy" over the classes marked in bool `chosen`."""
    return dict(zip(("miou", "accuracy"), overlap(seen.tallies.sum(0), chosen), strict=True))


def score(real: Observation, drawn: Observation, new: np.ndarray) -> Scores:
    """Returns the scores of "all" classes, and of the "new" ones that bool [classes] marks."""
    scopes = {
        "all": (Part.WHOLE, Part.OBJECT, np.ones_like(new)),
        "new": (Part.NEW_PIXELS, Part.NEW_OBJECT, new),
    }
    return {
        scope: {
            **segmentation_scores(drawn, chosen),
            **distances(real.of(whole), drawn.of(whole)),
            **distances(real.of(objects), drawn.of(objects), "scene_"),
            "diversity": float(change / pixels) if pixels else None,
        }
        for (scope, (whole, objects, chosen)), (change, pixels) in zip(
            scopes.items(), drawn.changes.sum(0), strict=True
        )
    }


def forgetting(
    real: Observation, before: Observation, after: Observation, new: np.ndarray, scope: str
) -> Scores:
    """Returns by what percentage each score got worse, and how many pictures changed at all."""
    first, second = (score(real, seen, new)[scope] for seen in (before, after))
    rates: Scores = {}
    for name, worse in (("miou", -1), ("accuracy", -1), ("frechet", 1)):
        old, now = first[name], second[name]
        if old is not None and old == now:
            rates[name] = 0.0
        else:
            rates[name] = 100 * worse * (now - old) / old if old else None
    changed = int(np.count_nonzero(before.hashes != after.hashes))
    return rates | {"changed_pictures": changed, "pictures": len(before.hashes)}
