"""The tools, seeds and colours, with a mouse, by keyboard and on a phone."""

import json

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.studio.gestures import (
    at,
    click,
    downloaded,
    give,
    paint,
    pixels,
    saved_names,
    shown,
    visit,
)


def test_polygons_reach_the_edge_may_be_thin_and_undo_by_corners(page, studio):
    visit(page, studio)
    paint(page, "grass", 0.9)
    expected = saved_names(page)
    page.click(".brush[value=brick]")
    page.keyboard.press("p")
    # Just outside the map and just inside it, with one corner too many.
    click(page, (-0.01, -0.01), (0.995, 0.005), (1.01, 0.25), (0.5, 0.6))
    page.keyboard.press("Control+z")
    page.click("#undo")
    page.click("#redo")
    page.mouse.dblclick(*at(page, 0.005, 0.25))
    expected[:8] = "brick"
    np.testing.assert_array_equal(saved_names(page), expected)

    # Half a pixel of the map wide: its last corner lies 6 pixels of the screen from its first.
    left, right = 20.25 / 42, 20.75 / 42
    click(page, (left, 12 / 32), (left, 24 / 32), (right, 24 / 32), (right, 12 / 32))
    page.click("#finish")
    expected[12:24, 20] = "brick"
    np.testing.assert_array_equal(saved_names(page), expected)


def test_the_keyboard_alone_paints(page, studio):
    visit(page, studio)
    page.focus("#clear")
    page.keyboard.press("Tab")
    expect(page.locator("#stage")).to_be_focused()
    page.keyboard.press("3")
    page.keyboard.down(" ")
    for _ in range(30):
        page.keyboard.press("ArrowRight")
    page.keyboard.up(" ")
    for _ in range(10):
        page.keyboard.press("ArrowUp")
    names = saved_names(page)
    assert (names[15:17, 21:] == "brick").all()
    assert (names[:13] == "sky").all() and (names[:, :18] == "sky").all()


def test_a_phone_shows_the_map_the_picture_the_palette_and_the_tools_at_once(page, styled_studio):
    visit(page, styled_studio)
    for width, height in ((375, 667), (800, 380)):
        page.set_viewport_size({"width": width, "height": height})
        for selector in ("#map", "#picture", ".brush >> nth=0", "#colour", "#undo"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.querySelector('main').scrollWidth") <= width
    page.tap(".brush[value=brick]")
    page.touchscreen.tap(*at(page, 0.5, 0.5))
    page.tap("#show-menu")
    assert saved_names(page)[16, 21] == "brick"


def test_the_picture_has_the_seed_that_was_clicked_or_typed(page, studio, base, tmp_path):
    visit(page, studio)
    expect(page.locator("#colouring")).to_be_hidden()
    page.wait_for_selector("#variations button:last-child[title]")
    clicked = page.evaluate("""() => {
      const buttons = document.querySelectorAll("#variations button");
      buttons[0].click();
      buttons[2].click();
      return buttons[2].firstChild.toDataURL();
    }""")
    assert shown(page) == clicked

    page.fill("#seed", "20270101")
    for wrong in ("-4", "1.5", "9" * 16):
        page.fill("#seed", wrong)
        expect(page.locator(".notice")).to_contain_text("still has the seed 20270101")
    picture = Image.open(downloaded(page, "#save-picture", tmp_path / "picture.png"))
    expect(page.locator("#seed")).to_have_value("20270101")
    assert json.loads(picture.info["filit studio"])["seed"] == 20270101
    sky = np.ones((32, 42), int)
    np.testing.assert_array_equal(picture, base.generate(sky, 20270101, name="drawing"))


def test_a_chosen_colour_is_drawn_kept_and_saved(page, styled_studio, tmp_path):
    usual = visit(page, styled_studio)
    page.click(".brush[value=sky]")
    page.fill("#colour", "#ff8040")
    orange = shown(page)
    np.testing.assert_allclose(pixels(orange).mean((0, 1)), (255, 128, 64), atol=12)
    page.reload()
    assert shown(page) == orange
    picture = Image.open(downloaded(page, "#save-picture", tmp_path / "picture.png"))
    assert json.loads(picture.info["filit studio"])["colours"] == {"sky": "#ff8040"}
    archive = downloaded(page, "#save-map", tmp_path / "drawing.zip")
    page.click("#any-colour")
    assert shown(page) == usual
    give(page, "#open", archive)
    expect(page.locator("#colour")).to_have_value("#ff8040")
    assert shown(page) == orange
