"""The report's numbers as tables of text, in the shapes of the supplement's."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from filit_jax.experiment.report import findings, published
from filit_jax.experiment.report.published import RATES
from filit_jax.experiment.search import best_factor

_NONE = "\N{EN DASH}"
_TITLES = {
    "S2": "Learning task by task (as Table S2)",
    "S3": "Against models trained on everything at once (as Table S3)",
    "S5": "Ablations (as Table S5)",
}
_KEYS = ("kid", "scene_kid", "frechet", "scene_frechet", "miou", "accuracy", *RATES, "diversity")
_SCOPES = {"all": "", "new": "New: "}
# The scopes and keys of the first table.
_OVERVIEW = (
    *(("all", key) for key in ("kid", "scene_kid", "frechet", "miou", "accuracy")),
    *(("new", key) for key in ("kid", "scene_kid", "miou")),
)


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text. Those numbered in `quoted` hold the paper's figures, and not ours."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    quoted: tuple[int, ...] = ()

    def text(self) -> str:
        """Lays it out for a terminal."""
        lines = [self.columns, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        rows = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([self.title, *rows])


def is_worth_showing(table: str, variants: int) -> bool:
    """Table S2 has a use with one variant. The others only compare, and so need two."""
    return variants >= (1 if table == "S2" else 2)


def _headings(names: dict[str, str]) -> dict[str, str]:
    down = "\N{NO-BREAK SPACE}\N{DOWNWARDS ARROW}"
    up = "\N{NO-BREAK SPACE}\N{UPWARDS ARROW}"
    return {
        "miou": "mIoU" + up,
        "accuracy": "accu" + up,
        "frechet": names["frechet"] + down,
        "forgetting_miou": "FmIoU" + down,
        "forgetting_accuracy": "Faccu" + down,
        "forgetting_frechet": "F" + names["frechet"] + down,
        "scene_frechet": names["scene_frechet"] + down,
        "kid": f"1000 {names['kid']}{down}",
        "scene_kid": f"1000 {names['scene_kid']}{down}",
        "diversity": "Diversity",
    }


def _flat(scores: dict, forgetting: dict, scope: str) -> dict[str, Any]:
    return scores[scope] | {f"forgetting_{k}": v for k, v in forgetting.get(scope, {}).items()}


def _cell(runs: Sequence[dict], key: str) -> str:
    """The mean over seeds, with their deviation and, for a KID, its subsets' in brackets."""
    factor = 1000 if key.endswith("kid") else 1
    values = [factor * run[key] for run in runs if run.get(key) is not None]
    if not values:
        return _NONE
    if key in RATES and not any(values):
        return "0%"
    text = f"{statistics.mean(values):z.1f}"
    if len(values) > 1:
        text += f" ± {statistics.stdev(values):.1f}"
    if factor > 1:
        text += f" ({factor * statistics.mean(run[f'{key}_spread'] for run in runs):.1f})"
    return f"{text}%" if key in RATES else text


def model_table(scores: dict) -> Table:
    """Returns what `evaluate` found, a score to a row."""
    headings = _headings(scores["protocol"]["names"])
    scopes = ["all", "new"] if scores["new"]["samples"] else ["all"]
    flat = [_flat(scores, scores.get("forgetting", {}), scope) for scope in scopes]
    keys = [key for key in _KEYS if "forgetting" in scores or key not in RATES]
    rows = [[headings[key], *(_cell([one], key) for one in flat)] for key in keys]
    rows += [
        [f"{name} of the photos", *(_cell([scores["ceiling"][scope]], key) for scope in scopes)]
        for name, key in (("1000 KID", "kid"), ("mIoU", "miou"), ("accu", "accuracy"))
    ]
    columns = ["", "All classes", "Added classes"][: 1 + len(scopes)]
    return Table(f"Scores on {scores['protocol']['test_photos']:,} photos", columns, rows)


def _finals(variant: dict) -> list[dict]:
    return [run["points"][-1] for run in variant["runs"]]


def no_evidence(report: dict) -> dict[tuple[str, str], list[str]]:
    """Returns the scopes and keys in which the photos do not score highest, and what else does."""
    found = {
        (scope, key): list(findings.above_the_photos(report, scope, key))
        for scope in _SCOPES
        for key in ("miou", "accuracy")
    }
    return {where: titles for where, titles in found.items() if titles}


def _columns(report: dict, scope: str, keys: Sequence[str]) -> list[str]:
    headings = _headings(report["protocol"]["names"])
    doubted = no_evidence(report)
    return [headings[key] + (" (no evidence)" if (scope, key) in doubted else "") for key in keys]


def _references(report: dict) -> dict[str, list[dict]]:
    return {"Flat paint": [report["flat_paint"]], "Real photos": [report["ceiling"]]}


def _overview_table(report: dict) -> Table:
    runs = {
        variant["title"]: [last["tasks"] for last in _finals(variant)]
        for variant in report["variants"].values()
    }
    rows = [
        [title, *(_cell([one[scope] for one in scores], key) for scope, key in _OVERVIEW)]
        for title, scores in (runs | _references(report)).items()
    ]
    columns = [_SCOPES[scope] + _columns(report, scope, [key])[0] for scope, key in _OVERVIEW]
    return Table("All variants, and the new classes alone", ["Method", *columns], rows)


def _findings_table(report: dict) -> Table:
    rows = []
    for claim in findings.CLAIMS:
        verdicts = [findings.judge(claim, report["variants"], scope) for scope in _SCOPES]
        cells = [
            f"{verdict} ({1000 * verdict.gap:+.1f} ± {1000 * verdict.margin:.1f})"
            if verdict
            else _NONE
            for verdict in verdicts
        ]
        if any(verdicts):
            rows.append([claim.text, *cells])
    kid = f"1000 {report['protocol']['names']['kid']}"
    columns = ["The paper finds", *(prefix + kid for prefix in _SCOPES.values())]
    return Table("The findings, with each gap and its margin of luck", columns, rows)


def _search_table(report: dict) -> Table:
    factors = [str(factor) for factor in report["settings"]["search.rate_factors"]]
    rows = []
    for name, trials in report["search"].items():
        if trials.keys() >= set(factors):
            kids = ["diverged" if trials[f] is None else f"{1000 * trials[f]:.1f}" for f in factors]
            rows.append([name, *kids, f"{best_factor(trials):g}"])
    columns = ["System", *(f"{float(factor):g} times" for factor in factors), "Chosen"]
    return Table("The search over rates: 1000 KID on validation photos", columns, rows)


def _score_table(report: dict, table: str, scope: str) -> Table:
    keys = [key for key in _KEYS if table == "S2" or key not in RATES]
    rows = []
    quoted = []
    for name, variant in report["variants"].items():
        if table not in variant["tables"]:
            continue
        runs = [
            _flat(last["tasks"], last.get("forgetting", {}), scope) for last in _finals(variant)
        ]
        rows.append([variant["title"], *(_cell(runs, key) for key in keys)])
        if scope == "all" and (theirs := published.scores(report["paper"], name)):
            quoted.append(len(rows))
            rows.append([f"{variant['title']}, the paper's", *(theirs.get(k, _NONE) for k in keys)])
    for name, (scores,) in _references(report).items():
        rows.append([name, *(_cell([scores[scope]], key) for key in keys)])
    title = _TITLES[table] + (": the new classes alone" if scope == "new" else "")
    return Table(title, ["Method", *_columns(report, scope, keys)], rows, tuple(quoted))


def _apart_table(report: dict, stage: int) -> Table:
    """Returns the last models' scores on a task that the other tables do not pool."""
    keys = [key for key in _KEYS if key not in RATES]
    rows = []
    for variant in report["variants"].values():
        runs = [last["by_stage"][str(stage)]["all"] for last in _finals(variant)]
        rows.append([variant["title"], *(_cell(runs, key) for key in keys)])
    headings = _headings(report["protocol"]["names"])
    about = report["stages"][stage]
    title = f"Task {stage}, {about['name']}, on {about['test']:,} test maps"
    return Table(title, ["Method", *(headings[key] for key in keys)], rows)


def _size_table(report: dict) -> Table:
    last = len(report["stages"]) - 1
    added = len(report["protocol"]["new_classes"])
    rows = []
    quoted = []
    for name, variant in report["variants"].items():
        points = variant["runs"][0]["points"]
        sizes = {point["stage"]: point["parameters"] for point in points}
        tasks = [point["seconds"] for point in points[1:] if point["seconds"]]
        picture = points[-1]["seconds_per_picture"]
        rows.append([
            variant["title"],
            str(variant["width"]),
            *(f"{sizes[n]:,}" if n in sizes else _NONE for n in (0, 1, last)),
            f"{(sizes[last] - sizes[0]) / added:,.0f}" if points[1:] else _NONE,
            f"{statistics.median(tasks):.0f}" if tasks else _NONE,
            f"{1000 * picture:.1f}" if picture else _NONE,
        ])  # fmt: skip
        if theirs := published.sizes(report["paper"], name):
            quoted.append(len(rows))
            rows.append([f"{variant['title']}, the paper's", _NONE, *theirs, _NONE, _NONE])
    columns = ["Method", "Width", "Task 0", "Task 1", f"At the end (task {last})", "A class"]
    columns += ["Seconds a task", "ms a picture"]
    return Table(
        "The generator's parameters (as Table S6), and times", columns, rows, tuple(quoted)
    )


def _class_table(report: dict) -> Table:
    first = next(iter(report["variants"].values()))
    last = _finals(first)[0]
    names = _headings(report["protocol"]["names"])
    rows = [
        [
            name,
            last["donors"].get(name, _NONE),
            *(_cell([one], k) for k in ("iou", "real_iou", "scene_kid")),
            str(one["scene_samples"]),
        ]
        for name, one in last["classes"].items()
    ]
    columns = ["Class", "Donor", "IoU", "IoU of the photos", names["scene_kid"], "Objects"]
    return Table(f"Each new class under {first['title']}", columns, rows)


def report_tables(report: dict) -> list[Table]:
    """Returns the tables of a report's numbers. One that would only repeat FILIT is left out."""
    variants = [v for name, v in report["variants"].items() if name != "filit"]
    wanted = [s for s in _TITLES if any(s in v["tables"] for v in variants)] or ["S2"]
    if "filit" in report["variants"] and "S2" not in wanted:
        wanted.insert(0, "S2")
    scopes = ["all", "new"] if report["protocol"]["new_classes"] else ["all"]
    tables = [_score_table(report, table, scope) for table in wanted for scope in scopes]
    tables += [_apart_table(report, stage) for stage in report["apart"]]
    tables.append(_size_table(report))
    if "new" in scopes:
        tables = [_overview_table(report), _findings_table(report), *tables, _class_table(report)]
    tables.append(_search_table(report))
    return [table for table in tables if table.rows]
