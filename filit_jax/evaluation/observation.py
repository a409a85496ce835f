"""The features and counts that are measured on a set of pictures, and their scores."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from filit_jax.evaluation.distances import frechet, kid
from filit_jax.evaluation.segmentation import miou_and_accuracy

Scores = dict[str, Any]
FEWEST_FOR_KID = 4


class Part(enum.IntEnum):
    """The part of a picture that a row of features comes from."""

    WHOLE = 0
    NEW_PIXELS = 1  # The whole picture, with all but the new classes painted grey.
    OBJECT = 2
    NEW_OBJECT = 3


class Observation(NamedTuple):
    """Arrays that join along axis 0, so that test sets can be pooled.

    Attributes:
      features: float32 [K, 2048].
      parts: [K, 2], each row's `Part` and, for an object, its class.
      confusion: [sets, 3, classes], from `segmentation.confusion_counts`.
      hashes: uint64 [pictures], of their bytes.
      seconds: [pictures], the time that generating each took.
      changes: [pictures, 2, 2]: for all pixels and for the new classes', the summed difference
        from a second seed's picture and their number.
    """

    features: np.ndarray
    parts: np.ndarray
    confusion: np.ndarray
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


def kid_scores(real: np.ndarray, fake: np.ndarray, prefix: str = "") -> Scores:
    """Compares features row for row. With too few rows, "kid" and "kid_spread" are None."""
    mean, spread = kid(real, fake) if len(fake) >= FEWEST_FOR_KID else (None, None)
    return {f"{prefix}kid": mean, f"{prefix}kid_spread": spread}


def distances(real: np.ndarray, fake: np.ndarray, prefix: str = "") -> Scores:
    """Returns `kid_scores`, with the "frechet" distance and the number of "samples"."""
    return {
        f"{prefix}frechet": frechet(real, fake) if len(fake) >= 2 else None,
        **kid_scores(real, fake, prefix),
        f"{prefix}samples": len(fake),
    }


def segmentation_scores(observation: Observation, chosen: np.ndarray) -> Scores:
    """Returns "miou" and "accuracy" over the classes marked in bool `chosen`."""
    miou, accuracy = miou_and_accuracy(observation.confusion.sum(0), chosen)
    return {"miou": miou, "accuracy": accuracy}


def _scopes(new: np.ndarray) -> list[tuple[str, Part, Part, np.ndarray]]:
    """Returns each scope's name, its two parts of a picture, and its classes."""
    return [
        ("all", Part.WHOLE, Part.OBJECT, np.ones_like(new)),
        ("new", Part.NEW_PIXELS, Part.NEW_OBJECT, new),
    ]


def _kid_of_halves(features: np.ndarray, prefix: str = "") -> Scores:
    half = len(features) // 2
    shuffled = np.random.default_rng(0).permutation(features)
    return kid_scores(shuffled[:half], shuffled[half : 2 * half], prefix)


def ceiling(real: Observation, new: np.ndarray) -> Scores:
    """Returns the photos' own `score`. Their KID is of one half against the other.

    They have no Frechet distance, since that of half as many pictures could not be compared.
    """
    return {
        scope: {
            **segmentation_scores(real, chosen),
            **_kid_of_halves(real.of(whole)),
            **_kid_of_halves(real.of(objects), "scene_"),
        }
        for scope, whole, objects, chosen in _scopes(new)
    }


def score(real: Observation, fake: Observation, new: np.ndarray) -> Scores:
    """Returns the scores of "all" classes, and of the "new" ones that bool [classes] marks."""
    scores = {}
    for index, (scope, whole, objects, chosen) in enumerate(_scopes(new)):
        change, pixels = fake.changes[:, index].sum(0)
        scores[scope] = {
            **segmentation_scores(fake, chosen),
            **distances(real.of(whole), fake.of(whole)),
            **distances(real.of(objects), fake.of(objects), "scene_"),
            "diversity": float(change / pixels) if pixels else None,
        }
    return scores


def forgetting(
    real: Observation, before: Observation, after: Observation, new: np.ndarray, scope: str
) -> Scores:
    """Returns by what percentage each score got worse, and how many pictures changed at all."""
    first, second = (score(real, observation, new)[scope] for observation in (before, after))
    rates: Scores = {}
    for name, worse in (("miou", -1), ("accuracy", -1), ("frechet", 1)):
        old, now = first[name], second[name]
        if old is not None and old == now:
            rates[name] = 0.0
        else:
            rates[name] = 100 * worse * (now - old) / old if old else None
    changed = int(np.count_nonzero(before.hashes != after.hashes))
    return rates | {"changed_pictures": changed, "pictures": len(before.hashes)}
