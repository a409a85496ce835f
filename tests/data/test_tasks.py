import numpy as np
import pytest

from filit_jax.data.dataset import Dataset
from filit_jax.data.paper_tasks import ADE20K_TASKS, COCO_STUFF_TASKS
from filit_jax.data.tasks import split_tasks
from filit_jax.errors import FilitError
from filit_jax.readers.legends import standard_legend
from filit_jax.readers.reading import read_dataset
from tests.readers.made_up import named, write_ade20k, write_folder

CLASSES = ("unlabelled", "g", "a", "b", "c", "never")


def dataset(*contents):
    """One photo for each string, showing the classes that its letters name."""
    maps = [np.resize([CLASSES.index(letter) for letter in each], (2, 2)) for each in contents]
    return Dataset.from_arrays(CLASSES, [np.zeros((2, 2, 3), np.uint8)] * len(maps), maps)


def contents(*datasets):
    return sorted("".join(sorted(set(named(d, i).flat))) for d in datasets for i in range(len(d)))


def names(dataset):
    return [pair.name for pair in dataset.pairs]


DATA = dataset(*["g"] * 9, *["ga"] * 5, *["ab"] * 2, *["b"] * 2, *["c"] * 8)


def test_a_photo_goes_to_the_last_task_that_it_shows():
    split = split_tasks(DATA, None, classes=["B", "a"], shots=1, base_test=3, seed=0)
    first, second = split.tasks
    assert (len(split.base_train), len(split.base_test)) == (14, 3)
    assert contents(split.base_train, split.base_test) == ["c"] * 8 + ["g"] * 9
    assert contents(first.shots, first.test) == ["b"] * 2
    assert contents(second.shots, second.test) == ["ab"] * 2 + ["ag"] * 5
    assert split.base_train.classes == split.base_test.classes == ("unlabelled", "g", "c", "never")
    assert first.shots.classes == (*split.base_train.classes, "b")
    assert second.test.classes == (*first.test.classes, "a")


def test_tasks_draw_on_both_parts_and_no_pair_is_in_two_sets():
    split = split_tasks(DATA, dataset("g", "a", "g"), classes=["a"], shots=4, seed=0)
    (task,) = split.tasks
    sets = [names(each) for each in (split.base_train, split.base_test, task.shots, task.test)]
    assert [len(each) for each in sets] == [19, 2, 4, 4]
    assert len({name for each in sets for name in each}) == len(DATA) + 3
    assert names(split.base_test) == ["test/00000", "test/00002"]


def test_the_seed_alone_decides_and_fewer_shots_are_a_subset():
    def shots(data, count, seed):
        split = split_tasks(data, None, classes=["c"], shots=count, seed=seed)
        return set(names(split.tasks[0].shots))

    backwards = DATA.select(reversed(range(len(DATA))))
    assert shots(DATA, 2, 0) < shots(DATA, 4, 0) == shots(backwards, 4, 0) != shots(DATA, 4, 1)


def test_the_rule_takes_the_rarest_classes_that_have_enough_photos():
    split = split_tasks(DATA, None, count=2, shots=2, seed=0)
    assert [task.name for task in split.tasks] == ["a", "b"]
    assert [task.name for task in split_tasks(DATA, None, count=1, shots=4, seed=0).tasks] == ["a"]


def test_an_altered_copy_of_a_shot_is_not_tested_on(tmp_path):
    maps = {
        f"{name}_jpg.rf.{copy}.png": np.full((4, 4), 2, np.uint8) for name in "ab" for copy in "xyz"
    }
    data = read_dataset(write_folder(tmp_path, maps | {"c.png": np.ones((4, 4), np.uint8)}))
    (task,) = split_tasks(data, None, classes=["road"], shots=1, seed=0).tasks
    assert len(task.test) == 3
    assert task.shots.pairs[0].name[0] not in {pair.name[0] for pair in task.test.pairs}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": ["x"]}, '"x" is not a class'),
        ({"classes": ["a", "A"]}, "listed twice"),
        ({"classes": ["b", "a"]}, '"b" has 2 photos .* too few for 2 shots'),
        ({"count": 5}, "only 4 of the classes"),
        ({"classes": ["a"], "base_test": 100}, "No photo is left to train the base"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(options, cause):
    with pytest.raises(FilitError, match=cause):
        split_tasks(DATA, None, shots=2, seed=0, **options)


def test_the_papers_tasks_have_the_published_values():
    ade = [
        55,
        79,
        80,
        89,
        92,
        97,
        102,
        104,
        105,
        106,
        107,
        108,
        110,
        112,
        114,
        115,
        118,
        123,
        129,
        141,
    ]
    coco = [
        13,
        22,
        59,
        79,
        57,
        86,
        88,
        107,
        115,
        133,
        113,
        102,
        130,
        89,
        135,
        152,
        159,
        137,
        178,
        162,
    ]
    assert tuple(standard_legend("ade20k").values[value] for value in ade) == ADE20K_TASKS
    assert tuple(standard_legend("coco_stuff").values[value] for value in coco) == COCO_STUFF_TASKS


def test_ade20k_leaves_131_rows_for_the_base(tmp_path):
    write_ade20k(tmp_path, ADE20K_TASKS, per_task=3, base=4)
    train, test = read_dataset(tmp_path), read_dataset(tmp_path, part="test")
    split = split_tasks(train, test, classes=ADE20K_TASKS, shots=2, seed=0)
    assert (len(split.base_train.classes), len(split.base_train), len(split.base_test)) == (
        131,
        4,
        2,
    )
    assert [(len(task.shots), len(task.test)) for task in split.tasks] == [(2, 1)] * 20


def test_the_fashion_protocol(real_data):
    classes = ["leggings", "shorts", "boots", "suit", "jeans"]
    data = read_dataset(real_data / "fashion")
    split = split_tasks(data, None, classes=classes, shots=20, base_test=100, seed=0)
    assert (len(split.base_train), len(split.base_test)) == (477, 100)
    assert [len(task.shots) for task in split.tasks] == [20] * 5
    assert [20 + len(task.test) for task in split.tasks] == [36, 40, 46, 67, 138]
