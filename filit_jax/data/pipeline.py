"""The one input pipeline: shuffled, flipped and cropped batches, decided by seed and step."""

import contextlib
import dataclasses
import logging
import os
import signal
from collections.abc import Callable, Iterator

import grain
import numpy as np

from filit_jax.data.classes import rows_by_name
from filit_jax.data.dataset import Dataset
from filit_jax.data.positions import positional_map
from filit_jax.data.views import View, Views

logger = logging.getLogger(__name__)


def flip_table(dataset: Dataset) -> np.ndarray | None:
    """Returns the class that each class becomes in a mirror, or None if flips would mislabel."""
    table = np.arange(len(dataset.classes), dtype=np.int32)
    for names in dataset.mirrors:
        left, right = rows_by_name(names, dataset.classes)
        if (left > 0) != (right > 0):
            name = dataset.classes[max(left, right)]
            logger.info(
                "Photos are not flipped, since the mirror image of %r is not a class.", name
            )
            return None
        table[[left, right]] = right, left
    return table


@dataclasses.dataclass(frozen=True, eq=False)
class Crops:
    """An endless random stream of square crops.

    Attributes:
      flips: from `flip_table`, or None for no flips.
      focus: rows of which every crop must show one; each view has at least one of them.
      describe: gives further arrays for a crop, from the whole view that it is cut from.
    """

    views: Views
    size: int
    seed: int
    flips: np.ndarray | None = None
    focus: tuple[int, ...] = ()
    describe: Callable[[View, np.random.Generator], dict[str, np.ndarray]] | None = None

    def crop(self, place: int, index: int) -> dict[str, np.ndarray]:
        """Returns the crop of view `index` for `place` in the stream."""
        random = np.random.default_rng([self.seed, place])
        view = self.views[index]
        crop = self.cut(self.mirror(view, random), random)
        if self.describe:
            crop |= self.describe(view, random)
        return crop

    def mirror(self, view: View, random: np.random.Generator) -> View:
        """Returns the view or, half of the time, its mirror image."""
        if self.flips is not None and random.random() < 0.5:
            labels = self.flips[view.labels[:, ::-1]]
            if not self.focus or np.isin(labels, self.focus).any():
                return View(view.photo[:, ::-1], labels)
        return view

    def cut(self, view: View, random: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns a random square of the view."""
        photo, labels = view
        low = np.zeros(2, int)
        high = np.subtract(labels.shape, self.size)
        if self.focus:
            row = random.choice(np.intersect1d(labels, self.focus))
            pixel = random.choice(np.argwhere(labels == row))
            low = np.maximum(low, pixel - self.size + 1)
            high = np.minimum(high, pixel)
        top, left = random.integers(low, high, endpoint=True)
        window = np.s_[top : top + self.size, left : left + self.size]
        # After the flip and before the crop, so that a cut object keeps its true centre.
        positions = positional_map(labels)[window]
        return {
            "photos": photo[window],
            "labels": labels[window].astype(np.int32),
            "positions": positions,
        }

    @contextlib.contextmanager
    def batches(
        self, batch_size: int, steps: range, shard: tuple[int, int] = (0, 1), workers: int = 0
    ) -> Iterator[Iterator[dict[str, np.ndarray]]]:
        """Yields an iterator over the batches of `steps`. Resuming needs no state but the step.

        Args:
          batch_size: of the whole job.
          steps: consecutive step numbers, from 0.
          shard: (i, n) keeps the i-th of n equal parts of every batch.
          workers: processes to load in, or 0 for threads.

        A batch holds uint8 "photos" [B, S, S, 3], int32 "labels" [B, S, S] and float32
        "positions" [B, S, S, 2].
        """
        order = grain.MapDataset.range(len(self.views)).shuffle(seed=self.seed).repeat()
        stream = order.map_with_index(self.crop)
        share = batch_size // shard[1]

        def own_crop(count: int) -> dict[str, np.ndarray] | None:
            step, slot = divmod(count, share)
            return stream[step * batch_size + shard[0] * share + slot]

        crops = grain.MapDataset.range(steps.start * share, steps.stop * share).map(own_crop)
        threads = 1 if workers else min(16, max(1, (os.cpu_count() or 1) // 2))
        batches = crops.batch(share).to_iter_dataset(grain.ReadOptions(threads, 2 * threads))
        if workers:
            options = grain.MultiprocessingOptions(workers)
            batches = batches.mp_prefetch(options, worker_init_fn=_ignore_signals)
        with contextlib.closing(iter(batches)) as iterator:
            yield iterator


def _ignore_signals(index: int, count: int) -> None:
    # Terminals and schedulers signal every process of a job. The parent saves, then ends these.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
