"""Noise that tells the generator how a photo is lit, so that seeds come to choose the light.

The perceptual loss compares a picture with one photo, and so teaches the generator to ignore noise
that says nothing of that photo. In training, the first entries of the noise vector therefore give
the photo's rank among the others in brightness, warmth, tint and contrast. Each is still standard
normal over the data, so drawing needs only ordinary noise.
"""

import dataclasses

import numpy as np
from scipy import special

from filit_jax.data.views import View, Views, spread

_SAMPLE = 256
_AXES = np.array([[1, 1, 1], [1, 0, -1], [-1, 2, -1]])


def _labelled(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Returns the colours [N, 3] in [0, 1] and the rows [N] of a quarter of the labelled pixels."""
    photo, labels = view.photo[::2, ::2], view.labels[::2, ::2]
    return photo[labels > 0] / 255, labels[labels > 0]


def _describe(view: View, class_colours: np.ndarray) -> np.ndarray:
    colours, rows = _labelled(view)
    if not len(rows):
        return np.zeros(4)
    # Against each class's usual colour, or a photo with much sky would count as a bright one.
    return np.append(_AXES @ (colours - class_colours[rows]).mean(0), colours.mean(1).std())


@dataclasses.dataclass(frozen=True, eq=False)
class Lighting:
    """How the light varies over some data.

    Attributes:
      class_colours: [rows, 3] mean colours.
      unmix: [4, 4], which takes out of each measure what the ones before it explain.
      ranked: [4, photos] unmixed measures of a sample of the photos, in rising order.
    """

    class_colours: np.ndarray
    unmix: np.ndarray
    ranked: np.ndarray

    @classmethod
    def of(cls, views: Views, rows: int) -> "Lighting":
        """Measures a sample of `views`, whose labels are below `rows`."""
        sample = [views[place] for place in spread(len(views), _SAMPLE)]
        sums = np.zeros((3, rows))
        counts = np.zeros(rows)
        for colours, labels in map(_labelled, sample):
            sums += [np.bincount(labels, channel, rows) for channel in colours.T]
            counts += np.bincount(labels, minlength=rows)
        class_colours = (sums / np.maximum(counts, 1)).T
        measures = [_describe(view, class_colours) for view in sample]
        covariance = np.cov(np.transpose(measures), bias=True) + 1e-8 * np.eye(4)
        unmix = np.linalg.inv(np.linalg.cholesky(covariance))
        return cls(class_colours, unmix, np.sort([unmix @ m for m in measures], axis=0).T)

    def describe(self, view: View, random: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "lighting" [4]: each measure's rank among the photos, as a standard normal."""
        measures = self.unmix @ _describe(view, self.class_colours)
        below, through = (
            test(self.ranked, measures[:, None]).mean(1) for test in (np.less, np.less_equal)
        )
        # Ties get a random rank, so that even the values of one photo are standard normal.
        shares = np.clip(random.uniform(below, through), 1e-3, 1 - 1e-3)
        return {"lighting": special.ndtri(shares).astype(np.float32)}
