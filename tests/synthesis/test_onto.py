import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from scipy import ndimage

import filit_jax
from filit_jax.sheets import save_png
from filit_jax.synthesis.annotations import polygon
from tests import tiny


def scene_photo(shape=(96, 144), gain=1.0):
    photo = np.where(
        np.arange(shape[0])[:, None, None] < shape[0] // 3,
        tiny.COLOURS["sky"],
        tiny.COLOURS["grass"],
    )
    photo = photo + np.random.default_rng(0).integers(0, 12, (*shape, 3))
    return (gain * photo).astype(np.uint8)


@pytest.fixture
def folder(styled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    filit_jax.save(styled, "model")
    for n in range(5):
        labels = np.zeros((64, 96), np.uint8)
        labels[30:55, 10 : 30 + n] = labels[20:50, 60:80] = 1
        save_png(tmp_path / f"outlines/{n}.png", labels)
    (tmp_path / "outlines/classes.txt").write_text("1 brick\n")
    save_png(tmp_path / "scenes/a.png", np.repeat(np.uint8([1, 2, 2]), 32)[:, None].repeat(144, 1))
    save_png(tmp_path / "scenes/air.png", np.ones((96, 144), np.uint8))
    (tmp_path / "scenes/classes.txt").write_text("1 sky\n2 grass\n")
    save_png(tmp_path / "photos/a.png", scene_photo())
    return tmp_path


def generate(words, **options):
    return tiny.filit("generate", "model", *words.split(), **options)


@pytest.mark.parametrize("name", ["styled", "trained"])
def test_only_a_region_and_its_edge_change_and_it_takes_the_photos_light(name, request):
    model = request.getfixturevalue(name)
    painted = np.zeros((96, 144), int)
    painted[50:80, 30:60] = 3
    scene = filit_jax.label_photo(model, scene_photo())
    assert (scene[:4] == 1).mean() > 0.8 and (scene[7:] == 2).mean() > 0.8
    reds = []
    for photo in (scene_photo(), scene_photo(gain=0.4)):
        picture = filit_jax.draw_onto(model, photo, scene, painted)
        far = ndimage.distance_transform_cdt(painted == 0) > 2
        np.testing.assert_array_equal(picture[far], photo[far])
        red, green, _ = picture[painted > 0].mean(0)
        assert red > green
        reds.append(red)
    assert reds[1] < 0.8 * reds[0]
    with pytest.raises(filit_jax.FilitError, match="does not fit"):
        filit_jax.draw_onto(model, scene_photo(), scene, painted.T)


def test_photos_keep_their_pixels_and_only_the_objects_are_labelled(folder):
    generate("outlines --onto photos --dataset --out set")
    pairs = filit_jax.read_dataset("set").pairs
    assert len(pairs) == 5
    for pair in pairs:
        far = ndimage.distance_transform_cdt(pair.labels() == 0) > 4
        np.testing.assert_array_equal(pair.photo()[far], scene_photo()[far])
        assert len(np.unique(pair.labels())) == 2


def test_label_maps_without_their_list_are_not_taken_for_photos(folder):
    (folder / "scenes/classes.txt").unlink()
    assert "class list" in generate("outlines --onto scenes --out x", status=1).stderr


def test_on_chooses_the_ground_and_a_material_replaces_it(folder):
    generate("outlines --onto scenes --dataset --out stood")
    manifest = (folder / "stood/manifest.jsonl").read_text().splitlines()
    assert {json.loads(line)["onto"] for line in manifest} == {"a"}
    assert (
        "No scene has room"
        in generate("outlines --onto scenes --on brick --out x", status=1).stderr
    )
    assert "need --onto" in generate("outlines --on grass --out x", status=1).stderr

    save_png(folder / "wall/w.png", np.ones((20, 20), np.uint8))
    (folder / "wall/classes.txt").write_text("1 brick\n")
    assert "a material" in generate("wall --onto scenes --dataset --out paved").stderr
    labels = np.asarray(Image.open("paved/labels/w.png"))
    assert (labels[:28] == 1).all() and (labels[36:] == 3).all()
    assert "no whole outline" in generate("wall --onto scenes --object --out x", status=1).stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From pycocotools.
def test_coco_and_yolo_hold_the_instances_of_the_label_maps_and_resume(folder):
    words = "outlines --onto scenes --variations 2 --native --out"
    generate(f"{words} masks --dataset")
    masks = {p.name: p.labels() == 3 for p in filit_jax.read_dataset("masks").pairs}

    def overlap(mask, name):
        return (mask & masks[name]).sum() / (mask | masks[name]).sum()

    for form in ("coco", "yolo"):
        generate(f"{words.replace('2', '1')} {form} --format {form}")
        assert "5 written, 5 already there" in generate(f"{words} {form} --format {form}").stdout
        parts = [filit_jax.read_dataset(form, part=part) for part in ("train", "test")]
        assert [len(part) for part in parts] == [8, 2]
        for part in parts:
            assert part.classes == ("unlabelled", "brick")
            assert all(overlap(p.labels() > 0, p.name.split("/")[-1]) > 0.85 for p in part.pairs)
    assert "another format" in generate(f"{words} coco --dataset", status=1).stderr

    coco = COCO("coco/annotations/instances_train.json")
    for image in coco.imgs.values():
        found = coco.imgToAnns[image["id"]]
        assert len(found) == 2 and (folder / "coco/images/train" / image["file_name"]).exists()
        expected = masks[image["file_name"][:-4]]
        assert sum(each["area"] for each in found) == expected.sum()
        assert overlap(sum(map(coco.annToMask, found)) > 0, image["file_name"][:-4]) > 0.85
        boxes = ndimage.find_objects(ndimage.label(expected)[0])
        assert sorted(each["bbox"] for each in found) == sorted(
            [x.start, y.start, x.stop - x.start, y.stop - y.start] for y, x in boxes
        )


@pytest.mark.parametrize("seed", range(4))
def test_one_polygon_covers_a_mask_with_holes_and_pieces(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((40, 50)), 2) > 0
    image = Image.new("1", (500, 400))
    ImageDraw.Draw(image).polygon((10 * polygon(mask)).ravel().tolist(), 1)
    assert (np.asarray(image)[5::10, 5::10] != mask).mean() < 0.01
