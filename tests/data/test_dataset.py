import numpy as np
import pytest

from filit_jax.data.classes import mirror_pairs
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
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


def test_names_that_differ_only_in_side_are_mirrors():
    pairs = (
        ("left eye", "Right Eye"),
        ("l_ear", "r_ear"),
        ("arm-left", "arm-right"),
        ("LeftShoe", "RightShoe"),
    )
    others = ["l_lip", "u_lip", "ear_x", "left hand", "cleft", "cright", "L", "R"]
    assert mirror_pairs([*others, *(name for pair in pairs for name in pair)]) == pairs
