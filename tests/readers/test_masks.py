import numpy as np
import pytest
from PIL import Image

from filit_jax.errors import FilitError
from filit_jax.readers.reading import read_dataset, read_label_maps
from tests.readers.made_up import named, scene, with_palette, write, write_folder

COLOURS = np.array([(0, 0, 0), (70, 130, 180), (128, 64, 128), (0, 128, 0)], np.uint8)
BY_COLOUR = "0,0,0 unlabelled\n70,130,180 sky\n128 64 128 road\n#008000 tree\n"
GREY = Image.fromarray(scene())
DISC = np.hypot(*np.ogrid[-32:32, -32:32]) < 20


def with_clear_corner(mode):
    image = Image.fromarray(np.where(scene() == 0, 2, scene())).convert(mode)
    image.putalpha(Image.fromarray(np.where(scene() == 0, 0, 255).astype(np.uint8)))
    return image


STORED = {
    "grey.png": GREY,
    "palette.png": with_palette(scene(), dict(enumerate(COLOURS.tolist()))),
    "16-bit.png": scene().astype(np.uint16),
    "16-bit.tif": scene().astype(np.uint16),
    "grey as RGB.png": GREY.convert("RGB"),
    "LA.png": GREY.convert("LA"),
    "RGBA.png": GREY.convert("RGBA"),
    "clear LA.png": with_clear_corner("LA"),
    "clear RGBA.png": with_clear_corner("RGBA"),
    "bitmap.bmp": GREY,
    "array.npy": scene().astype(np.int64),
    "floats.npy": scene()[..., None].astype(np.float32),
}


@pytest.mark.parametrize("name", STORED)
def test_every_way_to_store_values_gives_the_same_map(tmp_path, name):
    dataset = read_dataset(write_folder(tmp_path, {name: STORED[name]}))
    assert dataset.classes == ("unlabelled", "sky", "road", "tree")
    np.testing.assert_array_equal(dataset.pairs[0].labels(), scene())
    np.testing.assert_array_equal(dataset.pixels.toarray()[0], np.bincount(scene().ravel()))


def test_colours_are_read_through_the_class_list(tmp_path):
    shuffled = with_palette(3 - scene(), dict(enumerate(COLOURS[::-1].tolist())))
    dataset = read_dataset(
        write_folder(tmp_path, {"a.png": COLOURS[scene()], "b.png": shuffled}, BY_COLOUR)
    )
    for pair in dataset.pairs:
        np.testing.assert_array_equal(pair.labels(), scene())


def test_unknown_colours_are_listed_with_their_counts(tmp_path):
    painted = COLOURS[scene()]
    write_folder(tmp_path, {"a.png": painted})
    with pytest.raises(FilitError, match=r"a\.png: .* lacks the colours .*128,64,128 \(336 pixels"):
        read_dataset(tmp_path)
    painted[5, 5] = 1, 2, 3
    write_folder(tmp_path, {"a.png": painted}, BY_COLOUR)
    with pytest.raises(FilitError, match=r"a\.png: .* lacks the colour 1,2,3 \(1 pixel\)"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("name", "stray"), [("a.png", 3), ("a.png", 255), ("a.npy", -1)])
def test_a_value_outside_the_list_is_named_until_it_is_declared(tmp_path, name, stray):
    labels = np.where(scene() == 3, stray, scene().astype(int))
    labels = labels.astype(np.uint8 if stray > 0 else np.int8)
    write_folder(tmp_path, {name: labels}, "0 a\n1 b\n2 c\n")
    with pytest.raises(FilitError, match=rf"{name}: .* lacks the value {stray} \(96 pixels\)"):
        read_dataset(tmp_path)
    write(tmp_path / "classes.txt", f"0 a\n1 b\n2 c\n{stray} unlabelled\n")
    expected = np.array(["a", "b", "c", "unlabelled"])[scene()]
    np.testing.assert_array_equal(named(read_dataset(tmp_path)), expected)


def test_a_list_that_starts_one_too_high_is_not_shifted_silently(tmp_path):
    write_folder(tmp_path, {"a.png": scene()}, "1 a\n2 b\n3 c\n4 d\n")
    with pytest.raises(FilitError, match="lacks the value 0"):
        read_dataset(tmp_path)


def test_spread_values_are_refused_and_unused_names_are_reported(tmp_path, caplog):
    labels = np.arange(9, dtype=np.uint8).repeat(4)[None].repeat(4, 0) * 28
    write_folder(tmp_path, {"a.png": labels}, "".join(f"{i} c{i}\n" for i in range(9)))
    with pytest.raises(FilitError, match="lacks the values 28 "):
        read_dataset(tmp_path)
    write(tmp_path / "classes.txt", "".join(f"{i} c{i}\n" for i in range(300)))
    assert read_dataset(tmp_path).pixels.nnz == 9
    assert "no pixels for 291 classes: c1, c2" in caplog.text


@pytest.mark.parametrize("mode", ["L", "1", "RGB", "P"])
@pytest.mark.parametrize("classes", ["1 disc", "255 disc", "0 unlabelled\n1 disc"])
def test_white_is_the_one_class_named(tmp_path, caplog, mode, classes):
    write_folder(tmp_path, {"a.png": Image.fromarray(DISC).convert("L").convert(mode)}, classes)
    np.testing.assert_array_equal(read_dataset(tmp_path).pairs[0].labels(), DISC)
    assert ('255 is read as "disc"' in caplog.text) == ("255" not in classes)


def test_data_with_nothing_labelled_is_refused(tmp_path):
    write_folder(tmp_path, {"a.png": DISC}, "1 disc\n255 unlabelled")
    with pytest.raises(FilitError, match="no label map has a pixel of any class"):
        read_dataset(tmp_path)


VOC = {0: (0, 0, 0), 1: (128, 0, 0), 15: (192, 128, 128), 255: (224, 224, 192)}
VOC_CLASSES = "0 ground\n1 plane\n15 person\n255 unlabelled\n"


def test_a_palette_is_read_by_index_not_brightness(tmp_path):
    image = with_palette(np.array([*VOC])[scene()], VOC)
    dataset = read_dataset(write_folder(tmp_path, {"a.png": image}, VOC_CLASSES))
    expected = np.array(["ground", "plane", "person", "unlabelled"])[scene()]
    np.testing.assert_array_equal(named(dataset), expected)


def test_a_renumbered_palette_is_refused_and_a_recoloured_one_reported(tmp_path, caplog):
    first = with_palette(np.array([*VOC])[scene()], VOC)
    same_look = with_palette(np.array([0, 15, 1, 255])[scene()], VOC | {1: VOC[15], 15: VOC[1]})
    write_folder(tmp_path, {"a.png": first, "b.png": same_look}, VOC_CLASSES)
    with pytest.raises(FilitError, match=r"b\.png: its palette .*a\.png .* renumbered"):
        read_dataset(tmp_path)
    write(tmp_path / "labels/b.png", with_palette(np.array(first), VOC | {1: (9, 8, 7)}))
    dataset = read_dataset(tmp_path)
    np.testing.assert_array_equal(named(dataset, 0), named(dataset, 1))
    assert "b.png: its palette differs" in caplog.text


def test_a_grey_map_that_an_optimiser_gave_a_palette_keeps_its_values(tmp_path):
    image = with_palette(scene(), {i: (10 * i,) * 3 for i in range(4)})
    write_folder(tmp_path, {"a.png": image}, "0 unlabelled\n10 sky\n20 road\n30 tree")
    np.testing.assert_array_equal(read_dataset(tmp_path).pairs[0].labels(), scene())
    write(tmp_path / "classes.txt", "".join(f"{i} c{i}\n" for i in range(31)))
    with pytest.raises(FilitError, match="indices and their greys name different classes"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "kind"), [("a.jpg", "JPEG"), ("a.png", "JPEG"), ("a.webp", "WEBP")]
)
def test_lossy_maps_are_refused_whatever_they_are_called(tmp_path, name, kind):
    write_folder(tmp_path, {name: scene()})
    write(tmp_path / "labels" / name, scene(), format=kind)
    with pytest.raises(FilitError, match=f"{name}: is a JPEG or another lossy file"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("method", [Image.Resampling.BILINEAR, Image.Resampling.NEAREST])
def test_values_made_by_a_smooth_resize_are_flagged(tmp_path, caplog, method):
    labels = np.where(DISC, 10, 2).astype(np.uint8)
    labels[:, 2:4] = 5  # A thin object is no blend.
    classes = "".join(f"{i} c{i}\n" for i in range(12))
    read_dataset(
        write_folder(tmp_path, {"a.png": Image.fromarray(labels).resize((40, 40), method)}, classes)
    )
    flagged = any("a.png" in line and "only along borders" in line for line in caplog.messages)
    assert flagged == (method == Image.Resampling.BILINEAR)


def test_a_shared_colour_is_ambiguous_only_where_colours_are_all_there_is(tmp_path):
    colours = {i: (i, 255 - i, 7) for i in range(151)} | {7: (140,) * 3, 49: (140,) * 3}
    classes = "".join(f"{i} {r},{g},{b} c{i}\n" for i, (r, g, b) in colours.items())
    image = with_palette(np.arange(151)[None].repeat(4, 0), colours)
    write_folder(tmp_path, {"a.png": image}, classes)
    assert named(read_dataset(tmp_path))[0].tolist() == [f"c{i}" for i in range(151)]
    write(tmp_path / "labels/a.png", image.convert("RGB"))
    with pytest.raises(FilitError, match=r'a\.png: the colour .* stands for both "c7" and "c49"'):
        read_dataset(tmp_path)


def test_values_above_255_are_not_narrowed(tmp_path):
    labels = np.where(DISC, 300, 44).astype(np.uint16)
    dataset = read_dataset(write_folder(tmp_path, {"a.png": labels}, "44 low\n300 high"))
    np.testing.assert_array_equal(named(dataset), np.where(DISC, "high", "low"))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[{"a": 1}]]), "not an array of numbers"),
        (np.full((4, 4), 0.5), "not whole numbers"),
        (np.full((4, 4), np.nan), "not whole numbers"),
        (np.zeros((4, 4, 3), int), r"not \[height, width\]"),
    ],
)
def test_arrays_that_are_no_maps_are_refused(tmp_path, array, cause):
    write(tmp_path / "classes.txt", "0 a")
    maps = read_label_maps(write(tmp_path / "a.npy", array)).maps
    with pytest.raises(FilitError, match=rf"a\.npy: .*{cause}"):
        maps[0].labels()
