import jax
import numpy as np
import pytest

from filit_jax.config import override, preset
from filit_jax.experiment.methods import baseline_of
from filit_jax.nets import initial


@pytest.fixture(autouse=True)
def only_shapes(monkeypatch):
    """Sampling a hundred million numbers takes longer than all else here."""

    def shapes(init, random):
        variables = initial.zeros(lambda: init(jax.random.key(0)))
        return jax.tree.map(np.asarray, initial.meta.unbox(dict(variables)))

    monkeypatch.setattr(initial, "init_variables", shapes)


@pytest.mark.parametrize(
    ("name", "generator", "discriminator"),
    [
        ("spade", 96_492_483, pytest.approx(5.84e6, abs=5e3)),
        ("oasis", 74_314_691, 22_258_904),
        ("cc_fpse", pytest.approx(125.3e6, abs=1e5), pytest.approx(5.19e6, abs=5e3)),
    ],
)
def test_full_sizes_are_the_published_ones(name, generator, discriminator):
    method = baseline_of(name, preset("paper"))
    d = method.discriminator.initial_variables(151, 64, np.random.default_rng(0))
    assert method.parameter_counts(64, [151]) == [generator]
    assert sum(leaf.size for leaf in jax.tree.leaves(d["params"])) == discriminator


def test_clade_has_its_published_size_and_grows_by_its_rows():
    before, after = baseline_of("clade", preset("paper")).parameter_counts(32, [150, 151])
    assert (after, after - before) == (71_427_267, 9 * 1024 + 2 * (9024 + 1920))


def test_piggyback_has_the_sizes_of_table_s6():
    config = override(preset("paper"), ["baselines.free_share=0.5"])
    base, first = baseline_of("piggyback", config).parameter_counts(32, [131, 132])
    assert (base, first - base) == (7_837_699, pytest.approx(4.38e6, abs=2e4))
