import jax
import numpy as np
import pytest

from filit_jax.methods.baselines import training
from filit_jax.methods.baselines.systems import make_system
from filit_jax.config import override, preset
from filit_jax.nets import initial


@pytest.fixture(autouse=True)
def only_shapes(monkeypatch):
    """Drawing a hundred million numbers takes longer than all else here."""

    def shapes(init, random):
        variables = initial.zeros(lambda: init(jax.random.key(0)))
        return jax.tree.map(np.asarray, initial.meta.unbox(dict(variables)))

    monkeypatch.setattr(initial, "draw", shapes)


@pytest.mark.parametrize(
    ("name", "generator", "discriminator"),
    [
        ("spade", 96_492_483, pytest.approx(5.84e6, abs=5e3)),
        ("oasis", 74_314_691, 22_258_904),
        ("cc_fpse", pytest.approx(125.3e6, abs=1e5), pytest.approx(5.19e6, abs=5e3)),
    ],
)
def test_full_sizes_are_the_published_ones(name, generator, discriminator):
    system = make_system(name, preset("paper"))
    g, d = training.initial_weights(system, 151, 64, 0)
    assert (system.size(g["params"]), system.size(d)) == (generator, discriminator)


def test_clade_has_its_published_size_and_grows_by_its_rows():
    before, after = training.sizes(make_system("clade", preset("paper")), 32, [150, 151])
    assert (after, after - before) == (71_427_267, 9 * 1024 + 2 * (9024 + 1920))


def test_piggyback_has_the_sizes_of_table_s6():
    config = override(preset("paper"), ["baselines.free_share=0.5"])
    base, first = training.sizes(make_system("piggyback", config), 32, [131, 132])
    assert (base, first - base) == (7_837_699, pytest.approx(4.38e6, abs=2e4))
