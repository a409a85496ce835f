import grain
import numpy as np
import pytest
from PIL import Image

from filit_jax.data.classes import mirror_pairs
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.training.workdir import fingerprint
from tests.readers.made_up import named, photo_of, scene

PHOTO = photo_of(scene())


@pytest.mark.parametrize("classes", [list("abcd"), ["a", "b", "unlabelled", "c"]])
def test_arrays_keep_their_meaning_with_unlabelled_first(classes):
    dataset = Dataset.from_arrays(classes, [PHOTO], [scene()])
    assert dataset.classes[0] == "unlabelled"
    np.testing.assert_array_equal(named(dataset), np.array(classes)[scene()])
    assert dataset.pixels[0, dataset.classes.index("b")] == (scene() == 1).sum()


@pytest.mark.parametrize(
    ("classes", "photos", "labels", "cause"),
    [
        ("abcd", [], [], "no photos"),
        ("abcd", [PHOTO], [], "1 photos but 0 label maps"),
        ("abcA", [PHOTO], [scene()], '"a" is listed twice'),
        ("abc", [PHOTO], [scene()], "holds 3, but there are 3 classes"),
        ("abcd", [PHOTO], [scene().astype(int) - 1], "holds -1"),
        ("abcd", [PHOTO / 255], [scene()], "float64"),
        ("abcd", [PHOTO], [PHOTO], r"not integer \[H, W\]"),
        ("abcd", [PHOTO], [scene().T], "aspect ratio"),
    ],
)
def test_bad_arrays_are_refused(classes, photos, labels, cause):
    with pytest.raises(FilitError, match=cause):
        Dataset.from_arrays(list(classes), photos, labels)


@pytest.mark.parametrize("form", ["pairs", "dicts of images", "grain"])
def test_any_indexable_source_gives_the_data_set_that_its_arrays_do(form):
    photos, maps = [PHOTO, PHOTO[::-1]], [scene(), scene()[::-1]]
    source = list(zip(photos, maps, strict=True))
    if form == "dicts of images":
        source = [
            {"rgba": Image.fromarray(photo).convert("RGBA"), "mask": Image.fromarray(labels)}
            for photo, labels in source
        ]
        source[0]["mask"].putpalette(bytes(range(12)))
    elif form == "grain":
        source = grain.MapDataset.source(source).map(lambda p: {"rgba": p[0], "mask": p[1]})
    dataset = Dataset.from_source(list("abcd"), source, photo="rgba", labels="mask")
    for index, pair in enumerate(dataset.pairs):
        np.testing.assert_array_equal(pair.photo(), photos[index])
        np.testing.assert_array_equal(pair.labels(), maps[index] + 1)
    assert fingerprint(dataset) == fingerprint(Dataset.from_arrays(list("abcd"), photos, maps))


def test_an_item_that_is_no_pair_is_named():
    with pytest.raises(FilitError, match=r"Item 1 is neither a pair nor a dict .*'image', 'label'"):
        Dataset.from_source(list("abcd"), [(PHOTO, scene()), {"image": PHOTO, "mask": scene()}])


def test_names_that_differ_only_in_side_are_mirrors():
    pairs = (
        ("left eye", "Right Eye"),
        ("l_ear", "r_ear"),
        ("arm-left", "arm-right"),
        ("LeftShoe", "RightShoe"),
    )
    others = ["l_lip", "u_lip", "ear_x", "left hand", "cleft", "cright", "L", "R"]
    assert mirror_pairs([*others, *(name for pair in pairs for name in pair)]) == pairs
