"""The manual's examples, run as they are written, but with no steps of training."""

import functools
import json
import os
import pkgutil
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import filit_jax
from filit_jax import pretrained
from filit_jax.data.paper_tasks import ADE20K_TASKS
from filit_jax.data.scenes import landscape
from filit_jax.studio.session import Session
from tests import tiny
from tests.readers.made_up import write_ade20k
from tools import street_layouts

PAGES = [tiny.ROOT / "README.md", *sorted((tiny.ROOT / "docs").glob("*.md"))]


def blocks(name):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (tiny.ROOT / name).read_text(), re.M | re.S)


def write_labelme(folder):
    folder.mkdir()
    for n in range(2):
        photo = np.full((300, 400, 3), 90, np.uint8)
        photo[100:250, 150 + n : 250] = (200, 40, 40)
        Image.fromarray(photo).save(folder / f"IMG_{n}.JPG")
        shape = {
            "label": "kiosk",
            "shape_type": "polygon",
            "points": [[150, 100], [250, 100], [250, 250], [150, 250]],
        }
        about = {
            "imagePath": f"IMG_{n}.JPG",
            "imageData": None,
            "imageHeight": 300,
            "imageWidth": 400,
        }
        (folder / f"IMG_{n}.json").write_text(json.dumps({"shapes": [shape], **about}))


def test_the_examples_of_teaching_sharing_and_export_run(real_resnet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(filit_jax, "learn", functools.partial(filit_jax.learn, steps=0), False)
    monkeypatch.setattr(Session, "teach_forever", lambda session: None)
    write_labelme(tmp_path / "my-photos")
    Image.fromarray(landscape(np.random.default_rng(0))[0]).resize((256, 256)).save("park.jpg")
    shorter = {"learn": ["--steps", 0], "paint": ["--port", 0]}
    for language, text in (
        b for n in ("README.md", "docs/teaching.md", "docs/commands.md") for b in blocks(n)
    ):
        if language == "python":
            exec(text, {})
            continue
        for line in re.sub(r"--variations \d+", "--variations 2", text).splitlines():
            program, *words = shlex.split(line, comments=True)
            if program != "pip":
                tiny.filit(*words, *shorter.get(words[0], ()))
    shipped = pretrained.MODELS["outdoors"]
    assert (tmp_path / "clean.safetensors").read_bytes() == shipped.read_bytes()
    assert len(list(tmp_path.glob("pasted/*.png"))) == 2
    made = filit_jax.read_dataset("synthetic", part="all")
    assert (made.pixels[:, [made.classes.index("kiosk")]] > 0).sum() == len(made) == 4


def test_the_examples_of_the_jax_api_run(tmp_path, monkeypatch):
    """On a tiny model in the place of the starter, and for a few steps."""
    monkeypatch.chdir(tmp_path)
    write_labelme(tmp_path / "my-photos")
    tiny.write(tiny.blocks(), tmp_path / "my-scenes")
    streets = tiny.blocks(names=street_layouts.CLASSES)
    filit_jax.save(filit_jax.train(streets, tiny.config(), steps=0), "starter")
    monkeypatch.setattr(filit_jax, "preset", lambda name: tiny.config(), False)
    monkeypatch.setattr("filit_jax.config.preset", tiny.config)
    for _, text in blocks("docs/python.md"):
        assert set(re.findall(r"(?:from|import) (filit_jax\S*)", text)) <= {"filit_jax"}
        exec(re.sub(r"\b(steps=|range\()\d+", r"\g<1>2", text), {"__name__": "example"})
    starter_model = filit_jax.load("starter")
    for name in ("smooth.safetensors", "own-loop.safetensors"):
        grown = filit_jax.load(name)
        assert filit_jax.compare(starter_model, grown)[1:] == ([], [], ["kiosk"])
        donor, new = grown.rows_of([grown.class_info[-1].donor or "unlabelled", "kiosk"])
        assert not np.array_equal(*grown.modulation["stem"]["labels"][[donor, new]])


def test_the_functions_that_the_method_page_names_exist():
    text = (tiny.ROOT / "docs/method.md").read_text()
    table = text.partition("## From the supplement to the code")[2].partition("\n## ")[0]
    for kind, count in (("Eq. ", 5), ("Fig. S", 10), ("Table S", 6)):
        assert all(re.search(rf"{kind}{n}\b", table) for n in range(1, count + 1)), kind
    links = re.findall(r"\[`([\w.]+)`\]\(\.\./([\w/]+)\.py\)", table)
    assert len(links) == table.count("](../") > 25
    for name, path in links:
        assert pkgutil.resolve_name(f"{path.replace('/', '.')}:{name}")


def test_the_papers_plan_is_as_the_manual_says(tmp_path):
    write_ade20k(tmp_path / "DIR/ADEChallengeData2016", ADE20K_TASKS, per_task=21, base=4)
    ((_, line),) = blocks("docs/experiments.md")
    words = line.split()[1:]
    words += [f"--config.{s}" for s in (*tiny.SETTINGS, f"data.tfds_dir={tmp_path}/tfds")]
    before, variables = set(tmp_path.rglob("*")), os.environ | {"FILIT_CACHE": f"{tmp_path}/cache"}
    done = subprocess.run(
        [sys.executable, *words], cwd=tmp_path, capture_output=True, text=True, env=variables
    )
    assert set(tmp_path.rglob("*")) == before
    assert done.stdout.startswith(f"{12 + 13 * 20} models in runs/ade20k"), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
