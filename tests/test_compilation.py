"""Compiled programs: how many stay loaded, their cache, and what they draw in real processes."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

from filit_jax import kept_memory
from filit_jax.compilation import MAX_PROGRAMS, REPEATABLE_ON_GPU, bounded_jit
from tests import tiny


def python(program, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(tiny.ROOT)} | variables
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    return done


def loaded_programs():
    import jax.extend

    return len(jax.extend.backend.get_backend().live_executables())


def test_only_the_programs_last_used_stay_loaded():
    traced = []

    def scaled(factor, x):
        traced.append(len(x))
        return factor * x

    function, before = bounded_jit(scaled, static=1), loaded_programs()
    for length in range(2, 3 * MAX_PROGRAMS):
        assert function(3, np.ones(length)).tolist() == [3] * length
        function(3, np.ones(1))
    assert loaded_programs() - before <= MAX_PROGRAMS
    assert traced.count(1) == 1


def test_drawing_many_sizes_releases_their_programs(base, monkeypatch):
    from filit_jax.model import sampler

    monkeypatch.setattr("filit_jax.compilation.MAX_PROGRAMS", 1)
    monkeypatch.setattr(sampler, "_compiled_render", bounded_jit(sampler.render, static=1))
    counts = []
    for width in (16, 24, 32):
        base.generate(np.ones((16, width), int), native=True)
        counts.append(loaded_programs())
    assert counts[2] <= counts[0]


def test_a_large_program_keeps_its_memory_and_draws_the_same(base, monkeypatch):
    from filit_jax.model import sampler

    labels = tiny.blocks().pairs[0].labels()
    expected = [base.generate(labels, seed) for seed in range(6)]
    monkeypatch.setattr(sampler, "_compiled_render", bounded_jit(sampler.render, static=1))
    monkeypatch.setattr(kept_memory, "KEPT_FOR", range(2**27))
    monkeypatch.setattr(kept_memory, "_kept", {})
    places = set()
    for seed in range(3):
        np.testing.assert_array_equal(base.generate(labels, seed), expected[seed])
        (blocks,) = kept_memory._kept.values()
        places.add(frozenset(block.unsafe_buffer_pointer() for block in blocks))
    assert len(places) == 1
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda seed: base.generate(labels, seed), range(6)))
    np.testing.assert_array_equal(together, expected)


CACHED = """
from filit_jax import runtime
runtime.tune_process()
import jax, numpy as np
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
for function in (jax.numpy.sin, jax.numpy.cos, jax.numpy.exp):
    function(np.ones(3))
print(sum(hits))
"""


def test_a_damaged_cache_is_rebuilt(tmp_path):
    assert python(CACHED, FILIT_CACHE=str(tmp_path)).stdout == "0\n"
    cut, timeless, removed = sorted(tmp_path.glob("compiled/*-cache"), key=os.path.getmtime)
    cut.write_bytes(cut.read_bytes()[:50])
    Path(str(timeless).removesuffix("cache") + "atime").unlink()
    removed.unlink()
    repaired = python(CACHED, FILIT_CACHE=str(tmp_path))
    assert (repaired.stdout, repaired.stderr) == ("1\n", "")
    assert python(CACHED, FILIT_CACHE=str(tmp_path)).stdout == "3\n"


DRAW = """
import hashlib, json, sys
import jax
import numpy as np
import filit_jax
from filit_jax.nets import Mode, choose_ops

def draw(model, labels):
    # As `generate` does, but without rounding to grey levels, which hides most differences.
    selection, rows = model.module.select(model.variables, labels)
    variables = model.module.selected_variables(model.variables, selection)
    module = model.module.in_mode(Mode(len(selection), choose_ops(train=False)))
    _, positions, noise = model.inputs(labels, jax.random.key(0))
    return np.asarray(jax.jit(module.apply)(variables, rows[None], positions, noise))

labels = np.random.default_rng(0).integers(0, 12, (8, 12)).repeat(16, 0).repeat(16, 1)
pictures = [draw(filit_jax.load(path), labels) for path in sys.argv[1:]]
assert all(picture.dtype == np.float32 for picture in pictures)
print(json.dumps([hashlib.sha256(picture.tobytes()).hexdigest() for picture in pictures]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="was measured only on Linux")
def test_recall_is_exact_when_fully_optimised_and_on_any_number_of_threads(tmp_path):
    """The other tests run XLA at optimisation level 0, which users never do."""
    import filit_jax

    starter = filit_jax.load("starter")
    for number in range(40):
        starter = filit_jax.blend(starter, "road", "tree", f"lawn {number}")
    filit_jax.save(starter, tmp_path / "grown")
    users = {"XLA_FLAGS": "", "JAX_NUM_CPU_DEVICES": "1", "JAX_DEFAULT_MATMUL_PRECISION": "default"}
    one = json.loads(python(DRAW, "starter", PJRT_NPROC="1", **users).stdout)
    three = json.loads(python(DRAW, tmp_path / "grown", "starter", PJRT_NPROC="3", **users).stdout)
    assert three == one * 2


def test_xla_knows_the_options_for_repeatable_drawing(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert bounded_jit(lambda x: 2 * x, static=0)(np.float32(3)) == 6
    monkeypatch.setitem(REPEATABLE_ON_GPU, "xla_gpu_misspelt", True)
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_gpu_misspelt"):
        bounded_jit(lambda x: 2 * x, static=0)(np.float32(3))
