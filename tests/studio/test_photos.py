"""Painting on a real photo."""

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.studio.gestures import (
    click,
    downloaded,
    drop,
    encoded,
    give,
    saved_names,
    shown,
    visit,
)


def test_only_the_painted_part_of_a_photo_changes_at_its_full_size(page, styled_studio, tmp_path):
    photo = np.random.default_rng(0).integers(60, 120, (640, 960, 3), np.uint8)
    # Stored on its side, as phones do.
    exif = Image.Exif()
    exif[0x0112] = 6
    plain = visit(page, styled_studio)
    drop(page, {"garden.png": encoded(np.rot90(photo), exif=exif)}, "#stage")
    page.wait_for_selector("#backdrop:visible")
    page.click(".brush[value=brick]")
    page.fill("#colour", "#ff0000")
    page.keyboard.press("p")
    click(page, (0.25, 0.5), (0.5, 0.5), (0.5, 0.875), (0.25, 0.875), (0.25, 0.5))
    painted = shown(page)
    archive = downloaded(page, "#save-map", tmp_path / "drawing.zip")

    # The browser still has the photo, and gives it to the next server.
    styled_studio.restart()
    page.reload()
    assert shown(page) == painted
    saved = np.array(Image.open(downloaded(page, "#save-picture", tmp_path / "picture.png")))
    np.testing.assert_allclose(saved[350:530, 270:450].mean((0, 1)), (255, 0, 0), atol=25)
    # One pixel of the tiny model is 24 of the photo's, and the soft edge is under one.
    saved[296:584, 216:504] = photo[296:584, 216:504]
    np.testing.assert_array_equal(saved, photo)

    page.click("[title=plain]")
    expect(page.locator("#backdrop")).to_be_hidden()
    assert shown(page) == plain
    give(page, "#open", archive)
    page.wait_for_selector("#backdrop:visible")
    assert shown(page) == painted
    page.click("#clear")
    assert set(saved_names(page).ravel()) == {"unlabelled"}
