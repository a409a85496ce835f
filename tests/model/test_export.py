import subprocess
import sys

import jax
import numpy as np
import pytest

import filit_jax
from filit_jax.data.positions import positional_map
from filit_jax.model.export import traced_positions
from tests import tiny

# As docs/commands.md gives it.
PROGRAM = """
import hashlib, sys
import jax, numpy as np

generator = jax.export.deserialize(bytearray(open("generator.jax", "rb").read()))
key = np.frombuffer(hashlib.sha256(b"7:").digest()[:8], "<u4")
np.save("picture.npy", generator.call(np.load("labels.npy"), key))
assert not any(name.startswith(("filit_jax", "flax")) for name in sys.modules)
"""


def test_another_process_draws_the_same_picture_without_the_package(base, tmp_path):
    grown = filit_jax.learn(base, tiny.blocks("snow"), tiny.config())
    filit_jax.save(grown, tmp_path / "model")
    tiny.filit("export", "model", "--out", "generator.jax", "--size", "21x16", cwd=tmp_path)
    labels = tiny.blocks().pairs[0].labels()[:, :21].astype(np.int32)
    labels[9:, 12:] = 4
    np.save(tmp_path / "labels.npy", np.where(labels == 0, 99, labels))
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True)
    assert (
        np.abs(np.load(tmp_path / "picture.npy") - grown.generate(labels, 7).astype(int)).max() <= 1
    )
    assert (tmp_path / "generator.jax.classes.txt").read_text().endswith("3 brick\n4 snow\n")
    assert str(tiny.ROOT).encode() not in (tmp_path / "generator.jax").read_bytes()


@pytest.mark.parametrize("classes", [2, 5, "a snake"])
def test_traced_positions_equal_the_hosts(classes):
    if classes == "a snake":
        labels = np.ones((29, 150), np.int32)
        labels[1::4, :-1] = labels[3::4, 1:] = 2
    else:
        labels = np.random.default_rng(classes).integers(0, classes, (29, 150), np.int32)
    np.testing.assert_allclose(jax.jit(traced_positions)(labels), positional_map(labels), atol=1e-5)
