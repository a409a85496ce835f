"""The package as a user gets it: installed away from the checkout."""

import os
import shutil
import subprocess
import sys

from PIL import Image

from filit_jax.data.paper_tasks import ADE20K_TASKS
from tests import tiny
from tests.readers.made_up import write_ade20k


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, tmp_path):
    """Returns the folder that a "wheel" or a "git" repository was installed into."""
    copy, site = tmp_path / "copy", tmp_path / source
    for name in ("filit_jax", "configs", "tools"):
        shutil.copytree(tiny.ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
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
    run(*pip, "install", *quick, "--no-compile", "--target", site, package)
    shutil.rmtree(copy)
    return site


def test_a_wheel_and_git_install_the_same_files_which_run_a_short_demo(tmp_path):
    site = install("wheel", tmp_path)
    assert tiny.contents(site / "filit_jax") == tiny.contents(
        install("git", tmp_path) / "filit_jax"
    )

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
    assert output.index("shipped-model.png") < output.index("0 of 4")
    assert Image.open(tmp_path / "demo/shipped-model.png").width > 5 * 128

    assert {path.name for path in site.iterdir() if "-" not in path.name} == {"bin", "filit_jax"}
    assert (site / "filit_jax/tools/study.html").exists()
    assert "tally" in run(sys.executable, "-m", "filit_jax.tools.study", "--help", **options)
    write_ade20k(tmp_path / "data/ADEChallengeData2016", ADE20K_TASKS, per_task=21, base=4)
    settings = (*tiny.SETTINGS, "data.root=data", "data.tfds_dir=tfds", "experiment.variants=filit")
    flags = ["--config=ade20k", "--dry-run", *(f"--config.{setting}" for setting in settings)]
    output = run(sys.executable, "-m", "filit_jax.main", *flags, **options)
    assert output.startswith("21 models in runs/ade20k")
