"""Formats whose label maps are image files."""

import numpy as np
import pytest

from filit_jax.errors import FilitError
from filit_jax.readers.reading import parts_of, read_dataset, read_label_maps
from tests.readers.made_up import (
    CLASSES,
    named,
    photo_of,
    scene,
    with_palette,
    write,
    write_ade20k,
    write_folder,
    zipped,
)

PHOTO = photo_of(scene())


def values(*four):
    return np.array(four, np.uint8)[scene()]


def shows(dataset, *four, index=0):
    return (named(dataset, index) == np.array(four)[scene()]).all()


def test_coco_stuff_values_are_one_below_the_published_ids(tmp_path):
    for part in ("train2017", "val2017"):
        write(tmp_path / f"images/{part}/000000000009.jpg", PHOTO)
        write(tmp_path / f"annotations/{part}/000000000009.png", values(0, 34, 158, 255))
    assert parts_of(tmp_path) == ("train", "test")
    assert shows(read_dataset(tmp_path), "person", "skis", "snow", "unlabelled")
    assert read_label_maps(tmp_path / "annotations/val2017").classes[1] == "person"


def test_ade20k_ignores_instances_and_a_neighbours_class_list(tmp_path):
    root = write_ade20k(tmp_path / "ADEChallengeData2016", ["pier"], per_task=2, base=1)
    write(tmp_path / "classes.txt", CLASSES)
    write(root / "annotations_instance/training/ADE_train_00000001.png", PHOTO)
    dataset = read_dataset(root)
    assert (len(dataset), len(dataset.classes), dataset.classes[141]) == (2, 151, "pier")
    assert set(named(dataset, 1).flat) == {"unlabelled", "wall", "sky", "floor", "pier"}


def test_renumbered_ade20k_maps_follow_the_list_that_lies_with_them(tmp_path):
    write_folder(tmp_path, {"ADE_val_00000001.png": scene()})
    for inside in ("", "labels", "labels/ADE_val_00000001.png"):
        assert read_label_maps(tmp_path / inside).classes == ("unlabelled", "sky", "road", "tree")


@pytest.mark.parametrize(
    ("photo", "mask", "colour", "cause"),
    [
        (
            "training/a/ADE_train_00000001",
            "training/a/ADE_train_00000001_seg",
            (120, 72, 3),
            "full release",
        ),
        ("x", "x_seg", (120, 72, 3), "full release"),
        ("images/training/x", "annotations_instance/training/x", (5, 1, 0), "instance masks"),
        (
            "images/training/ADE_train_00000001",
            "annotations/training/ADE_train_00000001",
            (5, 2, 0),
            "colour 5,2,0",
        ),
    ],
)
def test_other_editions_of_ade20k_are_refused(tmp_path, photo, mask, colour, cause):
    write(tmp_path / f"{photo}.jpg", PHOTO)
    write(tmp_path / f"{mask}.png", np.full((24, 32, 3), colour, np.uint8))
    with pytest.raises(FilitError, match=rf"{mask}\.png: .*{cause}.*ADEChallengeData2016\.zip"):
        read_dataset(tmp_path)


def test_celeba_parts_are_painted_in_the_data_sets_order(tmp_path):
    parts = {"nose": np.s_[6:10, 6:10], "hair": np.s_[:8], "skin": np.s_[2:14], "hat": np.s_[:0]}
    for name, place in parts.items():
        mask = np.zeros((16, 16, 3), np.uint8)
        mask[place] = 255
        write(tmp_path / f"CelebAMask-HQ-mask-anno/0/00012_{name}.png", mask)
    write(tmp_path / "CelebA-HQ-img/12.jpg", photo_of(scene(32, 32)))
    dataset = read_dataset(tmp_path)
    assert (
        named(dataset)[:, 7].tolist()
        == ["hair"] * 8 + ["nose"] * 2 + ["skin"] * 4 + ["background"] * 2
    )
    assert dataset.pairs[0].photo().shape == (32, 32, 3)
    # l_lip is the lower lip, ear_r an earring and neck_l a necklace.
    assert dataset.mirrors == (("l_eye", "r_eye"), ("l_brow", "r_brow"), ("l_ear", "r_ear"))


def test_deepfashion_parsing_maps(tmp_path):
    name = "WOMEN-Dresses-id_00000002-02_4_full"
    write(tmp_path / f"images/{name}.jpg", PHOTO)
    write(tmp_path / f"segm/{name}_segm.png", values(0, 4, 14, 15))
    write(tmp_path / f"densepose/{name}_densepose.png", PHOTO)
    write(tmp_path / "captions.json", {f"{name}.jpg": "A dress."})
    assert shows(read_dataset(tmp_path), "background", "dress", "face", "skin")


def test_cityscapes_takes_label_ids_and_tests_on_val(tmp_path):
    for part in ("train", "val", "test"):
        stem = f"{part}/town/town_{part}_000019"
        write(tmp_path / f"leftImg8bit/{stem}_leftImg8bit.png", PHOTO)
        write(tmp_path / f"gtFine/{stem}_gtFine_labelIds.png", values(0, 23, 7, 26))
        write(tmp_path / f"gtFine/{stem}_gtFine_instanceIds.png", values(0, 1, 2, 3))
        write(tmp_path / f"gtFine/{stem}_gtFine_color.png", PHOTO)
        write(tmp_path / f"gtFine/{stem}_gtFine_polygons.json", {"objects": []})
    test = read_dataset(tmp_path, part="test")
    assert [pair.name for pair in test.pairs] == ["town/town_val_000019_leftImg8bit"]
    assert shows(test, "unlabelled", "sky", "road", "car")


def test_cityscapes_layout_with_a_users_own_colours(tmp_path):
    colours = np.array([(0, 0, 0), (9, 0, 0), (0, 9, 0), (0, 0, 9)], np.uint8)
    write(tmp_path / "label_colors.txt", "0 0 0 background\n9 0 0 a\n0 9 0 b\n0 0 9 c\n")
    write(tmp_path / "imgsFine/leftImg8bit/default/x_leftImg8bit.jpg", PHOTO)
    write(tmp_path / "gtFine/default/x_gtFine_labelIds.png", scene())
    write(tmp_path / "gtFine/default/x_gtFine_color.png", colours[scene()])
    assert shows(read_dataset(tmp_path), "unlabelled", "a", "b", "c")


def test_voc_has_fixed_names_and_lists_its_parts(tmp_path, caplog):
    palette = {1: (128, 0, 0), 15: (192, 128, 128), 255: (224, 224, 192)}
    root = tmp_path / "VOCdevkit/VOC2012"
    for name, part in (("2007_000032", "train"), ("2007_000033", "val")):
        write(root / f"JPEGImages/{name}.jpg", PHOTO)
        write(root / f"SegmentationClass/{name}.png", with_palette(values(0, 1, 15, 255), palette))
        write(root / f"SegmentationObject/{name}.png", scene())
        write(root / f"ImageSets/Segmentation/{part}.txt", f"{name}\r\n")
    test = read_dataset(tmp_path, part="test")
    assert len(test) == 1 and test.pairs[0].name.endswith("2007_000033")
    assert shows(test, "unlabelled", "aeroplane", "person", "unlabelled")
    assert not caplog.messages


def test_voc_names_are_not_assumed_for_other_photos_in_silence(tmp_path, caplog):
    write(tmp_path / "JPEGImages/mine.jpg", PHOTO)
    write(tmp_path / "SegmentationClass/mine.png", scene())
    read_dataset(tmp_path)
    assert "classes of Pascal VOC are assumed" in caplog.text


def test_cvat_takes_class_masks_by_colour_or_by_line(tmp_path):
    root = tmp_path / "export"
    write(
        root / "labelmap.txt",
        "# label:color_rgb:parts:actions\nBackground:9,9,200::\ncar:250,50,83::\n"
        "person: child:51,221,255::\nbackground:0,0,0::\n",
    )
    colours = np.array([(0, 0, 0), (9, 9, 200), (250, 50, 83), (51, 221, 255)], np.uint8)
    for name, mask in (("a", colours[scene()]), ("b", values(3, 0, 1, 2))):
        write(root / f"JPEGImages/{name}.jpg", PHOTO)
        write(root / f"SegmentationClass/{name}.png", mask)
        write(root / f"SegmentationObject/{name}.png", colours[::-1][scene()])
    write(root / "ImageSets/Segmentation/default.txt", "a\nb\n")
    dataset = read_dataset(zipped(root, tmp_path / "export.zip"))
    assert len(dataset) == 2
    for index in range(2):
        assert shows(dataset, "unlabelled", "Background", "car", "person: child", index=index)
    assert len(read_label_maps(root / "SegmentationClass").classes) == 4
    with pytest.raises(FilitError, match="instances, not classes"):
        read_label_maps(root / "SegmentationObject")


def test_labelmes_voc_output(tmp_path):
    write(tmp_path / "class_names.txt", "_background_\ncat\ndog")
    write(tmp_path / "JPEGImages/a.jpg", PHOTO)
    write(tmp_path / "SegmentationClass/a.npy", np.array([0, 1, 2, -1], np.int32)[scene()])
    write(tmp_path / "SegmentationClassPNG/a.png", values(0, 1, 2, 255))
    write(tmp_path / "SegmentationClassVisualization/a.jpg", PHOTO)
    assert shows(read_dataset(tmp_path), "unlabelled", "cat", "dog", "unlabelled")


def test_roboflow_parts_are_matched_by_class_name(tmp_path):
    for part, order in (("train", "a b c"), ("valid", "c a b")):
        rows = "".join(f"\n{i}, {name}" for i, name in enumerate(order.split(), 1))
        write(tmp_path / part / "_classes.csv", f"Pixel Value, Class\n0, background{rows}")
        write(tmp_path / part / f"{part}_jpg.rf.0a1b.jpg", PHOTO)
        write(tmp_path / part / f"{part}_jpg.rf.0a1b_mask.png", scene())
    train, test = read_dataset(tmp_path), read_dataset(tmp_path, part="test")
    assert train.classes == test.classes
    assert shows(train, "unlabelled", "a", "b", "c") and shows(test, "unlabelled", "c", "a", "b")


COLOURS = np.array([(0, 0, 0), (9, 9, 200), (250, 50, 83), (51, 221, 255)], np.uint8)
CLASS_DICT = "name,r,g,b\nunlabelled,0,0,0\na,9,9,200\nb,250,50,83\nc,51,221,255\n"


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("default/x.png", "defaultannot/x.png"),
        ("train/x.png", "train_labels/x_L.png"),
        ("shots/x.png", "painted/x_L.png"),
        ("shots/x.jpg", "painted/x.png"),
        ("Originale/day 1/x.png", "Bemalt/day 1/x.png"),
        ("images/x.png", "GroundTruth/x.png"),
        ("x.jpg", "painted/x.png"),
    ],
)
def test_folders_of_other_names_are_paired(tmp_path, photo, mask):
    write(tmp_path / photo, PHOTO)
    write(tmp_path / mask, COLOURS[scene()])
    write(tmp_path / "class_dict.csv", CLASS_DICT)
    dataset = read_dataset(tmp_path)
    assert len(dataset) == 1 and shows(dataset, "unlabelled", "a", "b", "c")
    np.testing.assert_allclose(dataset.pairs[0].photo().mean(), PHOTO.mean(), atol=2)


def test_camvid_parts_keep_their_own_photos(tmp_path):
    write(tmp_path / "label_colors.txt", "9 9 200 a\n250 50 83 b\n51 221 255 c\n")
    for part, grey in (("train", 50), ("val", 200)):
        write(tmp_path / part / "x.png", np.full((24, 32), grey, np.uint8))
        write(tmp_path / f"{part}annot/x.png", COLOURS[scene()])
    test = read_dataset(tmp_path, part="test")
    assert (test.pairs[0].photo() == 200).all() and shows(test, "unlabelled", "a", "b", "c")
    assert [each.name for each in read_label_maps(tmp_path).maps] == ["trainannot/x", "valannot/x"]


def test_two_folders_of_maps_are_not_taken_for_pairs(tmp_path):
    write(tmp_path / "classes.txt", CLASSES)
    for folder in ("gt", "predicted"):
        write(tmp_path / folder / "x.png", scene())
    assert len(read_label_maps(tmp_path).maps) == 2


def test_cityscapes_train_ids(tmp_path):
    write(tmp_path / "leftImg8bit/train/town/x_leftImg8bit.png", PHOTO)
    write(tmp_path / "gtFine/train/town/x_gtFine_labelTrainIds.png", values(255, 10, 0, 13))
    assert shows(read_dataset(tmp_path), "unlabelled", "sky", "road", "car")
    write(tmp_path / "gtFine/train/town/x_gtFine_labelIds.png", values(1, 23, 7, 26))
    assert shows(read_dataset(tmp_path), "ego vehicle", "sky", "road", "car")
    write(tmp_path / "classes.txt", "0 a\n10 b\n13 c\n255 unlabelled")
    assert shows(read_dataset(tmp_path), "unlabelled", "b", "a", "c")


def test_labelmes_export_folders_each_number_their_own_classes(tmp_path):
    for name, listed in (("a", "cat dog eel"), ("b", "dog eel fox")):
        write(
            tmp_path / f"{name}_json/label_names.txt", "\n".join(["_background_", *listed.split()])
        )
        write(tmp_path / f"{name}_json/label.png", scene())
        write(tmp_path / f"{name}_json/img.png", PHOTO)
        write(tmp_path / f"{name}_json/label_viz.png", PHOTO)
    dataset = read_dataset(tmp_path)
    assert [pair.name for pair in dataset.pairs] == ["a", "b"]
    assert shows(dataset, "unlabelled", "cat", "dog", "eel")
    assert shows(dataset, "unlabelled", "dog", "eel", "fox", index=1)


@pytest.mark.parametrize(
    ("kind", "shades"), [("rgb", COLOURS), ("grayscale", np.uint8([0, 9, 5, 70]))]
)
def test_xanylabelings_masks(tmp_path, kind, shades):
    write(
        tmp_path / "mine.json",
        {"type": kind, "colors": dict(zip("abc", shades[1:].tolist(), strict=True))},
    )
    write(tmp_path / "images/x.jpg", PHOTO)
    write(tmp_path / "masks/x.png", shades[scene()])
    assert shows(read_dataset(tmp_path), "unlabelled", "a", "b", "c")
