"""One small experiment with several variants, scored and reported."""

import json
import logging
import re

import pytest

import filit_jax
from filit_jax.config import override
from filit_jax.data.dataset import joined
from filit_jax.errors import Diverged, FilitError
from filit_jax.experiment import protocol
from filit_jax.experiment.chain import Chain
from filit_jax.experiment.search import RateSearch
from filit_jax.experiment.stages import plan_stages
from filit_jax.experiment.variants import choose_variants
from filit_jax.files import read_json_object
from filit_jax.training.task import learn_task
from tests import tiny

NAME = "<b>snow"


def test_an_experiment_is_scored_reported_and_resumed(scored, tmp_path, caplog, monkeypatch):
    parts = [tiny.blocks(thing, 8, seed=n) for n, thing in enumerate(("brick", NAME))]
    data = joined(parts, [*parts[0].classes, NAME])
    photos, maps = zip(*((pair.photo(), pair.labels()) for pair in data.pairs), strict=True)
    tiny.write(data.from_arrays(data.classes, photos, maps), tmp_path / "data/things")
    tiny.write(tiny.blocks("sea", 9), tmp_path / "data/shore")
    settings = [f"data.root={tmp_path / 'data'}", "data.base=things", f"tasks.classes='{NAME}'"]
    settings += [
        "tasks.shots=3",
        "tasks.base_test=4",
        "tasks.folders='shore'",
        "tasks.folder_shots=3",
        "tasks.folder_test=2",
    ]
    settings += [
        "train.steps=12",
        "tasks.pictures=2",
        "experiment.paper=ade20k",
        "experiment.seeds=2",
    ]
    settings += ["experiment.variants='filit,sft,1-shot,piggyback'", "experiment.repeated='filit'"]
    config, work = override(scored, [*settings, "baselines.blocks=1"]), tmp_path / "work"
    reported = []
    complete = Chain.complete

    def noting_the_report(chain):
        reported.append(len(read_json_object(work / "report.json").get("variants", ())))
        complete(chain)

    with monkeypatch.context() as patch:
        patch.setattr(Chain, "complete", noting_the_report)
        results = protocol.run(config, work)
    # Each variant is reported before the next one trains.
    assert (reported[:2], sorted(set(reported))[:4]) == ([0, 1], [0, 1, 2, 3])

    report = json.loads((work / "report.json").read_text())
    last = {
        name: [run["points"][-1] for run in v["runs"]] for name, v in report["variants"].items()
    }
    for name in ("filit", "1-shot", "piggyback"):
        for scope, pictures in (("all", 4), ("new", 5)):
            assert list(last[name][0]["forgetting"][scope].values()) == [0, 0, 0, 0, pictures]
    forgot = last["sft"][0]["forgetting"]["all"]
    assert forgot["changed_pictures"] == 4 and forgot["frechet"] != 0
    assert last["filit"][0]["tasks"]["new"]["samples"] == 5
    assert last["filit"][0]["by_stage"]["2"]["all"]["samples"] == 2
    assert list(last["filit"][0]["classes"]) == [NAME, "sea"]
    assert "Task 2, shore, on 2 test maps" in [table["title"] for table in report["tables"]]
    assert last["filit"][0]["donors"]["sea"] == "sky"
    assert report["protocol"]["test_photos"] == [4, 5, 2]

    # One base serves all of FILIT's variants, and a second seed gives other rows on it.
    bases = sorted(path.parent.name for path in work.glob("models/**/base.safetensors"))
    assert bases == ["models", "piggyback"]
    first, second = (point["tasks"]["new"]["frechet"] for point in last["filit"])
    assert first != second
    table = next(t for t in report["tables"] if t["title"].endswith("S2): the new classes alone"))
    assert table["rows"][0][3] == f"{(first + second) / 2:.1f} ± {abs(first - second) / 2**0.5:.1f}"
    table = report["tables"][1]
    theirs = table["rows"][table["quoted"][0]]
    assert [theirs[0], *theirs[3:7]] == ["FILIT, the paper's", "77.1", "80.7", "23.2", "49.6"]
    assert [row[0] for row in report["tables"][0]["rows"][-2:]] == ["Flat paint", "Real photos"]

    page = results.report.read_text()
    assert all(f"Fig. {figure})" in page for figure in ("S4", "S8", "S9", "S10"))
    assert "&lt;b&gt;snow" in page and NAME not in page and str(tmp_path) not in page
    assert {link[:5] for link in re.findall(r'src="([^"]+)', page)} == {"data:"}

    # Only what is missing is done again, and it comes out the same.
    (work / "models/1-shot/task02.safetensors").unlink()
    next(work.glob("scores/*/sft/02.json")).unlink()
    caplog.clear()
    with caplog.at_level(logging.INFO, "filit_jax"):
        protocol.run(config, work)
    done = [m for m in caplog.messages if re.match(r"\S+: (training|task|scoring)", m)]
    assert done == ["sft: scoring stage 2.", "1-shot: task 2, shore, on 1 photos."]
    again = json.loads((work / "report.json").read_text())
    assert again["tables"][:4] == report["tables"][:4]
    with pytest.raises(FilitError, match=r"baselines\.piggyback\.width was 0 and is now 8"):
        protocol.run(override(config, ["baselines.piggyback.width=8"]), work)

    # Another machine rounds otherwise, which is no forgetting. Fewer variants get another report.
    generate, full = filit_jax.Model.generate, results.report.read_bytes()
    monkeypatch.setattr(filit_jax.Model, "generate", lambda *a, **k: generate(*a, **k) ^ 1)
    next(work.glob("scores/*/filit/02.json")).unlink()
    fewer = override(config, ["experiment.variants='filit'", "experiment.repeated=()"])
    second = protocol.run(fewer, work).report
    assert (second.name, results.report.read_bytes()) == ("report-2.html", full)
    (run,) = json.loads(second.with_suffix(".json").read_text())["variants"]["filit"]["runs"]
    assert list(run["points"][-1]["forgetting"]["all"].values()) == [0, 0, 0, 0, 4]


def test_rates_are_searched_for_and_luck_and_transfer_are_measured(scored, tmp_path, monkeypatch):
    parts = [tiny.blocks(thing, 14, seed=n) for n, thing in enumerate(("brick", "snow"))]
    data = joined(parts, [*parts[0].classes, "snow"])
    photos, maps = zip(*((pair.photo(), pair.labels()) for pair in data.pairs), strict=True)
    tiny.write(data.from_arrays(data.classes, photos, maps), tmp_path / "things")
    settings = (
        *(f"data.root={tmp_path}", "data.base=things", "tasks.classes='snow'", "tasks.shots=8"),
        *("tasks.base_test=4", "tasks.pictures=1", "train.steps=4", "learn.steps=12"),
        *("search.rate_factors=(1,1e9)", "search.steps=3", "search.photos=4", "experiment.seeds=2"),
        *("experiment.variants='filit,no-transfer'", "experiment.new_bases='filit,no-transfer'"),
        *("experiment.transfer_curves=true", "evaluation.segmenter.steps=0"),
    )
    config, work = override(scored, settings), tmp_path / "work"
    searched = set()
    kid = RateSearch._kid

    def noting_the_photos(search, model, validation):
        searched.update(pair.name for pair in validation.pairs)
        return kid(search, model, validation)

    def diverging(plan, *arguments):
        if plan.schedule.g_rate > 1:
            raise Diverged
        return learn_task(plan, *arguments)

    monkeypatch.setattr(RateSearch, "_kid", noting_the_photos)
    monkeypatch.setattr("filit_jax.experiment.search.learn_task", diverging)
    page = protocol.run(config, work).report.read_text()
    report = json.loads((work / "report.json").read_text())
    stages = json.loads((work / "split.json").read_text())["stages"]
    assert len(searched) == 8 and searched <= {name for s in stages for name in s["train"]}
    assert list(report["search"]) == ["filit base", "filit tasks"]
    assert report["tables"][-1]["rows"][1][2:] == ["diverged", "1"]

    bases = sorted(work.glob("models/**/base.safetensors"))
    assert [path.parent.name for path in bases] == ["models", "filit-base1"]
    assert len({filit_jax.load(path).base_hash for path in bases}) == 2
    assert [run["base_seed"] for run in report["variants"]["no-transfer"]["runs"]] == [0, 1]
    assert [row[0] for row in report["tables"][1]["rows"]] == ["Transfer helps"]

    slow, _, ours, without = (curve["points"] for curve in report["transfer"].values())
    assert [point["step"] for point in ours] == [0, 10, 12]
    assert slow[0] == ours[0] != without[0] and slow[-1] != ours[-1]
    assert (
        ours[-1]["kid"]
        == report["variants"]["filit"]["runs"][0]["points"][-1]["tasks"]["new"]["kid"]
    )
    assert "with and without transfer" in page

    monkeypatch.setattr("filit_jax.training.trainer.Trainer.step", None)  # Nothing is left to do.
    assert protocol.run(config, work).report.read_text() == page


def test_fewer_shots_are_a_subset_of_more_and_the_oracle_gets_them_all(tmp_path):
    tiny.write(tiny.blocks(), tmp_path / "old")
    tiny.write(tiny.blocks("snow", 12), tmp_path / "new")
    config = tiny.config(
        "data.base=old", "tasks.folders='new'", "experiment.variants='2-shot 5-shot filit oracle'"
    )
    stages = plan_stages(config, str(tmp_path))
    links = [
        Chain(variant, config, stages, tmp_path).links[-1] for variant in choose_variants(config)
    ]
    two, five, ten, everything = ({pair.checksum for pair in link.data.pairs} for link in links)
    assert two < five < ten < everything
    assert list(map(len, (two, five, ten, everything))) == [2, 5, 10, 16]
    assert not everything & {pair.checksum for pair in stages[1].test.pairs}
