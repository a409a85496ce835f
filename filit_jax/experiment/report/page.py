"""Gathering the scores of all variants, and writing report.json and report.html."""

import base64
import dataclasses
from pathlib import Path
from typing import Any

import jax
import jinja2
import numpy as np
from ml_collections import ConfigDict

import filit_jax
from filit_jax.config import flatten
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.report import galleries, plots, tables
from filit_jax.experiment.scoring import Examiner
from filit_jax.experiment.stages import Stage
from filit_jax.files import write_atomically, write_json
from filit_jax.sheets import encode_png

# A report gets passed around, and these say where things lie on its maker's machine.
_PATHS = (
    "data.root",
    "data.tfds_dir",
    "perceptual.weights",
    "evaluation.inception",
    "evaluation.predictions",
)


def _numbers(
    examiner: Examiner, chains: list[Chain], stages: list[Stage], config: ConfigDict
) -> dict[str, Any]:
    variants: dict[str, Any] = {}
    for chain in chains:
        variant = chain.variant
        width = variant.method.width(variant.config(config))
        about = {"title": variant.title, "tables": variant.tables, "width": width, "runs": []}
        points = [{k: v for k, v in p.items() if k != "protocol"} for p in examiner.points(chain)]
        run = {"seed": config.seed + variant.repeat, "points": points}
        variants.setdefault(variant.name, about)["runs"].append(run)
    return {
        "software": f"filit_jax {filit_jax.__version__}, jax {jax.__version__}",
        "device": jax.local_devices()[0].device_kind,
        "paper": config.experiment.paper,
        "settings": {key: value for key, value in flatten(config).items() if key not in _PATHS},
        "protocol": examiner.protocol,
        "stages": [{"name": s.name, "train": len(s.train), "test": len(s.test)} for s in stages],
        "ceiling": examiner.ceiling(),
        "variants": variants,
    }


def _address(content: bytes | np.ndarray) -> str:
    kind, content = (
        ("svg+xml", content) if isinstance(content, bytes) else ("png", encode_png(content))
    )
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_report(
    examiner: Examiner, chains: list[Chain], stages: list[Stage], config: ConfigDict, workdir: Path
) -> Path:
    """Scores what is not yet scored, writes both files, and returns the page's path."""
    report = _numbers(examiner, chains, stages, config)
    shown = tables.report_tables(report)
    write_json(workdir / "report.json", report | {"tables": list(map(dataclasses.asdict, shown))})
    classes = report["variants"][chains[0].variant.name]["runs"][0]["points"][-1]["classes"]
    sheets = [
        *galleries.comparisons(examiner, chains, stages, len(config.tasks.folders)),
        galleries.failures(examiner, chains[0], stages, classes),
    ]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["address"] = _address
    page = templates.get_template("page.html").render(
        report=report,
        name=workdir.resolve().name,
        tables=shown,
        plots=[svg for shape in ("S2", "S5") if (svg := plots.plot(report, shape))],
        galleries=[sheet for sheet in sheets if sheet.rows],
        protocol=flatten(report["protocol"]),
    )
    write_atomically(workdir / "report.html", page.encode(errors="replace"))
    return workdir / "report.html"
