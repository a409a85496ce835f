"""Mistakes in calls of the Python API."""

from pathlib import Path

import jax
import numpy as np
import pytest

import filit_jax
from filit_jax.errors import FilitError
from tests import tiny

DATA = tiny.blocks("snow", 2)


class Other(filit_jax.nets.Generator):
    pass


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: filit_jax.learn(DATA, DATA), r"not a Dataset\. filit_jax\.load\(\)"),
        (lambda m: filit_jax.learn(m, [DATA]), r"not a list\. filit_jax\.read_dataset"),
        (lambda m: filit_jax.learn(m, Path("photos")), "photos"),
        (lambda m: filit_jax.learn(m, DATA, "paper"), r"filit_jax\.preset"),
        (lambda m: filit_jax.learn(m, DATA, donor="lava"), "has no class 'lava'"),
        (lambda m: filit_jax.train(m), "A Dataset is needed"),
        (lambda m: filit_jax.train(DATA, start=m, generator=Other), "start from has a Generator"),
        (lambda m: filit_jax.evaluate(DATA, DATA), "A Model is needed"),
        (lambda m: filit_jax.evaluate(m, DATA, m), "A Dataset is needed"),
        (lambda m: filit_jax.evaluate(m, DATA, before="absent"), "absent: there is no such model"),
        (lambda m: filit_jax.save("file", m), "file: there is no such model"),
        (lambda m: filit_jax.load(m), "A path is needed, not a Model"),
        (lambda m: filit_jax.save_pack(m, "file"), "A Pack is needed"),
        (lambda m: filit_jax.add(m, m), r"filit_jax\.load_pack"),
        (lambda m: jax.jit(m.generate)(np.ones((8, 8), int)), r"`model\.module\.apply`"),
        (lambda m: m.generate(np.ones((2, 8, 8), int), seed=[1, 2, 3]), "3 seeds for 2"),
        (lambda m: m.inputs(np.ones((8, 9), int), jax.random.key(0)), "multiples of 2"),
        (lambda m: m.inputs(np.full((8, 8), 4), jax.random.key(0)), "rows are 0 to 3"),
        (lambda m: filit_jax.learn(m, DATA, classes=[]), "list of classes is empty"),
        (lambda m: filit_jax.learn(m, DATA, classes={}), "list of classes is empty"),
        (lambda m: filit_jax.learn(m, DATA, classes={"snow": "a", "Snow": "b"}), "two names"),
        (lambda m: filit_jax.pack(m, []), "at least one class"),
        (lambda m: m.generate(np.ones((16, 24, 3), np.uint8)), "that of a picture"),
        (lambda m: m.generate(np.ones((16, 24, 4), np.uint8)), "that of a picture"),
        (lambda m: m.generate(np.ones((16, 24, 1), np.uint8)), "that of a picture"),
        (lambda m: m.generate([np.ones((8, 8), int), np.ones((8, 9), int)]), "one size"),
    ],
)
def test_a_mistake_is_explained(call, message, base):
    with pytest.raises(FilitError, match=message):
        call(base)


def test_a_name_that_no_file_can_hold_is_refused_before_training(base, monkeypatch):
    monkeypatch.delattr("filit_jax.training.loop.run")
    data = DATA.renamed([*DATA.classes[:-1], "wet  snow"])
    for call in (filit_jax.train, lambda *arguments: filit_jax.learn(base, *arguments)):
        with pytest.raises(FilitError, match='must be "wet snow"'):
            call(data, tiny.config())


def test_assert_close_sees_a_small_leaf_beside_a_large_one():
    with pytest.raises(AssertionError):
        tiny.assert_close([np.array(1e3), np.array(-1e-3)], [np.array(1e3), np.array(1e-3)])
