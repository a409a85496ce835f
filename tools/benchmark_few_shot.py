"""Compares recipes for learning classes, by the score of quality.py and by time.

    python -m tools.benchmark_few_shot BASE ROOT facades --recipes default paper learn.steps=25
    python -m tools.benchmark_few_shot BASE ROOT fashion --recipes default outlines --shots 10

ROOT holds `facades` and `fashion`, and BASE is a `small` base of `streets` or of `fashion`.
A recipe is words joined by "+": "paper", "outlines" (only the new classes are labelled), or
KEY=VALUE. Fashion's five garments are learned in one go, and scored on crops around them.

Scores come from ResNet-50 on photos that are neither shots nor test photos. With --report they
come from DINOv2 on the test photos, and must not be used to choose anything.
"""

import argparse
import dataclasses
import importlib
import statistics
import time
from pathlib import Path

import numpy as np

import filit_jax
from filit_jax import runtime
from filit_jax.config import override, preset
from filit_jax.data.dataset import Dataset, joined
from filit_jax.experiment.stages import plan_stages
from filit_jax.model.model import Model

from .quality import Scorer

_MOST_SHOTS = 10


@dataclasses.dataclass(frozen=True)
class Task:
    """Pools of shots, each of which gives the same number; and the photos to be scored on."""

    pools: list[Dataset]
    scored: Dataset
    around: tuple[str, ...] = ()

    def shots(self, count: int, seed: int) -> Dataset:
        """Draws `count` photos from each pool."""
        order = np.random.default_rng(seed).permutation(_MOST_SHOTS)
        return _joined([pool.select(order[:count]) for pool in self.pools])


def _joined(parts: list[Dataset]) -> Dataset:
    return joined(parts, parts[-1].classes)


def read_task(name: str, root: Path, report: bool) -> Task:
    """Reads "facades" or "fashion"."""
    if name == "facades":
        scored = filit_jax.read_dataset(root / "facades" / ("test" if report else "extra"))
        return Task([filit_jax.read_dataset(root / "facades")], scored)
    # configs/ lies beside tools/, in a checkout and in an installed package.
    fashion = importlib.import_module(__package__.removesuffix("tools") + "configs.fashion")
    _, *tasks = plan_stages(fashion.get_config(), str(root))
    spare = [task.train.select(range(_MOST_SHOTS, len(task.train))) for task in tasks]
    scored = _joined([task.test for task in tasks] if report else spare)
    return Task([task.train for task in tasks], scored, tuple(task.name for task in tasks))


def learn(base: Model, shots: Dataset, recipe: str, seed: int) -> Model:
    """Learns `shots` by a recipe as the command line gives it."""
    words = recipe.split("+")
    config = override(
        preset("paper" if "paper" in words else "small"), [w for w in words if "=" in w]
    )
    if "outlines" in words:
        shots = shots.in_rows_of(
            ["unlabelled", *(n for n in shots.classes if n not in base.classes)]
        )
    return filit_jax.learn(base, shots, config, seed=seed)


def main() -> None:
    """Prints a Markdown table. The time is the median, which leaves out the first compilation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("root", type=Path)
    parser.add_argument("task", choices=["facades", "fashion"])
    parser.add_argument("--recipes", nargs="+", default=["default", "paper"])
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5, _MOST_SHOTS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    runtime.tune_process()
    base = filit_jax.load(options.base)
    task = read_task(options.task, options.root, options.report)
    network = "facebook/dinov2-small" if options.report else "microsoft/resnet-50"
    scorer = Scorer(task.scored, network, 64, task.around)
    print("| Recipe | Shots | Score | By seed | Seconds |\n| --- | --- | --- | --- | --- |")
    for recipe in options.recipes:
        for count in options.shots:
            scores, seconds = [], []
            for seed in options.seeds:
                start = time.perf_counter()
                model = learn(base, task.shots(count, seed), recipe, seed)
                seconds.append(time.perf_counter() - start)
                scores.append(scorer.score(scorer.generate(model)))
            each = ", ".join(f"{score:.3f}" for score in scores)
            cells = f"{statistics.mean(scores):.3f} | {each} | {statistics.median(seconds):.0f}"
            print(f"| {recipe} | {count} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
