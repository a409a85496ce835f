"""Mistakes in calls of the Python API."""

from pathlib import Path

import numpy as np
import pytest

import filit_jax
from filit_jax.errors import FilitError
from tests import tiny

DATA = tiny.blocks("snow", 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: filit_jax.learn("starter", DATA), r"not 'starter'\. filit_jax\.load\(\)"),
        (lambda m: filit_jax.learn(m, Path("photos")), r"not 'photos'\. filit_jax\.read_dataset"),
        (lambda m: filit_jax.learn(m, DATA, "paper"), r"filit_jax\.preset"),
        (lambda m: filit_jax.train("photos"), "A Dataset is needed"),
        (lambda m: filit_jax.evaluate("starter", DATA), "A Model is needed"),
        (lambda m: filit_jax.evaluate(m, "photos"), "A Dataset is needed"),
        (lambda m: filit_jax.evaluate(m, DATA, "photos"), "A Dataset is needed"),
        (lambda m: filit_jax.evaluate(m, DATA, before="starter"), "A Model is needed"),
        (lambda m: filit_jax.save("file", m), "A Model is needed"),
        (lambda m: filit_jax.load(m), "A path is needed, not a Model"),
        (lambda m: filit_jax.pack("starter", ["a"]), "A Model is needed"),
        (lambda m: filit_jax.save_pack(m, "file"), "A Pack is needed"),
        (lambda m: filit_jax.add(m, "file"), r"filit_jax\.load_pack"),
        (lambda m: filit_jax.forget("starter", ["a"]), "A Model is needed"),
        (lambda m: filit_jax.blend("starter", "a", "b", "c"), "A Model is needed"),
        (lambda m: filit_jax.compare(m, "starter"), "A Model is needed"),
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
