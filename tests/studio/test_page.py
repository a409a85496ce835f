"""The studio as people use it, in Chromium."""

import io
import shutil

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import filit_jax
from tests import tiny
from tests.studio.gestures import at, downloaded, drag, give, saved_names, shown

NAME = '<img src=x onerror="throw 1"> snow'


def test_painting_writes_exact_classes_and_survives_undo_and_a_reload(page, studio, base, tmp_path):
    page.goto(studio.address)
    page.click("[title=plain]")
    plain = shown(page)
    page.keyboard.press("/")
    page.keyboard.type("BRI\n")
    drag(page, (0.1, 0.5), (0.9, 0.5))
    stroke = saved_names(page)
    assert stroke.shape == (32, 42) and set(stroke.ravel()) == {"sky", "brick"}
    assert (stroke[15:17, 5:37] == "brick").all() and (stroke[:13] == "sky").all()
    assert shown(page) != plain
    page.keyboard.press("Control+z")
    assert shown(page) == plain
    page.keyboard.press("Control+Shift+z")

    # By touch: a polygon, which a stroke then cuts in two, and a fill of one of the halves.
    page.keyboard.press("p")
    page.tap(".brush[value=grass]")
    page.keyboard.press("Control+z")
    for x, y in ((1 / 3, 0.25), (2 / 3, 0.25), (2 / 3, 0.75), (1 / 3, 0.75), (1 / 3, 0.25)):
        page.touchscreen.tap(*at(page, x, y))
    expected = np.full((32, 42), "sky", object)
    expected[8:24, 14:28] = "grass"
    np.testing.assert_array_equal(saved_names(page), expected)
    page.keyboard.press("3")
    page.keyboard.press("b")
    drag(page, (0.1, 0.5), (0.9, 0.5))
    page.keyboard.press("f")
    page.touchscreen.tap(*at(page, 0.5, 0.3))
    expected[8:16, 14:28] = expected[stroke == "brick"] = "brick"
    page.click("#variations button >> nth=2")  # They have the seeds 5 to 8.
    page.reload()
    np.testing.assert_array_equal(saved_names(page), expected)

    # The saved picture is the one that the command draws of the saved map.
    archive = downloaded(page, "#save-map", tmp_path / "drawing.zip")
    filit_jax.save(base, tmp_path / "model")
    tiny.filit("generate", tmp_path / "model", archive, "--seed", 7, "--out", tmp_path / "out")
    picture = downloaded(page, "#save-picture", tmp_path / "picture.png")
    np.testing.assert_array_equal(Image.open(picture), Image.open(tmp_path / "out/drawing.png"))
    page.click("#clear")
    page.fill("#seed", "8")
    give(page, "#open", archive)
    expect(page.locator("#seed")).to_have_value("7")
    np.testing.assert_array_equal(saved_names(page), expected)


def test_a_class_is_taught_painted_shared_and_forgotten(page, studio, base, tmp_path):
    photo = np.full((60, 80, 3), 30, np.uint8)
    photo[15:45, 8:40] = 250
    # Stored on its side, as phones do.
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(photo)).save(buffer, "JPEG", exif=exif)
    page.goto(studio.address)
    before = shown(page)
    page.keyboard.press("t")
    give(
        page,
        "#choose-files",
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": buffer.getvalue()},
    )
    page.wait_for_selector("#photos button")
    drag(page, (0.12, 0.27), (0.48, 0.27), (0.48, 0.73), (0.12, 0.73), canvas="#photo")
    page.fill("#name", "Sky")
    page.click("#learn")
    expect(page.locator("#teacher-error")).to_have_text(
        "The model already has 'Sky', and never changes a class. "
        "Give it a new name, such as 'Sky/new'."
    )

    # A long lesson: painting goes on meanwhile, and it can be cancelled.
    studio.config.learn.steps = 10**6
    page.fill("#name", NAME)
    page.click("#learn")
    page.wait_for_selector("#lesson-preview:visible")
    shot = studio.session.lesson.example
    assert shot.photo[shot.labels == 4].mean() > 220
    page.click(".brush[value=brick]")
    drag(page, (0.2, 0.2), (0.8, 0.2))
    assert shown(page) != before
    page.keyboard.press("Control+z")
    assert shown(page) == before
    # The new brush's picture follows the lesson by itself.
    page.click(".brush >> nth=0")
    drag(page, (0.2, 0.2), (0.8, 0.2))
    changed = "(early) => document.getElementById('picture').toDataURL() !== early"
    page.wait_for_function(changed, arg=shown(page), polling=100)
    page.keyboard.press("Control+z")
    page.click("#cancel")
    page.wait_for_selector("#teach:visible")
    expect(page.locator(".brush")).to_have_count(4)

    studio.config.learn.steps = 6
    page.click("#teach")
    page.click("#learn")
    page.wait_for_selector("#toast:has-text('Learned')")
    expect(page.locator("#photos button")).to_have_count(0)
    drag(page, (0.2, 0.5), (0.8, 0.5))
    page.reload()
    assert page.locator(".brush .name").first.text_content() == NAME
    assert NAME in saved_names(page)
    painted = shown(page)
    assert painted != before
    pack = downloaded(page, ".action >> nth=0", tmp_path / "pack.safetensors")
    assert [path.read_bytes() for path in studio.keep.iterdir()] == [pack.read_bytes()]
    assert filit_jax.load(downloaded(page, "#save-model", tmp_path / "model")).classes[-1] == NAME

    page.once("dialog", lambda dialog: dialog.accept())
    page.click(".action >> nth=1")
    page.wait_for_selector("#toast:has-text('Forgot')")
    assert shown(page) != painted and not list(studio.keep.iterdir())
    tiny.assert_same_bits(studio.session.model.tensors(), base.tensors())
    give(page, "#add-pack", pack)
    page.wait_for_selector("#toast:has-text('Added')")
    assert shown(page) == painted

    # An annotation export, with one class renamed.
    export = shutil.make_archive(
        tmp_path / "export", "zip", tiny.write(tiny.blocks("rust"), tmp_path / "data")
    )
    page.click("#teach")
    give(page, "#choose-files", export)
    page.fill("[aria-label='The name for rust']", "old iron")
    page.click("#learn")
    page.wait_for_selector("#toast:has-text('Learned old iron')")
    assert studio.session.model.classes == [*base.classes, NAME, "old iron"]
