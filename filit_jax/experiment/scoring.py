"""Scoring a variant after each of its stages. Each such point is computed once and kept."""

import functools
import hashlib
import itertools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from filit_jax import buckets
from filit_jax.data.classes import rows_by_name
from filit_jax.evaluation.evaluator import Evaluator
from filit_jax.evaluation.flat_paint import FlatPaint
from filit_jax.evaluation.observation import (
    Observation,
    Part,
    Scores,
    ceiling,
    distances,
    forgetting,
    pooled,
    score,
    segmentation_scores,
)
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.stages import Stage, all_training_photos, classes_after
from filit_jax.files import read_json_object, write_atomically, write_json
from filit_jax.model.model import Model
from filit_jax.tensors import digest, named

logger = logging.getLogger(__name__)


class Scorebook:
    """Keeps the evaluator's scores in `scores/<the protocol's hash>/<variant>/<stage>.json`.

    Beside each lie a few pictures for the report.

    Attributes:
      headline: the stages whose test sets the headline scores pool.
      apart: the later stages, which are other data sets and are scored each on its own.
    """

    def __init__(
        self, evaluator: Evaluator, stages: list[Stage], config: ConfigDict, workdir: Path
    ) -> None:
        self.evaluator = evaluator
        self._stages = stages
        self._points: dict[Chain, list[Scores]] = {}
        self._every = config.evaluation.every
        self._first_folder = len(stages) - len(config.tasks.folders)
        class_tasks = range(1, self._first_folder)
        folder_tasks = range(self._first_folder, len(stages))
        self.headline = class_tasks or folder_tasks or range(1)
        self.apart = range(self.headline.stop, len(stages))
        self.views = [
            s.shown(config.tasks.pictures, evaluator.classes, evaluator.scale) for s in stages
        ]
        self.protocol = evaluator.protocol | {
            "reference": "the photos of the very maps that were drawn: split.json's test sets",
            "test_photos": [len(stage.test) for stage in stages],
            "pooled_stages": list(self.headline),
        }
        tests = [[pair.checksum for pair in stage.test.pairs] for stage in stages]
        facts = [self.protocol, tests, self._every, config.tasks.pictures, bool(evaluator.export)]
        self.folder = workdir / "scores" / digest({}, facts)[:12]
        self._real = [
            evaluator.observe(stage.test, None, f"real/{number:02d}")
            for number, stage in enumerate(stages)
        ]

    @functools.cached_property
    def references(self) -> dict[str, Scores]:
        """The scores of the real photos, as "ceiling", and of "flat_paint"."""
        evaluator = self.evaluator
        paint = FlatPaint.of(all_training_photos(self._stages), evaluator.scale)
        # An outside segmenter is given the exported pictures, so these are exported too.
        flat = [
            evaluator.observe(self._stages[number].test, paint, f"flat/{number:02d}")
            for number in self.headline
        ]
        real = pooled([self._real[number] for number in self.headline])
        return {
            "ceiling": ceiling(real, evaluator.new),
            "flat_paint": score(real, pooled(flat), evaluator.new),
        }

    def _path(self, chain: Chain, stage: int, suffix: str) -> Path:
        return self.folder / chain.variant.folder / f"{stage:02d}{suffix}"

    def _observe(
        self, chain: Chain, after: int, model: Model, stage: int, thorough: bool
    ) -> Observation:
        """Observes the test set of `stage` under `model`, the chain's after the stage `after`."""
        place = f"{chain.variant.folder}/after{after:02d}/{stage:02d}"
        return self.evaluator.observe(self._stages[stage].test, model, place, thorough)

    def picture(self, chain: Chain, after: int, stage: int, index: int) -> np.ndarray | None:
        """Returns the picture of `views[stage][index]` after the stage `after`, if it has one."""
        with safetensors.safe_open(self._path(chain, after, ".safetensors"), "numpy") as file:
            key = f"pictures/{stage}/{index}"
            return file.get_tensor(key) if key in file.keys() else None  # noqa: SIM118

    def points(self, chain: Chain) -> list[Scores]:
        """Returns the scores after each of the chain's stages."""
        if chain in self._points:
            return self._points[chain]
        points = []
        models_hash = hashlib.sha256()
        for link, model in chain.models():
            models_hash.update(link.path.read_bytes())
            path = self._path(chain, link.stage, ".json")
            point = read_json_object(path)
            if point.get("models_sha256") != models_hash.hexdigest():
                logger.info("%s: scoring stage %d.", chain.variant.folder, link.stage)
                point = {
                    "stage": link.stage,
                    "models_sha256": models_hash.hexdigest(),
                    "parameters": model.parameters,
                    "donors": {i.name: i.donor for i in model.class_info if i.donor},
                    **self._score(chain, link.stage, model),
                    "protocol": self.protocol,
                }
                write_json(path, point)
                buckets.commit()
            points.append(point | {"seconds": link.seconds})
        self._points[chain] = points
        return points

    def _score(self, chain: Chain, after: int, model: Model) -> Scores:
        new = self.evaluator.new
        final = after == len(self._stages) - 1
        recalls = final or after % self._every == 0 or after >= self._first_folder
        observed = {
            number: self._observe(
                chain, after, model, number, thorough=final and number >= self.headline.start
            )
            for number in (range(after + 1) if recalls else [after])
        }
        generate = self.evaluator.generate_with(model)
        pictures = {
            str(n): {str(i): generate(view.labels) for i, view in enumerate(self.views[n])}
            for n in observed
        }
        kept = named({"pictures": pictures})
        write_atomically(self._path(chain, after, ".safetensors"), safetensors.numpy.save(kept))
        point: Scores = {
            "by_stage": {str(n): score(self._real[n], one, new) for n, one in observed.items()}
        }
        if not recalls or (after == 0 and not final):
            return point
        so_far = [number for number in self.headline if number <= after]
        real = pooled([self._real[number] for number in so_far])
        fake = pooled([observed[number] for number in so_far])
        point["tasks"] = score(real, fake, new)
        if final:
            point["classes"] = self._by_class(real, fake, so_far)
            for number in self.apart:
                point["classes"] |= self._by_class(self._real[number], observed[number], [number])
            point["seconds_per_picture"] = (
                float(np.median(fake.seconds)) if len(fake.seconds) else None
            )
            if after and not chain.variant.joint:
                point["forgetting"] = self._forgetting(chain, list(observed.values()))
        return point

    def _by_class(self, real: Observation, fake: Observation, stages: list[int]) -> dict[str, Any]:
        """Scores each class that the `stages` added."""
        rows = np.arange(len(self.evaluator.classes))
        known = classes_after(self._stages)
        added = known[stages[-1]][len(known[max(stages[0] - 1, 0)]) :]
        return {
            self.evaluator.classes[row]: {
                "iou": segmentation_scores(fake, rows == row)["miou"],
                "real_iou": segmentation_scores(real, rows == row)["miou"],
                **distances(real.of(Part.NEW_OBJECT, row), fake.of(Part.NEW_OBJECT, row), "scene_"),
            }
            for row in rows_by_name(added, self.evaluator.classes)
        }

    def _forgetting(self, chain: Chain, now: list[Observation]) -> Scores:
        """Compares the last model's scores on earlier stages with their own models'.

        The earlier pictures are drawn again. Those of another process, on another machine or with
        other versions, could differ by rounding alone.
        """
        count = min(len(now) - 1, self.headline.stop)
        earlier = [
            self._observe(chain, link.stage, model, link.stage, thorough=False)
            for link, model in itertools.islice(chain.models(), count)
        ]
        rates = {}
        for scope, span in (("all", slice(1)), ("new", slice(1, len(earlier)))):
            if earlier[span]:
                real, before, after = (pooled(each[span]) for each in (self._real, earlier, now))
                rates[scope] = forgetting(real, before, after, self.evaluator.new, scope)
        return rates
