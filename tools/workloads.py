"""The jobs that the benchmark times, each built for us and for the PyTorch baseline."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

import filit_jax
from filit_jax.api import settings
from filit_jax.data.dataset import Dataset
from filit_jax.data.positions import positional_map
from filit_jax.data.scale import resize_labels, resize_photo
from filit_jax.data.scenes import landscape
from filit_jax.methods.filit import learning
from filit_jax.model.class_info import ClassInfo
from filit_jax.model.model import Model
from filit_jax.nets import initial
from filit_jax.nets.perceptual import VGG, VGG_DEPTHS, VGG_WIDTHS
from filit_jax.training import devices
from filit_jax.training.state import Constants, State
from filit_jax.training.step import StepConfig, parallel_step
from filit_jax.training.trainer import Plan, Trainer


def scene(size: int, classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A square photo and label map whose regions are spread over the rows, the last included."""
    photo, labels = landscape(np.random.default_rng(seed))
    rows = np.linspace(classes - 1, 1, 9).astype(np.int32)
    return resize_photo(photo, (size, size)), rows[resize_labels(labels, (size, size))]


def random_model(config: ConfigDict, classes: int) -> Model:
    """An untrained model with `classes` rows."""
    photo, labels = scene(8, classes)
    names = ["unlabelled", *(f"class {row}" for row in range(1, classes))]
    return filit_jax.train(Dataset.from_arrays(names, [photo], [labels]), config, steps=0)


def random_vgg(config: ConfigDict) -> dict:
    """Weights of the right shapes; speed does not depend on their values."""
    section = config.perceptual
    vgg = VGG(VGG_DEPTHS[section.network], len(section.level_weights))
    images = np.zeros((1, 16, 16, 3), np.float32)
    return initial.init_params(vgg, np.random.default_rng(0), images)


def make_batch(size: int, classes: int, count: int) -> dict[str, np.ndarray]:
    """A batch as the input pipeline gives it."""
    photos, labels = zip(*(scene(size, classes, seed) for seed in range(count)), strict=True)
    positions = [positional_map(each) for each in labels]
    return {
        "photos": np.stack(photos),
        "labels": np.stack(labels),
        "positions": np.stack(positions),
    }


def step_arguments(
    model: Model, config: ConfigDict, perceptual: dict, first_new: int = 0
) -> tuple[StepConfig, State, Constants]:
    """What the step takes to pre-train `model`, or to learn its classes from `first_new` on."""
    section = "learn" if first_new else "train"
    networks = model.generator, model.discriminator, model.perceptual
    method = settings.filit_of(networks, config[section])
    schedule = settings.schedule_of(config, section)
    trainer = Trainer(
        Plan(method, schedule, settings.runtime_of(config), perceptual), model, first_new
    )
    return trainer.config, trainer.initial_state(), trainer.constants


def starting_point(
    job: str, config: ConfigDict, classes: int
) -> tuple[StepConfig, State, Constants]:
    """The same with random weights, for "pretrain", or for "learn" of the last of `classes`."""
    if job == "pretrain":
        return step_arguments(random_model(config, classes), config, random_vgg(config))
    base = random_model(config, classes - 1)
    grown = learning.add_classes(base, [ClassInfo("new", added=True)], np.array([1]), seed=0)
    return step_arguments(grown, config, random_vgg(config), first_new=classes - 1)


def our_job(job: str, config: ConfigDict, classes: int, size: int, count: int) -> Callable[[], Any]:
    """Returns a function that does "generate", "pretrain" or "learn" once, and waits for it."""
    batch = make_batch(size, classes, count)
    if job == "generate":
        model = random_model(config, classes)
        precision = config.runtime.precision
        return lambda: model.generate(batch["labels"][0], native=True, precision=precision)
    step_config, *trees = starting_point(job, config, classes)
    state, constants = devices.replicate(trees)
    (placed,) = devices.prefetch([batch])

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(parallel_step(step_config)(state, constants, placed))

    return step


def torch_job(
    job: str, system: str, config: ConfigDict, classes: int, size: int, count: int
) -> Callable[[], Any]:
    """The same for PyTorch. `system` is "compiled", "eager", or "figure" for Fig. S3's form."""
    import torch

    from . import torch_baseline

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, batch = random_model(config, classes), make_batch(size, classes, count)
    form = "figure" if system == "figure" else "factored"
    trainer: Any = torch_baseline.Trainer(
        form, model, random_vgg(config), job != "pretrain", device
    )
    labels = torch.tensor(batch["labels"], device=device).long()
    real, positions = (
        torch.tensor(array, dtype=torch.float32, device=device).permute(0, 3, 1, 2)
        for array in (batch["photos"] / 127.5 - 1, batch["positions"])
    )
    if job == "generate":
        # Freezing folds and repacks the weights once, but only those that are parameters.
        trainer.g = jax.tree.map(lambda x: torch.nn.Parameter(x.detach(), False), trainer.g)
    if system == "compiled":
        options: dict[str, Any] = {"freezing": job == "generate"}
        for name in ("generate", "g_loss", "d_loss"):
            setattr(trainer, name, torch.compile(getattr(trainer, name), options=options))
    bfloat16 = config.runtime.precision == "bfloat16"

    def once() -> None:
        if job == "generate":
            with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                noise = torch_baseline.random_noise(trainer.layout, labels[:1])
                trainer.generate(labels[:1], positions[:1], noise).cpu()
        else:
            trainer.step(real, labels, positions, bfloat16)
        if device == "cuda":
            torch.cuda.synchronize()

    return once


def operations(config: ConfigDict, classes: int) -> dict[str, float]:
    """Counts each folded network's floating-point operations for one picture, forwards.

    Only convolutions count, as two operations for each product, and not Winograd's savings.
    """
    pixels, g, d = config.scale.size**2, config.generator, config.discriminator
    generator = 27 * g.widths[-1] * pixels
    for before, after, stride in zip((g.widths[0], *g.widths), g.widths, g.strides, strict=False):
        middle = min(before, after)
        generator += (
            (9 * (before + middle) + (before + after) * middle + before * after)
            * pixels
            / stride**2
        )

    encoder = decoder = 0.0
    for level, (before, after) in enumerate(itertools.pairwise((3, *d.widths))):
        shortcut = before * after / 4 * (before != after)
        encoder += (9 * before * after + 4 * after * after + shortcut) * pixels / 4**level
    outputs = (d.final_width, *d.widths[:-1])
    for level, after in enumerate(outputs):
        before = d.widths[level] * (2 if level < len(outputs) - 1 else 1)
        shortcut = before * after / 4 * (before != after)
        decoder += (4 * before * after + 9 * after * after + shortcut) * pixels / 4**level
    head = d.final_width * (classes + 1) * pixels

    vgg, before, levels = 0.0, 3, len(config.perceptual.level_weights)
    for level, after in enumerate(VGG_WIDTHS[:levels]):
        for _ in range(VGG_DEPTHS[config.perceptual.network][level] if level < levels - 1 else 1):
            vgg, before = vgg + 9 * before * after * pixels / 4**level, after
    products = {
        "generator": generator,
        "encoder": encoder,
        "decoder": decoder,
        "head": head,
        "vgg": vgg,
    }
    return {name: 2 * count for name, count in products.items()}


def floor_operations(job: str, config: ConfigDict, classes: int) -> float:
    """The operations that one picture of `job` needs. A gradient costs a forward pass."""
    n = operations(config, classes)
    if job == "generate":
        return n["generator"]
    # The discriminator runs forwards three times, and backwards four times to its input and three
    # times to its weights. VGG runs forwards twice and backwards once. Frozen weights cost less.
    total = 3 * n["generator"] + 10 * (n["encoder"] + n["decoder"] + n["head"]) + 3 * n["vgg"]
    return total if job == "pretrain" else total - n["generator"] - 3 * n["decoder"]
