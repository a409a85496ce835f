"""Scores against the number of tasks learned, and against the steps of a task."""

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
    kid = report["protocol"]["names"]["kid"]
    panels = {
        f"Task 0: {kid}": ("base", "all", "kid"),
        "Task 0: mIoU": ("base", "all", "miou"),
        f"Tasks so far, new classes: {kid}": ("tasks", "new", "kid"),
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
    return _svg(figure)


def transfer_plot(report: dict) -> bytes | None:
    """Returns an SVG of the new classes' KID against a task's steps, if that was measured."""
    curves = report["transfer"].values()
    if not curves:
        return None
    rates = list(dict.fromkeys(curve["rates"] for curve in curves))
    figure = Figure((8, 3), layout="constrained")
    panels = dict(zip(rates, figure.subplots(1, 2, sharey=True), strict=False))
    for curve in curves:
        axes = panels[curve["rates"]]
        steps, kids, spreads = (
            np.array([point[key] for point in curve["points"]], float)
            for key in ("step", "kid", "kid_spread")
        )
        label = "With transfer" if curve["transfer"] else "Without"
        axes.errorbar(steps, 1000 * kids, 1000 * spreads, marker="o", markersize=3, label=label)
        axes.set_title(f"At {curve['rates']} rates", fontsize=10)
        axes.set_xlabel("Steps")
        axes.spines[["top", "right"]].set_visible(False)
    first = panels[rates[0]]
    first.set_ylabel(f"1000 {report['protocol']['names']['kid']}, new classes")
    first.legend(frameon=False)
    return _svg(figure)


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    # So that the same numbers give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "filit"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
