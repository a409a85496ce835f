"""Converts the weights that define FID to safetensors, for the setting `evaluation.inception`.

    python -m filit_jax.tools.convert_inception pt_inception-2015-12-05-6726825d.pth fid.safetensors

The input is at https://github.com/mseitzer/pytorch-fid/releases/tag/fid_weights. It is a pickle,
so it is opened only if its hash is the published one, and then as tensors alone. This needs the
`torch` extra.
"""

import argparse
import hashlib
import io
from pathlib import Path

import safetensors.numpy
import torch

from filit_jax.cli.reporting import reported
from filit_jax.errors import FilitError
from filit_jax.files import local_path, write_atomically
from filit_jax.outputs import FileKind, Outputs
from filit_jax.tensors import named
from filit_jax.weights import inception


def _is_converted(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return inception.SOURCE_KEY in (file.metadata() or {})
    except safetensors.SafetensorError:
        return False


_CONVERTED = FileKind("a converted Inception", _is_converted)


def convert(source: Path, out: Path, force: bool = False) -> None:
    """Writes the tensors of `source` to `out`, with a note of the file that they came from."""
    out = Outputs(source, force=force).file(out, _CONVERTED)
    content = local_path(source).read_bytes()
    found = hashlib.sha256(content).hexdigest()
    if found != inception.CANONICAL_SHA256:
        raise FilitError(f"{source}: its SHA-256 is not that of the FID weights.")
    state = torch.load(io.BytesIO(content), "cpu", weights_only=True)
    tensors = named({name: tensor.numpy() for name, tensor in state.items()})
    write_atomically(out, safetensors.numpy.save(tensors, {inception.SOURCE_KEY: found}))


def main() -> None:
    """Converts the file that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--force", action="store_true", help="replace a file of another kind")
    options = parser.parse_args()
    with reported():
        convert(options.source, options.out, options.force)


if __name__ == "__main__":
    main()
