import numpy as np
import pytest
from scipy import stats

from filit_jax.experiment.report import findings, tables
from filit_jax.experiment.report.findings import Claim, judge


def variant(*kids, shares_base=False, miou=10.0):
    scores = [{"kid": kid, "miou": miou, "accuracy": 50.0} for kid in kids]
    runs = [
        {"base_seed": seed, "points": [{"tasks": {"all": own, "new": own}}]}
        for seed, own in enumerate(scores)
    ]
    return {"title": "A variant", "shares_base": shares_base, "runs": runs}


def interval(verdict):
    return verdict.gap - verdict.margin, verdict.gap + verdict.margin


def test_the_margin_is_that_of_students_test():
    a, b = np.random.default_rng(0).normal(5, 1, (2, 3))
    claim = Claim("", "a", "b")
    apart = judge(claim, {"a": variant(*a), "b": variant(*b)}, "all")
    assert interval(apart) == pytest.approx(tuple(stats.ttest_ind(b, a).confidence_interval()))
    paired = judge(claim, {"a": variant(*a), "b": variant(*b, shares_base=True)}, "all")
    assert interval(paired) == pytest.approx(tuple(stats.ttest_rel(b, a).confidence_interval()))
    single = judge(claim, {"a": variant(*a), "b": variant(b[0])}, "all")
    assert interval(single) == pytest.approx(tuple(stats.ttest_ind(b[:1], a).confidence_interval()))


@pytest.mark.parametrize(
    ("other", "allowance", "verdict"),
    [(12, 1, "holds"), (10.2, 1, "undecided"), (8, 1, "does not hold"), (9.9, 1.1, "holds")],
)
def test_a_finding_is_decided_only_beyond_the_luck_of_the_bases(other, allowance, verdict):
    variants = {"a": variant(9.9, 10, 10.1), "b": variant(other)}
    assert str(judge(Claim("", "a", "b", allowance), variants, "all")) == verdict


def test_without_several_bases_nothing_is_judged():
    assert judge(Claim("", "a", "b"), {"a": variant(1), "b": variant(9)}, "all") is None


def test_a_score_in_which_anything_reaches_the_photos_is_no_evidence():
    def both(miou, accuracy):
        return {scope: {"miou": miou, "accuracy": accuracy} for scope in ("all", "new")}

    report = {"ceiling": both(20, 60), "flat_paint": both(5, 70), "variants": {"a": variant(1)}}
    assert tables.no_evidence(report) == {
        ("all", "accuracy"): ["Flat paint"],
        ("new", "accuracy"): ["Flat paint"],
    }
    report["variants"]["b"] = variant(1, miou=20)
    assert list(findings.above_the_photos(report, "new", "miou")) == ["A variant"]
