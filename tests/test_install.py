"""The package as a user gets it: installed away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from tests import tiny


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_short_demo(source, tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(
        tiny.ROOT / "filit_jax", copy / "filit_jax", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "requirements.txt", "README.md", ".gitignore"):
        shutil.copy(tiny.ROOT / name, copy)
    pip = (sys.executable, "-m", "pip")
    quick = ("--no-deps", "--no-build-isolation", "--no-index")
    if source == "wheel":
        run(*pip, "wheel", *quick, "--wheel-dir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for step in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Test")):
            run("git", *identity, *step, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(*pip, "install", *quick, "--target", site, package)
    shutil.rmtree(copy)

    options = {
        "cwd": tmp_path,
        "env": os.environ
        | {"PYTHONPATH": f"{site}{os.pathsep}{os.environ['PYTHONPATH']}", "HF_HUB_OFFLINE": "1"},
    }
    assert str(site) in run(
        sys.executable, "-c", "import filit_jax; print(filit_jax.__file__)", **options
    )
    assert (site / "filit_jax/readers/standard/ade20k.txt").exists()
    output = run(
        site / "bin/filit", "generate", "starter", "street-layouts", "--out", "o", **options
    )
    assert "4 read, 4 written, 0 failed" in output
    short = ("--set", "train.steps=3", "--set", "data.scenes=4")
    output = run(site / "bin/filit", "demo", *tiny.SET, *short, **options)
    assert "0 of 4 earlier pictures changed; older weights are identical" in output
    assert Image.open(tmp_path / "demo/sheet.png").width > 1000
