"""A whole experiment: train each variant's base and tasks, check the recall, score, and report."""

import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from ml_collections import ConfigDict

from filit_jax import buckets
from filit_jax.api.evaluation import make_evaluator, with_segmenter
from filit_jax.config import validate
from filit_jax.data.classes import rows_by_name
from filit_jax.data.scale import Scale
from filit_jax.data.scenes import write_scenes
from filit_jax.evaluation.evaluator import Evaluator
from filit_jax.experiment import records
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.recall import Recall, check_recall
from filit_jax.experiment.report.tables import Table
from filit_jax.experiment.scoring import Scorebook
from filit_jax.experiment.search import RateSearch
from filit_jax.experiment.stages import Stage, all_training_photos, classes_after, plan_stages
from filit_jax.experiment.transfer_curves import measure_curves
from filit_jax.experiment.variants import MAIN, choose_variants
from filit_jax.files import temporary_cache, write_json
from filit_jax.training import devices
from filit_jax.training.workdir import open_workdir

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Results:
    """FILIT's forgetting check, if it was among the variants, and the report, if one was made."""

    recall: Recall | None
    report: Path | None

    @property
    def forgot(self) -> bool:
        """Whether FILIT changed anything that an earlier stage drew or held."""
        return bool(self.recall and self.recall.forgot)

    def summary(self) -> str:
        """Returns a few lines for people."""
        lines = [self.recall.summary()] if self.recall else []
        lines += [f"Report:  {self.report}"] if self.report else []
        return "\n".join(lines) or "Every model is trained."


@contextlib.contextmanager
def _stages(config: ConfigDict, scenes: Path | None, prepare: bool = True) -> Iterator[list[Stage]]:
    """Reads the data. Drawn scenes go to the folder `scenes`, or to a temporary one."""
    if not config.data.scenes:
        yield plan_stages(config, config.data.root, prepare)
        return
    with tempfile.TemporaryDirectory() as temporary:
        write_scenes(scenes or Path(temporary), config.data.scenes, config.seed)
        yield plan_stages(config, str(scenes or temporary))


def dry_run(config: ConfigDict, workdir: str | Path, force: bool = False) -> Table:
    """Returns what `run` would train and score, with sizes. It leaves every file as it is."""
    validate(config)
    with temporary_cache(copied="index"), contextlib.ExitStack() as stack:
        if buckets.is_bucket(workdir):
            entries = ("settings.json", "models")
            stack.enter_context(buckets.working_copy(workdir, entries, read_only=True))
        return _plan(config, buckets.place_of(workdir), str(workdir), force)


def _plan(config: ConfigDict, workdir: Path, location: str, force: bool) -> Table:
    kind = records.workdir_kind(config)
    records.experiment_outputs(config, force).folder(workdir, kind)
    foreign = kind.is_foreign(workdir)
    config = records.as_begun(config, workdir)
    variants = choose_variants(config)
    rows = []
    planned = set()
    with _stages(config, None, prepare=False) as stages:
        records.checked_settings(config, variants, stages, workdir)
        for variant in variants:
            for link, steps, size in Chain(variant, config, stages, workdir).plan():
                stage = stages[link.stage]
                name = "all, jointly" if variant.joint else f"{link.stage} {stage.name}"
                tested = sum(len(s.test) for s in (stages if variant.joint else [stage]))
                done = link.path.exists() and not foreign
                state = "done" if done else "shared" if link.path in planned else "to do"
                counts = len(link.data), steps, size, tested if config.evaluation.enabled else 0
                rows.append([variant.folder, name, *(f"{count:,}" for count in counts), state])
                planned.add(link.path)
    columns = ["Variant", "Stage", "Photos", "Steps", "Parameters", "Scored on", "Model"]
    return Table(f"{len(planned)} models in {location}", columns, rows)


def run(
    config: ConfigDict,
    workdir: str | Path,
    force: bool = False,
    before_training: Callable[[Path], None] | None = None,
) -> Results | None:
    """Runs the experiment in `workdir`, from wherever it stopped. Only the writer gets results.

    `workdir` may be on gs://. With `force`, it may hold other files.
    `before_training` is called with the folder, as soon as it may be written to.
    """
    validate(config)
    with open_workdir(workdir, records.workdir_kind(config)) as folder:
        results = _run(records.as_begun(config, folder), folder, force, before_training)
    devices.wait_for_all()
    return results if devices.is_writer() else None


def _run(
    config: ConfigDict, workdir: Path, force: bool, before_training: Callable[[Path], None] | None
) -> Results:
    variants = choose_variants(config)
    writer = devices.is_writer()
    with contextlib.ExitStack() as stack:
        if writer:
            outputs = records.experiment_outputs(config, force)
            stack.enter_context(outputs.claim(workdir, records.workdir_kind(config)))
            records.begin(config, variants, workdir)
            if before_training:
                before_training(workdir)
        stages = stack.enter_context(_stages(config, workdir / "data" if writer else None))
        if writer:
            settings = records.checked_settings(config, variants, stages, workdir)
            records.record(settings, stages, workdir)
            buckets.commit()
        devices.wait_for_all()
        # Only the writer scores. It gets ready before any training, in case Inception is missing.
        evaluator = _evaluator(config, stages) if writer and config.evaluation.enabled else None
        search = RateSearch(config, stages, workdir, evaluator)
        scorebook = _scorebook(evaluator, config, stages, workdir) if evaluator else None

        recall = None
        report = None
        chains = [Chain(variant, config, stages, workdir, search) for variant in variants]
        for done, chain in enumerate(chains, 1):
            devices.wait_for_all()
            chain.complete()
            if writer and chain.variant.folder == MAIN:
                recall = check_recall(chain, stages, config, workdir / "sheet.png")
                write_json(workdir / "results.json", dataclasses.asdict(recall))
            if chain.variant.folder == MAIN and config.experiment.transfer_curves and stages[1:]:
                devices.wait_for_all()
                measure_curves(chain, stages[1:], config, scorebook)
            if scorebook:
                # Imported here because the demo makes no report, and Matplotlib is slow to load.
                from filit_jax.experiment.report.page import write_report

                ended, to_come = chains[:done], chains[done:]
                report = write_report(scorebook, ended, stages, config, workdir, to_come)
                logger.info("%s: is in the report, %s.", chain.variant.folder, report)
            buckets.commit()
        return Results(recall, report)


def _evaluator(config: ConfigDict, stages: list[Stage]) -> Evaluator:
    classes = classes_after(stages)[-1]
    new = rows_by_name(classes, stages[0].train.classes) < 0
    return make_evaluator(config, Scale(**config.scale), classes, new)


def _scorebook(
    evaluator: Evaluator, config: ConfigDict, stages: list[Stage], workdir: Path
) -> Scorebook:
    photos = all_training_photos(stages)
    evaluator = with_segmenter(evaluator, photos, config, workdir / "segmenter")
    export = workdir / "export" if config.evaluation.export else None
    evaluator = dataclasses.replace(evaluator, export=export, cache=workdir / "features.sqlite")
    return Scorebook(evaluator, stages, config, workdir)
