"""Scores against the number of tasks learned."""

import io

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from filit_jax.experiment.report.tables import is_worth_showing


def _value(point: dict, tested: str, scope: str, key: str) -> float:
    scores = point.get("tasks") if tested == "tasks" else point["by_stage"].get("0")
    value = scores[scope][key] if scores else None
    return np.nan if value is None else value


def plot(report: dict, table: str) -> bytes | None:
    """Returns an SVG of the variants of one table that learn task by task, if there are any."""
    variants = [
        variant
        for variant in report["variants"].values()
        if table in variant["tables"] and len(variant["runs"][0]["points"]) > 1
    ]
    if not is_worth_showing(table, len(variants)):
        return None
    frechet = report["protocol"]["names"]["frechet"]
    panels = {
        f"Task 0: {frechet}": ("base", "all", "frechet"),
        "Task 0: mIoU": ("base", "all", "miou"),
        f"Tasks so far, new classes: {frechet}": ("tasks", "new", "frechet"),
        "Tasks so far, new classes: mIoU": ("tasks", "new", "miou"),
    }
    figure = Figure((12, 3.4), layout="constrained")
    for axes, (title, where) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        for variant in variants:
            values = np.array(
                [[_value(p, *where) for p in run["points"]] for run in variant["runs"]]
            )
            stages = np.flatnonzero(np.isfinite(values).all(0))
            values = values[:, stages]
            (line,) = axes.plot(stages, values.mean(0), "o-", markersize=3, label=variant["title"])
            axes.fill_between(
                stages, values.min(0), values.max(0), color=line.get_color(), alpha=0.2
            )
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("Tasks learned")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    buffer = io.BytesIO()
    # So that the same numbers give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "filit"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
