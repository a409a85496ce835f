import dataclasses

import numpy as np
import pytest
from PIL import Image

from filit_jax.data.dataset import Dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.positions import positional_map
from filit_jax.data.scale import Scale, resize_labels
from filit_jax.data.shots import shot_views
from filit_jax.data.views import View, open_views
from filit_jax.errors import FilitError
from tests import tiny


def take(crops, batch_size, steps, **options):
    with crops.batches(batch_size, steps, **options) as batches:
        batches = list(batches)
    return {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}


def views_of(dataset):
    return [View(pair.photo(), pair.labels()) for pair in dataset.pairs]


def test_resuming_sharding_and_workers_keep_the_stream():
    crops = Crops(views_of(tiny.blocks()), 16, 3, flip_table(tiny.blocks()))
    whole = take(crops, 4, range(5))
    for part, cut in (
        (take(crops, 4, range(3, 5)), np.s_[3:]),
        (take(crops, 4, range(1, 5), shard=(1, 2)), np.s_[1:, 2:]),
        (take(crops, 4, range(5), workers=2), np.s_[:]),
    ):
        tiny.assert_same_bits(part, {name: array[cut] for name, array in whole.items()})
    assert not np.array_equal(
        take(dataclasses.replace(crops, seed=4), 4, range(5))["photos"], whole["photos"]
    )


def test_each_epoch_shows_every_pair_once_in_a_new_order():
    views = [View(np.full((4, 4, 3), n, np.uint8), np.ones((4, 4), np.int16)) for n in range(20)]
    epochs = take(Crops(views, 4, 0), 20, range(2))["photos"][:, :, 0, 0, 0]
    assert [sorted(epoch) for epoch in epochs] == [list(range(20))] * 2
    assert not np.array_equal(*epochs)


def test_flips_swap_sides_and_positions_follow_flips_and_crops():
    labels = np.zeros((8, 12), np.uint8)
    labels[1:7, :5], labels[2:5, 7:], labels[6:, 3:9] = 1, 2, 3
    photo = np.stack([labels, *np.mgrid[:8, :12]], -1).astype(np.uint8)
    dataset = Dataset.from_arrays(
        ["unlabelled", "left eye", "right eye", "nose"], [photo], [labels]
    )
    batch = take(Crops(views_of(dataset), 8, 0, flip_table(dataset)), 40, range(1))
    flipped = []
    for crop, classes, positions in zip(
        *(batch[n][0] for n in ("photos", "labels", "positions")), strict=True
    ):
        # The photo's channels say where each pixel came from.
        flipped.append(crop[0, 0, 2] > crop[0, 1, 2])
        source = crop[..., 1], crop[..., 2]
        swap, sign = ([0, 2, 1, 3], [1, -1]) if flipped[-1] else ([0, 1, 2, 3], [1, 1])
        np.testing.assert_array_equal(classes, np.array(swap)[labels[source]])
        np.testing.assert_allclose(positions, positional_map(labels)[source] * sign, atol=1e-6)
    assert 10 < sum(flipped) < 30
    assert flip_table(dataset.in_rows_of(["unlabelled", "left eye", "nose"])) is None


def test_every_crop_shows_a_new_class_even_where_a_flip_would_rename_it():
    labels = np.zeros((8, 200), np.int16)
    labels[3, 150] = 1
    crops = Crops([View(np.zeros((8, 200, 3), np.uint8), labels)], 8, 0, np.array([0, 2, 1]), (1,))
    assert (take(crops, 50, range(1))["labels"][0] == 1).any((1, 2)).all()


@pytest.mark.parametrize(
    ("rule", "shape", "expected"),
    [
        ("squash", (30, 90), (64, 64)),
        ("shorter", (288, 384), (64, 85)),
        ("shorter", (9000, 1), (1024, 64)),
    ],
)
def test_the_resize_rules(rule, shape, expected):
    assert Scale(64, rule).shape(*shape) == expected


def test_labels_are_resized_as_pillows_nearest():
    labels = np.random.default_rng(0).integers(0, 200, (37, 53), np.uint8)
    for shape in ((15, 21), (81, 99)):
        expected = Image.fromarray(labels).resize(shape[::-1], Image.Resampling.NEAREST)
        np.testing.assert_array_equal(resize_labels(labels, shape), expected)


def test_a_large_photo_is_decoded_once():
    class Counting:
        name, decoded = "a", 0

        def photo(self, least_side=0):
            self.decoded += 1
            return np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8)

        def labels(self):
            return np.ones((45, 60), np.uint8)

    dataset = dataclasses.replace(tiny.blocks(count=1), pairs=(Counting(),))
    with open_views(dataset, Scale(16, "shorter")) as views:
        tiny.assert_same_bits(views[0], views[0])
    assert dataset.pairs[0].decoded == 1


def speck(side):
    """A white square in a black photo, with its label map at half the size."""
    photo, labels = np.zeros((1200, 1600, 3), np.uint8), np.zeros((600, 800), np.uint8)
    photo[2 : 2 + 2 * side, 1000 : 1000 + 2 * side], labels[1 : 1 + side, 500 : 500 + side] = 255, 1
    return Dataset.from_arrays(["unlabelled", "speck"], [photo], [labels])


def test_only_a_tiny_object_gets_a_close_up():
    (close,) = shot_views(speck(4), [1], Scale(64, "shorter"), zoom=True)
    assert 1 / 16 <= close.labels.mean() < 1 / 4
    assert close.photo[close.labels == 1].mean() > 200 > 20 > close.photo[close.labels == 0].mean()
    (whole,) = shot_views(speck(100), [1], Scale(64, "shorter"), zoom=True)
    assert whole.labels.shape == (64, 85)


def test_without_zoom_a_class_that_vanishes_is_an_error():
    with pytest.raises(FilitError, match="'speck' vanishes at 64 pixels"):
        shot_views(speck(2), [1], Scale(64, "shorter"), zoom=False)
