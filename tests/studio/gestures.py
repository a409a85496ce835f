"""What a user does on the page, and what they get from it."""

import base64
import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import filit_jax
from filit_jax.readers.reading import read_label_maps

_DROP = """([selector, files]) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of files) {
    dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
  }
  const event = new DragEvent("drop", { dataTransfer, bubbles: true });
  document.querySelector(selector).dispatchEvent(event);
}"""


def visit(page, studio):
    """Opens the studio on a map that is all of one class, and returns its picture."""
    page.goto(studio.address)
    page.click("[title=plain]")
    return shown(page)


def at(page, x, y, canvas="#overlay"):
    box = page.locator(canvas).bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def drag(page, *points, canvas="#overlay"):
    page.mouse.move(*at(page, *points[0], canvas))
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*at(page, *point, canvas), steps=2)
    page.mouse.up()


def click(page, *points, canvas="#overlay"):
    for point in points:
        page.mouse.click(*at(page, *point, canvas))


def paint(page, name, y=0.5):
    page.click(f".brush[value='{name}']")
    drag(page, (0.1, y), (0.9, y))


def downloaded(page, selector, path):
    with page.expect_download() as download:
        page.click(selector)
    download.value.save_as(path)
    return path


def give(page, selector, files):
    with page.expect_file_chooser() as chooser:
        page.click(selector)
    chooser.value.set_files(files)


def drop(page, files, selector="body"):
    """Drops `files`, a map from names to bytes."""
    texts = [(name, base64.b64encode(content).decode()) for name, content in files.items()]
    page.evaluate(_DROP, [selector, texts])


def saved_names(page):
    """The drawing as it is saved: an array of class names."""
    with tempfile.TemporaryDirectory() as folder:
        maps = read_label_maps(downloaded(page, "#save-map", Path(folder, "drawing.zip")))
        return np.array(maps.classes)[maps.maps[0].labels()]


def shown(page):
    page.wait_for_selector("#picture[aria-busy=false]")
    return page.evaluate("document.getElementById('picture').toDataURL()")


def pixels(data_url):
    content = base64.b64decode(data_url.partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def encoded(photo, form="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(photo).save(buffer, form, **options)
    return buffer.getvalue()


def with_class(model, *names):
    """Returns `model` with added classes, without the time that learning takes."""
    for name in names:
        model = filit_jax.blend(model, "grass", "brick", name)
    return model
