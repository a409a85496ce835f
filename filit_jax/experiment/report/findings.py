"""The paper's findings, each judged against the luck of pre-training."""

import dataclasses
import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from scipy import stats

HOLDS = "holds"
FAILS = "does not hold"
UNDECIDED = "undecided"
_CONFIDENCE = 0.95


class Claim(NamedTuple):
    """That the KID of the variant `better` is below `allowance` times that of `worse`."""

    text: str
    better: str
    worse: str
    allowance: float = 1.0


# As the FID of Tables S2, S3 and S5 has them on ADE20K.
CLAIMS = (
    Claim("FILIT beats FILIT-SFT", "filit", "sft"),
    Claim("FILIT beats fCLADE", "filit", "fclade"),
    Claim("FILIT beats LifelongGAN", "filit", "lifelong"),
    Claim("FILIT beats PiggybackGAN", "filit", "piggyback"),
    Claim("FILIT is within 10% of its Oracle", "filit", "oracle", 1.1),
    Claim("SPADE-Oracle beats FILIT", "spade", "filit"),
    Claim("CLADE-Oracle beats FILIT", "clade", "filit"),
    Claim("OASIS-Oracle beats FILIT", "oasis", "filit"),
    Claim("FILIT beats CC-FPSE-Oracle", "filit", "cc-fpse"),
    Claim("Adaptive convolution helps", "filit", "no-conv"),
    Claim("Adaptive normalisation helps", "filit", "no-norm"),
    Claim("Transfer helps", "filit", "no-transfer"),
    Claim("FILIT beats FILIT-mini", "filit", "mini"),
    Claim("Five shots are within 10% of all", "5-shot", "filit", 1.1),
    Claim("All shots beat one", "filit", "1-shot"),
)


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A `gap` in KID, which is positive if it favours the claim, and the `margin` of luck."""

    gap: float
    margin: float

    def __str__(self) -> str:
        if abs(self.gap) <= self.margin:
            return UNDECIDED
        return HOLDS if self.gap > 0 else FAILS


def _kids(variant: dict, scope: str) -> dict[int, float]:
    """Returns the last model's KID for each base seed, as the mean over any seeds of the tasks."""
    by_base: dict[int, list[float]] = {}
    for run in variant["runs"]:
        if (kid := run["points"][-1]["tasks"][scope]["kid"]) is not None:
            by_base.setdefault(run["base_seed"], []).append(kid)
    return {seed: statistics.mean(kids) for seed, kids in by_base.items()}


def _margin(deviation: float, degrees_of_freedom: int) -> float:
    return deviation * stats.t.ppf((1 + _CONFIDENCE) / 2, degrees_of_freedom)


def judge(claim: Claim, variants: dict, scope: str) -> Verdict | None:
    """Returns None if a variant is missing, or if none was trained with several base seeds.

    The margin is that of Student's t-test. A base's variance is pooled over all variants that have
    several, and also stands for those that have one.
    """
    kids = {name: _kids(variant, scope) for name, variant in variants.items()}
    samples = [
        list(kids[name].values())
        for name, variant in variants.items()
        if len(kids[name]) > 1 and not variant["shares_base"]
    ]
    if not (samples and kids.get(claim.better) and kids.get(claim.worse)):
        return None
    better = kids[claim.better]
    worse = {seed: claim.allowance * kid for seed, kid in kids[claim.worse].items()}
    paired = variants[claim.better]["shares_base"] or variants[claim.worse]["shares_base"]
    gaps = [worse[seed] - better[seed] for seed in better.keys() & worse.keys()]
    if paired and len(gaps) > 1:  # Both stand on the same bases, whose luck cancels.
        error = statistics.stdev(gaps) / math.sqrt(len(gaps))
        return Verdict(statistics.mean(gaps), _margin(error, len(gaps) - 1))

    freedom = sum(len(sample) - 1 for sample in samples)
    variance = sum((len(sample) - 1) * statistics.variance(sample) for sample in samples) / freedom
    if paired:
        return Verdict(gaps[0], _margin(math.sqrt(2 * variance), freedom))
    error = math.sqrt(variance / len(better) + variance / len(worse))
    gap = statistics.mean(worse.values()) - statistics.mean(better.values())
    return Verdict(gap, _margin(error, freedom))


def above_the_photos(report: dict, scope: str, key: str) -> Iterator[str]:
    """Yields whatever the segmenter scores as high as the photos. If any, `key` is no evidence."""
    ceiling = report["ceiling"][scope][key]
    if ceiling is None:
        return
    scores = [("Flat paint", report["flat_paint"])]
    for variant in report["variants"].values():
        scores += [(variant["title"], run["points"][-1]["tasks"]) for run in variant["runs"]]
    titles = [title for title, own in scores if own[scope][key] >= ceiling]
    yield from dict.fromkeys(titles)
