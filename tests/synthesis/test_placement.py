import numpy as np
import pytest
from scipy import ndimage, stats

from filit_jax.synthesis.instances import Outline, cut_out, instances_of, is_material
from filit_jax.synthesis.placement import place


def outlines_of(labels, given=None, occluders=None):
    return cut_out(
        labels, instances_of(labels, given), labels > 0 if occluders is None else occluders
    )


def test_each_instance_is_its_own_outline_and_a_cut_one_is_skipped():
    labels, given = np.zeros((2, 40, 60), int)
    for number, box in enumerate([np.s_[10:20, 5:15], np.s_[10:30, 15:25], np.s_[5:15, 50:]], 1):
        labels[box], given[box] = 7, number
    found = outlines_of(labels, given)
    assert [(o.labels.shape, o.size, o.bottom) for o in found] == [
        ((10, 10), 0.25, 0.5),
        ((20, 10), 0.5, 0.75),
    ]
    assert len(outlines_of(labels)) == 1  # Without instances, the two that touch are one.


def test_a_part_moves_with_its_object_and_only_an_occluders_hole_is_filled():
    labels = np.zeros((40, 60), int)
    labels[5:35, 5:55] = 7
    labels[10:15, 10:15] = 8
    labels[10:15, 20:25] = labels[10:15, 30:35] = 0
    occluders = labels > 0
    occluders[10:15, 20:25] = True
    (outline,) = outlines_of(labels, occluders=occluders)
    assert list(outline.labels[7, [7, 17, 27]]) == [8, 7, 0]


def test_a_material_runs_past_its_frames():
    road, bus, close_bus = np.zeros((3, 20, 20), int)
    road[10:], bus[5:15, 3:17], close_bus[5:15] = 1, 1, 1
    assert is_material([road, road, bus])
    assert not is_material([bus, bus, close_bus])


def test_objects_stand_on_the_ground_apart_smaller_when_far_and_facing_either_way():
    ground = np.zeros((120, 180), bool)
    ground[60:, :130] = True
    shape = np.zeros((20, 20), int)
    shape[10:], shape[:, :5] = 7, 7  # An L.
    bottoms, heights, facing = [], [], set()
    for seed in range(40):
        placed = place([Outline(shape, 0.3, 0.9)] * 2, ground, np.random.default_rng(seed))
        assert ndimage.label(placed.labels, np.ones((3, 3)))[1] == placed.instances.max()
        for number, (rows, columns) in enumerate(ndimage.find_objects(placed.instances), 1):
            mask = placed.instances[rows, columns] == number
            assert ground[rows.stop - 1, columns].mean() >= 0.9
            assert mask.mean() == pytest.approx(0.625, abs=0.12)
            bottoms.append(rows.stop)
            heights.append(len(mask))
            facing.add(bool(mask[0, 0]))
    assert len(heights) == 80 and facing == {True, False}
    assert stats.pearsonr(bottoms, heights).statistic > 0.85
    assert place([Outline(shape, 0.3, 0.9)], ground & False, np.random.default_rng(0)) is None


def test_a_flat_thing_lies_wholly_on_the_ground():
    ground = np.broadcast_to(np.arange(64)[:, None] >= 40, (64, 64))
    outline = Outline(np.ones((10, 6), int), 0.4, 0.9)

    def reaches_above(flat):
        placed = [place([outline], ground, np.random.default_rng(s), flat) for s in range(10)]
        return [p.labels[~ground].any() for p in placed]

    assert any(reaches_above(False)) and not any(reaches_above(True))
