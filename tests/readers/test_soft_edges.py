import numpy as np
import pytest
from PIL import Image, ImageFilter

from filit_jax.errors import FilitError
from filit_jax.readers.reading import read_label_maps
from tests.readers.made_up import write

Y, X = np.mgrid[:400, :400]
DISC = np.hypot(X - 200, Y - 200) < 30
RED, BLUE = (200, 0, 0), (0, 0, 200)
# Purple is nearer than either to a blend of red and blue, but lies nowhere near their edge.
CLASSES = "200,0,0 red\n0,0,200 blue\n101,3,101 purple\n"


def painted(inside=RED, outside=BLUE, blur=0.7):
    hard = np.where(DISC[..., None], inside, outside).astype(np.uint8).squeeze()
    return np.array(Image.fromarray(hard).filter(ImageFilter.GaussianBlur(blur)))


def read(root, image, classes=CLASSES):
    write(root / "classes.txt", classes)
    found = read_label_maps(write(root / "a.png", image))
    return np.array(found.classes)[found.maps[0].labels()]


def test_blends_go_to_a_class_that_meets_there_and_are_counted(tmp_path, caplog):
    image = painted()
    blended = ((image != RED).any(-1) & (image != BLUE).any(-1)).sum()
    with caplog.at_level("INFO", "filit_jax"):
        names = read(tmp_path, image)
    assert set(names.flat) == {"red", "blue"}
    assert ((names == "red") != DISC).sum() < blended / 50
    assert f"snapped {blended:,} blended pixels" in caplog.text


def test_a_soft_white_stroke_on_black_is_the_one_class(tmp_path):
    names = read(tmp_path, painted([255], [0]), "1 disc")
    assert ((names == "disc") != DISC).sum() < 20


def test_a_soft_stroke_on_a_clear_layer(tmp_path):
    # An editor multiplies alpha in, which leaves faint pixels slightly off their colour.
    layer = Image.frombytes("RGBa", (400, 400), painted((*RED, 255), (0, 0, 0, 0)).tobytes())
    names = read(tmp_path, layer.convert("RGBA"))
    assert set(names.flat) == {"red", "unlabelled"}
    assert (names[DISC] == "red").mean() > 0.99
    assert (names[np.hypot(X - 200, Y - 200) > 33] == "unlabelled").all()


@pytest.mark.parametrize(
    ("place", "colour"),
    [
        (np.s_[197:203, 227:233], (120, 0, 80)),
        (np.s_[200, 230], (0, 200, 0)),
        (np.s_[20, 20:90], (120, 0, 80)),
    ],
    ids=["a patch on the edge", "no blend", "far from the edge"],
)
def test_an_unknown_colour_is_still_an_error(tmp_path, place, colour):
    image = painted()
    image[place] = colour
    with pytest.raises(FilitError, match="lacks the colours"):
        read(tmp_path, image)


def test_blends_in_over_a_hundredth_of_the_pixels_are_an_error(tmp_path):
    with pytest.raises(FilitError, match="under 1% of the pixels"):
        read(tmp_path, painted(blur=2.5))


def test_class_numbers_are_never_snapped(tmp_path):
    with pytest.raises(FilitError, match="lacks the values"):
        read(tmp_path, painted([10], [2]), "2 ground\n10 disc")
