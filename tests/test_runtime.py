"""What only an accelerator would show, with its answers made up."""

import os
import types

import jax
import pytest

from filit_jax import runtime
from filit_jax.nets import choose_ops


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [("7.5", "float32"), ("8.0", "bfloat16"), ("12.0", "bfloat16"), ("gfx90a", "bfloat16")],
)
def test_auto_is_bfloat16_only_on_cards_that_have_it(capability, dtype, monkeypatch):
    card = types.SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert choose_ops(train=True, platform="gpu").dtype == dtype
    assert choose_ops("bfloat16", train=True, platform="gpu").dtype == "bfloat16"


@pytest.mark.parametrize(
    ("reserve", "before", "added"),
    [
        (False, {}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
        (False, {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, {}),
        (True, {}, {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.9"}),
        (True, {"XLA_CLIENT_MEM_FRACTION": "0.5"}, {}),
    ],
)
def test_only_long_training_reserves_the_card(reserve, before, added, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", dict(before))
        runtime._share_gpu(reserve)
        assert os.environ == before | added


@pytest.mark.parametrize(
    ("backend", "changes"), [("gpu", [("jax_compilation_cache_dir", None)]), ("tpu", [])]
)
def test_a_cluster_of_gpus_does_without_our_compilation_cache(backend, changes, monkeypatch):
    made = []
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(jax.config, "update", lambda *change: made.append(change))
    runtime._avoid_one_sided_cache()
    assert made == changes
