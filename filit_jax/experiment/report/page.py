"""Gathering the scores of all variants, and writing report.json and report.html."""

import base64
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jinja2
import numpy as np
from ml_collections import ConfigDict

import filit_jax
from filit_jax.config import PATH_SETTINGS, flatten
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.methods import width_of
from filit_jax.experiment.report import galleries, plots, tables
from filit_jax.experiment.scoring import Scorebook
from filit_jax.experiment.search import TRIALS
from filit_jax.experiment.stages import Stage
from filit_jax.experiment.transfer_curves import CURVES
from filit_jax.files import read_json_object, write_atomically, write_json
from filit_jax.sheets import encode_png


def _numbers(
    scorebook: Scorebook,
    chains: list[Chain],
    stages: list[Stage],
    config: ConfigDict,
    workdir: Path,
) -> dict[str, Any]:
    variants: dict[str, Any] = {}
    for chain in chains:
        variant = chain.variant
        width = width_of(variant.system, variant.config(config))
        about = {
            "title": variant.title,
            "tables": variant.tables,
            "width": width,
            "shares_base": variant.shares_base,
            "runs": [],
        }
        points = [{k: v for k, v in p.items() if k != "protocol"} for p in scorebook.points(chain)]
        run = {
            "seed": variant.config(config, task=True).seed,
            "base_seed": variant.config(config).seed,
            "points": points,
        }
        variants.setdefault(variant.name, about)["runs"].append(run)
    return {
        "software": f"filit_jax {filit_jax.__version__}, jax {jax.__version__}",
        "device": jax.local_devices()[0].device_kind,
        "paper": config.experiment.paper,
        # Paths are left out, since a report is shared and they describe its maker's machine.
        "settings": {k: v for k, v in flatten(config).items() if k not in PATH_SETTINGS},
        "protocol": scorebook.protocol,
        "stages": [{"name": s.name, "train": len(s.train), "test": len(s.test)} for s in stages],
        "apart": list(scorebook.apart),
        **scorebook.references,
        "search": read_json_object(workdir / TRIALS),
        "transfer": read_json_object(scorebook.folder / CURVES),
        "variants": variants,
    }


def _data_url(content: bytes | np.ndarray) -> str:
    """Takes an SVG's bytes, or a picture's pixels."""
    kind = "svg+xml"
    if isinstance(content, np.ndarray):
        kind = "png"
        content = encode_png(content)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _report_path(report: dict[str, Any], planned: set[str], workdir: Path) -> Path:
    """Returns the first of report.json, report-2.json and on that has only `planned` variants."""

    def is_replaceable(path: Path) -> bool:
        old = read_json_object(path)
        if not old:
            return not path.exists()
        tasks = [[stage["name"] for stage in each.get("stages", ())] for each in (old, report)]
        return tasks[0] == tasks[1] and old["variants"].keys() <= planned

    names = itertools.chain(["report"], (f"report-{number}" for number in itertools.count(2)))
    return next(filter(is_replaceable, (workdir / f"{name}.json" for name in names)))


def write_report(
    scorebook: Scorebook,
    chains: list[Chain],
    stages: list[Stage],
    config: ConfigDict,
    workdir: Path,
    to_come: Sequence[Chain] = (),
) -> Path:
    """Scores what is not yet scored, writes both files, and returns the page's path.

    While variants are `to_come`, an earlier report that has more runs is left as it is.
    """
    report = _numbers(scorebook, chains, stages, config, workdir)
    path = _report_path(report, {chain.variant.name for chain in (*chains, *to_come)}, workdir)
    earlier = read_json_object(path).get("variants", {})
    if to_come and sum(len(variant["runs"]) for variant in earlier.values()) > len(chains):
        return path.with_suffix(".html")
    shown = tables.report_tables(report)
    write_json(path, report | {"tables": list(map(dataclasses.asdict, shown))})
    classes = report["variants"][chains[0].variant.name]["runs"][0]["points"][-1]["classes"]
    sheets = [
        *galleries.comparisons(scorebook, chains, stages, len(config.tasks.folders)),
        galleries.failures(scorebook, chains[0], stages, classes),
    ]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["data_url"] = _data_url
    page = templates.get_template("page.html").render(
        report=report,
        name=workdir.resolve().name,
        tables=shown,
        pooled_maps=sum(len(stages[number].test) for number in scorebook.headline),
        plots=[svg for table in ("S2", "S5") if (svg := plots.plot(report, table))],
        transfer_plot=plots.transfer_plot(report),
        no_evidence=tables.no_evidence(report),
        galleries=[sheet for sheet in sheets if sheet.rows],
        protocol=flatten(report["protocol"]),
    )
    write_atomically(path.with_suffix(".html"), page.encode(errors="replace"))
    return path.with_suffix(".html")
