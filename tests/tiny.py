"""The smallest model and data that still train, and ways to run the commands."""

import contextlib
import io
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
import safetensors.numpy

from filit_jax import cli
from filit_jax.config import override, preset
from filit_jax.data.dataset import Dataset
from filit_jax.nets.perceptual import VGG_DEPTHS, VGG_WIDTHS
from filit_jax.sheets import save_png
from filit_jax.weights.inception import kernel_shapes

ROOT = Path(__file__).parent.parent
SETTINGS = (
    "generator.kind=filit",
    "scale.size=16",
    "generator.widths=(8,4)",
    "generator.strides=(2,1)",
    "generator.noise_size=4",
    "discriminator.widths=(4,8)",
    "discriminator.final_width=4",
    "perceptual.network=pyramid",
    "perceptual.level_weights=(0.5,0.5)",
    "train.batch_size=2",
    "train.statistics_batches=2",
    "train.preview_every=0",
    "learn.batch_size=2",
    "learn.steps=6",
    "train.critic_weight=0",
    "learn.critic_weight=0",
    "evaluation.enabled=false",
)
# The feature discriminator is larger than all the rest, so only tests that ask for it compile it.
CRITIC = ("train.critic_weight=1", "learn.critic_weight=2")
SCORES = (
    "evaluation.enabled=true",
    "evaluation.size=75",
    "evaluation.crops=1",
    "evaluation.segmenter.steps=80",
    "evaluation.segmenter.width=32",
)
SET = [word for setting in SETTINGS for word in ("--set", setting)]
COLOURS = {
    "unlabelled": (0, 0, 0),
    "sky": (90, 150, 240),
    "grass": (40, 160, 50),
    "brick": (190, 60, 40),
    "moss": (50, 150, 60),
    "rust": (180, 70, 30),
    "sea": (70, 130, 220),
    "snow": (250, 250, 250),
}


def config(*settings):
    return override(preset("small"), [*SETTINGS, *settings])


def styled_config(*settings):
    sizes = (
        *("generator.kind=styled", "generator.widths=(8,8,8)", "generator.strides=(4,2,1)"),
        *("generator.depths=(1,0,0)", "train.ema_decay=0.9", "learn.ema_decay=0.9"),
        "learn.added_steps=0",
    )
    return override(preset("cpu"), [*SETTINGS, *sizes, *settings])


def blocks(
    thing="brick", count=6, shape=(16, 24), seed=0, names=("unlabelled", "sky", "grass"), tint=0
):
    """Sky over grass, with a block of `thing` and an unlabelled corner.

    In each photo, each class's colour is off by about `tint`.
    """
    random, classes = np.random.default_rng(seed), (*names, thing)
    photos, maps = [], []
    for _ in range(count):
        labels = np.full(shape, 2, np.uint8)
        labels[: random.integers(4, 9)] = 1
        top, left = random.integers(0, 7), random.integers(0, shape[1] - 8)
        labels[top : top + 8, left : left + 8] = len(names)
        labels[-2:, :3] = 0
        colours = np.array([COLOURS.get(name, (128, 128, 128)) for name in classes])
        if tint:
            colours = np.clip(colours + random.normal(0, tint, colours.shape), 0, 250)
        photos.append((colours[labels] + random.integers(0, 5, (*shape, 3))).astype(np.uint8))
        maps.append(labels)
    return Dataset.from_arrays(classes, photos, maps)


def write(dataset, folder):
    for pair in dataset.pairs:
        save_png(folder / "images" / f"{pair.name}.png", pair.photo())
        save_png(folder / "labels" / f"{pair.name}.png", pair.labels().astype(np.uint8))
    (folder / "classes.txt").write_text(
        "".join(f"{v} {n}\n" for v, n in enumerate(dataset.classes))
    )
    return folder


def write_vgg(path, network, stages=5, seed=0):
    """Random weights under torchvision's names."""
    random, tensors, index, before = np.random.default_rng(seed), {}, 0, 3
    for depth, width in list(zip(VGG_DEPTHS[network], VGG_WIDTHS, strict=True))[:stages]:
        for _ in range(depth):
            kernel = random.standard_normal((width, before, 3, 3), np.float32)
            tensors[f"features.{index}.weight"] = kernel * (2 / (9 * before)) ** 0.5
            tensors[f"features.{index}.bias"] = 0.1 * random.standard_normal(width, np.float32)
            index, before = index + 2, width
        index += 1
    safetensors.numpy.save_file(tensors, path)
    return path


def write_inception(path, logits=1000):
    """Random weights under torchvision's names, with batch norms that do something."""
    random = np.random.default_rng(0)
    tensors = {
        "fc.weight": np.zeros((logits, 2048), np.float32),
        "fc.bias": np.zeros(logits, np.float32),
    }
    for name, (height, width, before, after) in kernel_shapes().items():
        kernel = random.random((after, before, height, width), np.float32) - 0.5
        tensors[f"{name}.conv.weight"] = kernel * (24 / kernel[0].size) ** 0.5
        for part, middle in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"{name}.bn.{part}"] = middle + 0.2 * (random.random(after, np.float32) - 0.5)
    safetensors.numpy.save_file(tensors, path)
    return path


def command(*arguments):
    return [sys.executable, "-m", "filit_jax.cli", *map(str, arguments)]


def filit(*arguments, status=0, cwd="."):
    """Runs the command in this process, which has already imported and traced most of it."""
    output, errors = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
        mock.patch("sys.argv", ["filit", *map(str, arguments)]),
        mock.patch("filit_jax.runtime.tune_process"),
        pytest.raises(SystemExit) as stop,
    ):
        cli.main()
    assert stop.value.code == status, errors.getvalue()
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())


def spawn(*arguments, status=0, launcher=(), **options):
    """Runs the command in a process of its own."""
    done = subprocess.run(
        [*launcher, *command(*arguments)], capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def assert_same_bits(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        assert np.asarray(x).tobytes() == np.asarray(y).tobytes(), path


def assert_close(a, b, tolerance=1e-4, zero=0.0):
    """Elementwise, and each leaf against its own largest value.

    A gradient that is exactly zero, such as that of a bias before a batch norm, comes out as
    rounding. A leaf is taken for one if it is below `zero` times the largest leaf in both trees.
    """
    largest = max(np.abs(leaf).max() for leaf in jax.tree.leaves(b))
    assert largest > 0
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        scale = np.abs(y).max()
        if not np.maximum(scale, np.abs(x).max()) < zero * largest:
            np.testing.assert_allclose(
                x, y, rtol=tolerance, atol=tolerance * scale, err_msg=str(path)
            )


def contents(folder):
    """Every file's bytes under `folder`, by relative path."""
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
