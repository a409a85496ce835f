import io

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from filit_jax.errors import FilitError
from filit_jax.readers.reading import read_dataset
from tests.readers.made_up import CLASSES, photo_of, scene, write

RAMP = np.arange(256, dtype=np.uint8)[None].repeat(8, 0)
# How a camera stores an upright picture under each orientation, from the EXIF standard.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, 1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def read(root, name, photo, labels, orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    write(root / "images" / name, photo, **options)
    write(root / "labels/a.png", labels)
    write(root / "classes.txt", CLASSES)
    return read_dataset(root).pairs[0]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_photo_is_turned_upright_once(tmp_path, name, orientation):
    upright = photo_of(scene(60, 40))
    pair = read(tmp_path, name, STORED[orientation](upright), scene(60, 40), orientation)
    assert abs(pair.photo().astype(int) - upright).mean() < (6 if name == "a.jpg" else 1e-9)


def test_a_map_drawn_on_the_unturned_photo_is_refused(tmp_path):
    with pytest.raises(FilitError, match=r"60 x 40, but .*a\.jpg is 40 x 60 once turned .* EXIF"):
        read(tmp_path, "a.jpg", photo_of(scene(40, 60)), scene(40, 60), 6)


@pytest.mark.parametrize(("size", "orientation"), [((40, 60), 3), ((40, 40), 6)])
def test_a_turn_that_sizes_cannot_confirm_is_reported(tmp_path, caplog, size, orientation):
    read(tmp_path, "a.jpg", photo_of(scene(*size)), scene(*size), orientation)
    assert "a.jpg: 1 photo turned upright" in caplog.text


@pytest.mark.parametrize(
    ("name", "photo"),
    [
        ("a.png", RAMP.astype(np.uint16) * 257),
        ("a.tif", RAMP.astype(np.uint16) * 257),
        ("a.pgm", RAMP.astype(np.uint16) * 257),
        ("a.tif", RAMP.astype(np.float32) / 255),
        *(("a.png", Image.fromarray(RAMP).convert(mode)) for mode in ("L", "LA", "P", "RGBA")),
        ("a.tif", Image.fromarray(RAMP).convert("CMYK")),
    ],
)
def test_a_ramp_in_any_mode_loads_as_a_ramp(tmp_path, name, photo):
    loaded = read(tmp_path, name, photo, scene(8, 256)).photo()
    assert loaded.dtype == np.uint8
    np.testing.assert_array_equal(loaded, np.dstack([RAMP] * 3))


def test_what_lies_under_transparency_does_not_show(tmp_path):
    hidden = np.dstack([RAMP, RAMP, RAMP, 0 * RAMP])
    assert (read(tmp_path, "a.png", hidden, scene(8, 256)).photo() == 255).all()


def test_a_photo_with_no_known_white_is_refused(tmp_path):
    with pytest.raises(FilitError, match=r"a\.tif: values from .* no known white level"):
        read(tmp_path, "a.tif", RAMP.astype(np.float32) - 9, scene(8, 256))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_photo_that_is_cut_short_is_found_before_training(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    content = write(tmp_path / "images" / name, noise).read_bytes()
    with pytest.raises(FilitError, match=f"{name}: the image is damaged or cut short"):
        read(tmp_path, name, content[: len(content) // 2], scene(64, 64))


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_heic_photo_is_turned_upright_once(tmp_path, orientation):
    upright = photo_of(scene(96, 64))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    heic = pillow_heif.from_pillow(Image.fromarray(STORED[orientation](upright)))
    buffer = io.BytesIO()
    heic.save(buffer, exif=exif.tobytes(), quality=90)
    pair = read(tmp_path, "a.HEIC", buffer.getvalue(), scene(96, 64))
    assert abs(pair.photo().astype(int) - upright).mean() < 6
    with pytest.raises(FilitError, match=r"a\.HEIC: (the image is damaged|is not an image)"):
        read(tmp_path, "a.HEIC", buffer.getvalue()[:-200], scene(96, 64))
