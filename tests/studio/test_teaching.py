"""Gathering shots: dropped files, and the outliner."""

import json
import re

import numpy as np
import pillow_heif
import pytest
from playwright.sync_api import expect

from tests import tiny
from tests.studio.gestures import at, click, drag, drop, encoded, give, visit

PHOTO = np.full((60, 80, 3), 90, np.uint8)


def idle(page):
    page.wait_for_selector("#learn:enabled")
    page.wait_for_function("() => document.getElementById('photo').complete")


def outlines(page):
    shapes = page.locator("#outlines polygon.line").all()
    texts = [re.split("[ ,]", shape.get_attribute("points")) for shape in shapes]
    return [np.array(text, float).reshape(-1, 2) for text in texts]


def test_photos_load_beside_other_files_which_are_named(page, studio):
    pillow_heif.register_heif_opener()
    visit(page, studio)
    files = {"a.png": encoded(PHOTO), "b.MOV": b"film", "c.jpg": b"cut"}
    drop(page, files | {"d.HEIC": encoded(PHOTO, "HEIF")})
    idle(page)
    expect(page.locator("#photos button")).to_have_count(2)
    expect(page.locator("#teacher-error")).to_contain_text(re.compile(r"b.MOV: .*\s+c.jpg: "))
    drop(page, {"notes.txt": b"Taken on Sunday.", "e.jpg": encoded(PHOTO, "JPEG")})
    idle(page)
    expect(page.locator("#photos button")).to_have_count(3)
    expect(page.locator("#teacher-error")).to_contain_text("notes.txt: is not a photo.")
    assert "--" not in page.text_content("#teacher-error")


def test_every_part_of_an_export_is_offered(page, studio, tmp_path):
    for part, name in (("train", "moss"), ("valid", "rust"), ("test", "snow")):
        folder = tmp_path / "export" / part
        folder.mkdir(parents=True)
        (folder / f"{name}.png").write_bytes(encoded(PHOTO))
        shape = {"id": 1, "image_id": 1, "category_id": 1, "segmentation": [[9, 9, 50, 9, 50, 50]]}
        coco = {
            "images": [{"id": 1, "file_name": f"{name}.png", "width": 80, "height": 60}],
            "categories": [{"id": 1, "name": name}],
            "annotations": [shape],
        }
        (folder / "_annotations.coco.json").write_text(json.dumps(coco))
    (folder / "spare.png").write_bytes(encoded(PHOTO))
    visit(page, studio)
    page.click("#teach")
    give(page, "#choose-folder", tmp_path / "export")
    idle(page)
    expect(page.locator("#found")).to_contain_text("3 photos")
    offered = sorted(page.locator("#offered label").all_text_contents())
    assert offered == ["moss, in 1", "rust, in 1", "snow, in 1"]
    expect(page.locator("#warnings")).to_contain_text("no label map: export/test/spare.png")


def test_outlines_outlive_a_reload_another_lesson_and_a_slip(page, studio):
    visit(page, studio)
    drop(page, {"a.png": encoded(PHOTO), "b.png": encoded(PHOTO)})
    idle(page)
    page.fill("#name", "pole")
    # It is thin, it stands on the photo's edge, and a wrong corner is undone.
    pole = [(0.5, 0.2), (0.5, 1), (0.515, 1), (0.515, 0.2)]
    click(page, pole[0], (0.5, 1.01), (0.515, 0.995), (0.9, 0.5), canvas="#photo")
    page.keyboard.press("Control+z")
    click(page, pole[3], canvas="#photo")
    page.keyboard.press("Enter")
    np.testing.assert_allclose(outlines(page), [pole], atol=0.003)

    page.once("dialog", lambda dialog: dialog.dismiss())
    page.click("#start-over")
    page.click("#close-teacher")
    studio.config.learn.steps = 0
    studio.session.begin(tiny.blocks("snow"), {"snow": "snow"})
    page.wait_for_selector(".brush[value=snow]")
    page.reload()
    page.wait_for_selector(".brush")
    page.click("#teach")
    expect(page.locator("#name")).to_have_value("pole")
    np.testing.assert_allclose(outlines(page), [pole], atol=0.003)

    # Zoomed in, an outline still lands where it is drawn.
    page.click("#photos [title='b.png']")
    idle(page)
    width = page.locator("#photo").bounding_box()["width"]
    for _ in range(3):
        page.click("#zoom-in")
    assert page.locator("#photo").bounding_box()["width"] == pytest.approx(width * 1.5**3, abs=2)
    drag(page, (0.45, 0.45), (0.55, 0.45), (0.55, 0.55), canvas="#photo")
    (small,) = outlines(page)
    np.testing.assert_allclose([small.min(0), small.max(0)], [[0.45] * 2, [0.55] * 2], atol=0.003)

    # Two fingers zoom, and draw nothing.
    x, y = at(page, 0.5, 0.5, "#photo")
    touch = page.context.new_cdp_session(page)
    for kind, gaps in (("Start", [-90]), ("Start", [-90, 90]), ("Move", [-45, 45]), ("End", [])):
        fingers = [{"id": n, "x": x + gap, "y": y} for n, gap in enumerate(gaps)]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    zoomed = page.locator("#photo").bounding_box()["width"]
    assert zoomed == pytest.approx(width * 1.5**3 / 2, rel=0.05)
    expect(page.locator("#outlines polyline")).to_have_count(0)

    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#remove-photo")
    expect(page.locator("#photos button")).to_have_count(1)
    np.testing.assert_allclose(outlines(page), [pole], atol=0.003)
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#start-over")
    page.reload()
    page.wait_for_selector(".brush")
    expect(page.locator("#photos button")).to_have_count(0)
