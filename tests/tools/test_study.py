import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from filit_jax.errors import FilitError
from filit_jax.sheets import DRAWN, save_png
from tools import study


def test_a_rater_who_likes_bright_pictures_prefers_the_bright_method(page, tmp_path):
    for number in range(8):
        for method, shade in (("bright-method", 200), ("dark-method", 50)):
            picture = np.full((4, 4, 3), 10 if (number, shade) == (0, 200) else shade, np.uint8)
            save_png(tmp_path / method / f"{number}.png", picture, DRAWN if shade == 200 else "")
    text, key = study.make(tmp_path / "bright-method", tmp_path / "dark-method", None, 50)
    assert "-method" not in text and sum(key["first"]) == 4
    (tmp_path / "page.html").write_text(text)
    page.goto((tmp_path / "page.html").as_uri())
    for _ in range(8):
        sources = (
            page.get_attribute(f"#{side} img", "src").partition(",")[2]
            for side in ("left", "right")
        )
        left, right = (Image.open(io.BytesIO(base64.b64decode(source))) for source in sources)
        assert left.info == right.info == {}
        page.keyboard.press("ArrowLeft" if np.mean(left) > np.mean(right) else "ArrowRight")
    with page.expect_download() as download:
        page.click("#save")
    found = study.tally(key, [download.value.path()] * 2)
    assert (found["preference"], found["raters"], found["pairs"]) == (7 / 8, 1, 8)


def tallied(choices, folder, name="s"):
    for rater, own in enumerate(choices):
        (folder / f"{rater}.json").write_text(
            json.dumps({"study": name, "rater": rater, "choices": own})
        )
    return study.tally({"study": "s", "first": [1] * 10}, sorted(folder.iterdir()))


def test_the_interval_is_wilsons_unless_raters_differ(tmp_path):
    # For 40 of 40, Wilson's lower end is n / (n + z^2).
    assert tallied([[1] * 10] * 4, tmp_path)["interval"] == pytest.approx(
        (40 / (40 + 1.96**2), 1), abs=1e-4
    )
    # Four raters in two camps are four tosses of a coin, and not forty.
    assert tallied([[1] * 10, [0] * 10] * 2, tmp_path)["interval"] == (0, 1)


@pytest.mark.parametrize(
    ("choices", "name", "message"),
    [([1] * 9, "s", "a 0 or a 1 for each"), ([1] * 10, "t", "another study")],
)
def test_wrong_answers_are_refused(choices, name, message, tmp_path):
    with pytest.raises(FilitError, match=message):
        tallied([choices], tmp_path, name)


def test_a_page_replaces_only_a_page(tmp_path, monkeypatch, capsys):
    for method in "ab":
        save_png(tmp_path / method / "0.png", np.zeros((8, 8, 3), np.uint8))
    monkeypatch.chdir(tmp_path)

    def make(out, key):
        monkeypatch.setattr("sys.argv", f"study make a b --count 1 --out {out} --key {key}".split())
        study.main()

    make("page.html", "first.json")
    make("page.html", "second.json")
    with pytest.raises(SystemExit):
        make("first.json", "third.json")
    assert "first.json: exists, and is not a study's page" in capsys.readouterr().err
