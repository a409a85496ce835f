"""Nothing is lost to a restart, another tab, a cancelled lesson or an unwritable folder."""

import os
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

import filit_jax
from filit_jax.outputs import Outputs
from filit_jax.studio.kept import KeptPacks
from filit_jax.training.trainer import Trainer
from tests import tiny
from tests.studio.gestures import (
    downloaded,
    drop,
    give,
    paint,
    pixels,
    saved_names,
    shown,
    visit,
    with_class,
)


def add(studio, *names):
    for name in names:
        studio.session.add(filit_jax.pack(with_class(studio.model, name), [name]))


def test_classes_outlive_a_restart_and_an_open_page_follows_the_server(page, studio, tmp_path):
    add(studio, "moss", "rust")
    plain = visit(page, studio)
    paint(page, "moss")
    painted = shown(page)
    studio.config.learn.steps = 10**6
    studio.session.begin(tiny.blocks("snow"), {"snow": "snow"})
    page.wait_for_selector("#lesson:visible")
    studio.stop()
    page.wait_for_selector(".notice:has-text('does not answer')")
    paint(page, "rust", 0.2)
    studio.start()
    page.wait_for_selector("#teach:visible")
    expect(page.locator(".notice:has-text('does not answer')")).to_have_count(0)
    assert shown(page) != painted
    model = filit_jax.load(downloaded(page, "#save-model", tmp_path / "model"))
    assert model.classes == [*studio.model.classes, "moss", "rust"]
    page.click("#undo")
    assert shown(page) == painted

    # Forgetting deletes the pack of the earlier run, and the other classes keep their swatches.
    swatch = page.locator(".brush[value=rust] .swatch")
    colour = swatch.get_attribute("style")
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("[title='Forget moss']")
    page.wait_for_selector(".notice:has-text('no class moss')")
    assert [path.name[:5] for path in studio.keep.iterdir()] == ["rust-"]
    assert shown(page) == plain
    page.reload()
    assert swatch.get_attribute("style") == colour

    # The drawing still says "moss", also once it is saved and opened.
    archive = downloaded(page, "#save-map", tmp_path / "drawing.zip")
    page.click("text=Make it rust")
    assert set(saved_names(page).ravel()) == {"sky", "rust"}
    give(page, "#open", archive)
    page.click("text=Remove it")
    assert set(saved_names(page).ravel()) == {"sky"}


def test_the_page_starts_again_for_another_model(page, studio, styled):
    visit(page, studio)
    studio.model = styled
    studio.restart()
    page.wait_for_selector("#colouring:visible")
    assert pixels(shown(page)).std() > 0


def test_only_a_studios_packs_of_this_base_are_restored_or_deleted(base, styled, tmp_path):
    kept = KeptPacks(tmp_path, Outputs())
    older = filit_jax.blend(base, "sky", "grass", "Moss")
    newer = with_class(base, "moss")
    kept.save(older, "Moss")
    os.utime(next(tmp_path.iterdir()), (0, 0))
    kept.save(newer, "moss")
    kept.save(with_class(styled, "rust"), "rust")
    filit_jax.save_pack(filit_jax.pack(newer, ["moss"]), tmp_path / "mine-20270101.safetensors")
    (tmp_path / "cut-0123abcd.safetensors").write_bytes(b"cut short")
    restored, problems = kept.restore(base)
    tiny.assert_same_bits(restored.tensors(), newer.tensors())
    assert len(problems) == 2 and "cut-0123abcd" in problems[0] and "'Moss'" in problems[1]
    # As when a downloaded model is opened, which has the class already.
    assert kept.restore(newer) == (newer, problems)
    kept.delete(restored, "moss")
    assert sorted(path.name[:3] for path in tmp_path.iterdir()) == ["Mos", "cut", "min", "rus"]


def test_an_older_tab_never_overwrites_a_newer_drawing(page, studio):
    context = page.context.browser.new_context()
    older = context.new_page()
    visit(older, studio)
    newer = context.new_page()
    newer.goto(studio.address)
    shown(newer)
    paint(newer, "brick")
    expected = saved_names(newer)
    for tab in (newer, older):
        tab.goto("about:blank")
    older.goto(studio.address)
    shown(older)
    assert "brick" in expected
    np.testing.assert_array_equal(saved_names(older), expected)


@pytest.fixture
def compiling(styled_studio, monkeypatch):
    """Holds each lesson at its first step, as compiling does, and then fails it."""
    done = threading.Event()

    def step(*_):
        done.wait()
        raise filit_jax.FilitError("Out of memory.")

    monkeypatch.setattr(Trainer, "step", step)
    yield done
    done.set()


def test_a_brush_paints_before_its_first_step_and_can_be_lifted_off(page, styled_studio, compiling):
    visit(page, styled_studio)
    paint(page, "grass", 0.45)
    before = shown(page)
    names = saved_names(page)
    styled_studio.session.begin(tiny.blocks("snow"), {"snow": "snow"})
    expect(page.locator(".brush[value=snow]")).to_have_attribute("aria-pressed", "true")
    page.fill("#size", "40")
    paint(page, "snow")
    assert shown(page) != before and styled_studio.session.lesson.step == 0
    page.click("#cancel")
    page.wait_for_selector(".notice:has-text('no class snow')")
    assert shown(page) == before
    page.click("text=Remove it")
    np.testing.assert_array_equal(saved_names(page), names)

    # The cancelled lesson is still at its first step, and the next brush does not wait for it.
    styled_studio.session.begin(tiny.blocks("rust"), {"rust": "rust"})
    page.wait_for_selector(".brush[value=rust]")
    compiling.set()
    page.wait_for_selector(".notice:has-text('rust could not be learned. Out of memory.')")


def test_good_packs_load_beside_bad_ones_and_a_failed_save_stays_in_sight(page, studio, tmp_path):
    add(studio, "moss")
    files = {"cut.safetensors": b"cut short"}
    for name in ("moss", "rust"):
        filit_jax.save_pack(filit_jax.pack(with_class(studio.model, name), [name]), tmp_path / name)
        files[f"{name}.safetensors"] = (tmp_path / name).read_bytes()
    studio.keep.rename(tmp_path / "moved")
    studio.keep.write_text("A file is in the folder's place.")
    visit(page, studio)
    drop(page, files)
    refusals = page.locator(".notice:has-text('cut.safetensors: cut short')")
    expect(refusals).to_contain_text("moss.safetensors: The model already has")
    page.reload()
    page.wait_for_selector(".notice:has-text('rust could not be saved')")
    expect(page.locator(".brush[value=rust]")).to_contain_text("not saved")
    pack = downloaded(page, "text=Download rust", tmp_path / "rescued")
    assert pack.read_bytes() == files["rust.safetensors"]
