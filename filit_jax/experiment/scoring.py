"""Scoring a variant after each of its stages. Each such point is computed once and kept."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from filit_jax.evaluation.judge import Judge, drawing_with
from filit_jax.evaluation.observation import (
    Observation,
    Part,
    Scores,
    distances,
    forgetting,
    pooled,
    score,
    segmentation_scores,
)
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.stages import Stage
from filit_jax.files import write_atomically, write_json
from filit_jax.model.model import Drawer
from filit_jax.model.tensors import digest, named

logger = logging.getLogger(__name__)


class Examiner:
    """Scores chains into `scores/<the protocol's hash>/<variant>/<stage>.json`.

    Beside each lies what later points and the report need: the observation of that stage's own
    test set, and a few pictures.
    """

    def __init__(
        self, judge: Judge, stages: list[Stage], config: ConfigDict, workdir: Path
    ) -> None:
        self.judge, self._stages, self._every = judge, stages, config.evaluation.every
        self._first_folder = len(stages) - len(config.tasks.folders)
        self.views = [s.shown(config.tasks.pictures, judge.classes, judge.scale) for s in stages]
        self.protocol = judge.protocol | {
            "reference": "the photos of the very maps that were drawn: split.json's test sets",
            "test_photos": [len(stage.test) for stage in stages],
        }
        tests = [[pair.checksum for pair in stage.test.pairs] for stage in stages]
        facts = [self.protocol, tests, self._every, config.tasks.pictures, bool(judge.export)]
        self._folder = workdir / "scores" / digest({}, facts)[:12]
        self._real = [
            judge.observe(stage.test, None, f"real/{number:02d}")
            for number, stage in enumerate(stages)
        ]

    @property
    def _tested(self) -> slice:
        """The stages that the headline scores pool: the tasks, if there are any."""
        return slice(len(self._stages) > 1, None)

    def ceiling(self) -> Scores:
        """Returns the segmenter's scores on the real photos."""
        real, new = pooled(self._real[self._tested]), self.judge.new
        return {
            "all": segmentation_scores(real, np.ones_like(new)),
            "new": segmentation_scores(real, new),
        }

    def _path(self, chain: Chain, stage: int, suffix: str) -> Path:
        return self._folder / chain.variant.folder / f"{stage:02d}{suffix}"

    def _kept(self, chain: Chain, stage: int) -> dict[str, np.ndarray]:
        return safetensors.numpy.load_file(self._path(chain, stage, ".safetensors"))

    def picture(self, chain: Chain, after: int, stage: int, index: int) -> np.ndarray | None:
        """Returns the picture of `views[stage][index]` by the model `after` a stage, if drawn."""
        with safetensors.safe_open(self._path(chain, after, ".safetensors"), "numpy") as file:
            key = f"pictures/{stage}/{index}"
            return file.get_tensor(key) if key in file.keys() else None  # noqa: SIM118

    def points(self, chain: Chain) -> list[Scores]:
        """Returns the scores after each of the chain's stages."""
        points, lineage = [], hashlib.sha256()
        for link, model in chain.models():
            lineage.update(link.path.read_bytes())
            path = self._path(chain, link.stage, ".json")
            point = json.loads(path.read_bytes()) if path.exists() else {}
            if point.get("models_sha256") != lineage.hexdigest():
                logger.info("%s: scoring stage %d.", chain.variant.folder, link.stage)
                point = {
                    "stage": link.stage,
                    "models_sha256": lineage.hexdigest(),
                    "parameters": model.parameters,
                    "donors": {
                        i.name: i.donor for i in getattr(model, "class_info", ()) if i.donor
                    },
                    **self._score(chain, link.stage, model),
                    "protocol": self.protocol,
                }
                write_json(path, point)
            points.append(point | {"seconds": link.seconds})
        return points

    def _score(self, chain: Chain, after: int, model: Drawer) -> Scores:
        draw, new = drawing_with(model, self.judge.classes), self.judge.new
        final = after == len(self._stages) - 1
        recalls = final or after % self._every == 0 or after >= self._first_folder
        seen = {
            number: self.judge.observe(
                self._stages[number].test,
                draw,
                f"{chain.variant.folder}/after{after:02d}/{number:02d}",
                thorough=final and number >= self._tested.start,
            )
            for number in (range(after + 1) if recalls else [after])
        }
        pictures = {
            str(n): {str(i): draw(view.labels, 0, "") for i, view in enumerate(self.views[n])}
            for n in seen
        }
        kept = named({"own": seen[after]._asdict(), "pictures": pictures})
        write_atomically(self._path(chain, after, ".safetensors"), safetensors.numpy.save(kept))
        point: Scores = {
            "by_stage": {str(n): score(self._real[n], one, new) for n, one in seen.items()}
        }
        if not recalls or (after == 0 and not final):
            return point
        real = pooled(self._real[: after + 1][self._tested])
        drawn = pooled(list(seen.values())[self._tested])
        point["tasks"] = score(real, drawn, new)
        if final:
            point["classes"] = self._by_class(real, drawn)
            point["seconds_per_picture"] = (
                float(np.median(drawn.seconds)) if len(drawn.seconds) else None
            )
            if after and not chain.variant.joint:
                point["forgetting"] = self._forgetting(chain, list(seen.values()))
        return point

    def _by_class(self, real: Observation, drawn: Observation) -> dict[str, Any]:
        rows = np.arange(len(self.judge.classes))
        return {
            self.judge.classes[row]: {
                "iou": segmentation_scores(drawn, rows == row)["miou"],
                "real_iou": segmentation_scores(real, rows == row)["miou"],
                **distances(
                    real.of(Part.NEW_OBJECT, row), drawn.of(Part.NEW_OBJECT, row), "scene_"
                ),
            }
            for row in rows[self.judge.new]
        }

    def _forgetting(self, chain: Chain, now: list[Observation]) -> Scores:
        """Compares the end with just after learning: on the base, and on all tasks but the last."""
        kept = (self._kept(chain, number) for number in range(len(now) - 1))
        then = [Observation(*(one[f"own/{name}"] for name in Observation._fields)) for one in kept]
        rates = {}
        for scope, span in (("all", slice(1)), ("new", slice(1, len(then)))):
            if then[span]:
                real, before, after = (pooled(seen[span]) for seen in (self._real, then, now))
                rates[scope] = forgetting(real, before, after, self.judge.new, scope)
        return rates
