"""Running the checks and reporting on them. It never starts JAX: a TPU takes one process."""

import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filit_jax

PASSED = "ok"
FAILED = "FAILED"
SKIPPED = "skipped"
INFORMATION = ""

_PACKAGES = re.compile(
    r"jax(lib|.cuda.*|.rocm.*)?|libtpu|flax|optax|orbax.checkpoint|grain|numpy|pillow"
)
_VARIABLES = (
    "XLA_FLAGS",
    "JAX_PLATFORMS",
    "CUDA_VISIBLE_DEVICES",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
)


class Finding(NamedTuple):
    """What one check found."""

    name: str
    status: str
    detail: str

    def __str__(self) -> str:
        return f"{self.status:<8}{self.name}: {self.detail}"


def _software() -> Iterator[Finding]:
    system = f"Python {platform.python_version()} on {platform.platform()}"
    yield Finding("filit_jax", INFORMATION, f"{filit_jax.__version__}, {system}")
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    names = sorted(name for name in installed if _PACKAGES.fullmatch(str(name).lower()))
    yield Finding("Packages", INFORMATION, ", ".join(f"{n} {installed[n]}" for n in names))
    for name in _VARIABLES:
        if name in os.environ:
            yield Finding(name, INFORMATION, os.environ[name])


def _visit(visit: str, folder: str) -> Iterator[Finding]:
    """Yields the findings of one process. If a driver crashes it, that is a finding too."""
    command = [sys.executable, "-m", "filit_jax.doctor.checks", visit, folder]
    environment = os.environ | {"FILIT_CACHE": folder}
    log = Path(folder, f"{visit}.log")
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment
        ) as process,
    ):
        for line in process.stdout or ():
            if line.startswith('["'):  # Libraries print there too.
                yield Finding(*json.loads(line))
    lines = log.read_text(errors="replace").splitlines()
    # JAX only warns of this, and then runs everything on the CPU.
    for line in lines:
        if visit == "first" and "Falling back to cpu" in line:
            yield Finding(
                "The accelerator", FAILED, "JAX cannot use it. Install the extra cuda or tpu."
            )
    if process.returncode:
        last = " ".join(lines[-3:])[-400:]
        yield Finding(f"The {visit} process", FAILED, f"ended with {process.returncode}: {last}")


def examine() -> Iterator[Finding]:
    """Yields the findings as they come. They hold no path under the user's home folder."""
    with tempfile.TemporaryDirectory(prefix="filit-doctor-") as folder:
        for findings in (_software(), _visit("first", folder), _visit("second", folder)):
            for finding in findings:
                detail = finding.detail.replace(f"{Path.home()}{os.sep}", f"~{os.sep}")
                yield finding._replace(detail=detail)


def verdict(findings: Sequence[Finding]) -> str:
    """Returns one sentence."""
    statuses = [finding.status for finding in findings]
    if FAILED in statuses:
        return f"Do not trust results from this machine: {statuses.count(FAILED)} failed."
    return f"All is well: {statuses.count(PASSED)} passed, {statuses.count(SKIPPED)} skipped."


def bug_report(findings: Sequence[Finding]) -> str:
    """Returns a Markdown block."""
    return "\n".join(["```text", *map(str, findings), verdict(findings), "```"])
