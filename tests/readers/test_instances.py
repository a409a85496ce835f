import pickle

import numpy as np

from filit_jax.readers.reading import read_label_maps
from tests.readers.annotated import PHOTO, X, coco, labelme, outline, shape
from tests.readers.made_up import scene, write, write_folder


def strips(root):
    """Returns the instance at the middle of each strip of ten columns."""
    (found,) = pickle.loads(pickle.dumps(read_label_maps(root).maps))
    instances = found.instances()
    assert instances.dtype == np.int32
    np.testing.assert_array_equal(instances > 0, found.labels() > 0)
    return instances[30, 5::10].tolist()


def strip(name, place, **more):
    return shape(name, [(10 * place, 0), (10 * place + 9, 59)], **more)


def test_labelme_groups_are_instances_within_a_class(tmp_path):
    groups = [("cat", 0), ("cat", None), ("cat", 0), ("dog", 0), ("cat", None), ("__ignore__", 5)]
    labelme(tmp_path, "a", [strip(n, i, group_id=g) for i, (n, g) in enumerate(groups)])
    assert strips(tmp_path) == [1, 3, 1, 2, 4, 0, 0, 0]


def test_labelme_3_names_are_instances(tmp_path):
    names = ["cat-1", "cat-2", "cat-1", "cat", "cat"]
    labelme(tmp_path, "a", [strip(name, i) for i, name in enumerate(names)], version="3.16.2")
    assert strips(tmp_path) == [1, 2, 1, 3, 4, 0, 0, 0]


def test_the_polygons_of_a_coco_annotation_are_one_instance(tmp_path):
    two_parts = outline(0, 0, 10, 60) + outline(20, 0, 30, 60)
    write(tmp_path / "a.json", coco([(90, two_parts), (90, outline(10, 0, 20, 60))]))
    assert strips(tmp_path) == [1, 2, 1, 0, 0, 0, 0, 0]


def test_over_255_outlines_keep_their_own_ids(tmp_path):
    places = [(x, y) for y in range(0, 60, 3) for x in range(0, 80, 4)]
    labelme(tmp_path, "a", [shape("dot", [(x, y), (x + 3, y + 2)]) for x, y in places])
    instances = read_label_maps(tmp_path).maps[0].instances()
    np.testing.assert_array_equal(instances[::3, ::4].ravel(), np.arange(400) + 1)


def test_voc_and_cityscapes_keep_instances_in_a_second_image(tmp_path):
    objects = np.uint8([0, 1, 2, 1, 0, 0, 0, 0])[X // 10]
    write(tmp_path / "voc/JPEGImages/2007_000032.jpg", PHOTO)
    write(tmp_path / "voc/SegmentationClass/2007_000032.png", np.uint8(objects > 0) * 7)
    write(tmp_path / "voc/SegmentationObject/2007_000032.png", objects)
    write(tmp_path / "city/gtFine/a_gtFine_labelIds.png", np.uint8(objects > 0) * 26)
    write(tmp_path / "city/gtFine/a_gtFine_instanceIds.png", np.uint16([0, 26000, 26001])[objects])
    assert strips(tmp_path / "voc") == strips(tmp_path / "city") == [0, 1, 2, 1, 0, 0, 0, 0]


def test_plain_maps_have_no_instances(tmp_path):
    assert read_label_maps(write_folder(tmp_path, {"a.png": scene()})).maps[0].instances() is None
