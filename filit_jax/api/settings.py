"""Turning the sections of a config into methods, schedules and work directories."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from filit_jax.config import flatten, override
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.methods.filit.extras.method import FilitPlus
from filit_jax.methods.filit.method import Filit
from filit_jax.methods.styled.method import StyledPretraining
from filit_jax.methods.styled.task import StyledTask
from filit_jax.migration import FORMAT_1_VALUES, as_begun
from filit_jax.model.model import Model
from filit_jax.nets import Discriminator, Generator, Perceptual
from filit_jax.nets.network import LabelToImage, Network
from filit_jax.nets.projected_discriminator import ProjectedDiscriminator
from filit_jax.nets.styled_generator import StyledGenerator
from filit_jax.outputs import Outputs
from filit_jax.tensors import digest
from filit_jax.training import devices
from filit_jax.training.method import Method
from filit_jax.training.options import Runtime, Schedule, Workdir
from filit_jax.training.workdir import FINGERPRINT, checkpoint_settings, fingerprint
from filit_jax.weights.perceptual import with_source

Networks = tuple[LabelToImage, Network, Perceptual]
_RECORDED = ("edition", "seed", "scale", "generator", "discriminator", "perceptual", "train")
# These change a run's length or what it writes, and not its state after a given step.
_FREE = ("steps", "epochs", "_every", "statistics_batches", "perceptual.weights")
_ADDITIONS = ("critic_weight", "lighting", "labelled_only", "anchor_weight", "surround")
_STYLED = ("perceptual_weight", "texture_weight", "colour_weight")
_STYLED_TASK = ("adversarial_weight", "roughness_weight", "anchor_weight", "surround", "zoom")


def runtime_of(config: ConfigDict) -> Runtime:
    """Returns the section `runtime`."""
    return Runtime(**config.runtime)


def schedule_of(config: ConfigDict, section: str) -> Schedule:
    """Returns the schedule of the section "train" or "learn"."""
    own = config[section]
    names = ("steps", "epochs", "batch_size", "g_rate", "d_rate", "ema_decay", "flip")
    return Schedule(
        section,
        **{name: own[name] for name in names},
        added_steps=own.get("added_steps", 0),
        zoom=own.get("zoom", False),
        seed=config.seed,
        statistics_batches=config.train.statistics_batches,
    )


def perceptual_of(config: ConfigDict) -> Perceptual:
    """Returns the section `perceptual`, without loading any weights."""
    own = config.perceptual
    perceptual = Perceptual(own.network, tuple(map(float, own.level_weights)), own.halve)
    return with_source(perceptual, own.weights)


def networks_of(config: ConfigDict, generator: type[Generator] | None = None) -> Networks:
    """Returns the networks of `generator.kind`. A subclass may stand in for FILIT's `Generator`."""
    if config.generator.kind == "styled":
        if generator:
            raise FilitError(
                "A generator of your own needs generator.kind=filit: see preset small."
            )
        return _styled_networks(config)
    fields = {
        key: value for key, value in config.generator.items() if key not in ("kind", "depths")
    }
    kind = generator or Generator
    return kind(**fields), Discriminator(**config.discriminator), perceptual_of(config)


def _styled_networks(config: ConfigDict) -> Networks:
    own = config.generator
    depths = own.depths or tuple(min(2, stride // 2) for stride in own.strides)
    generator = StyledGenerator(own.widths, own.strides, depths, own.noise_size)

    perceptual = perceptual_of(config)
    shapes = perceptual.shapes(config.scale.size)
    widths = config.discriminator.widths
    discriminator = ProjectedDiscriminator(
        widths=tuple(widths[min(level, len(widths) - 1)] for level in range(len(shapes))),
        channels=tuple(shape[-1] for shape in shapes),
        first_stride=config.scale.size // shapes[0][1],
    )
    return generator, discriminator, perceptual


def pretraining_of(networks: Networks, section: ConfigDict) -> Method:
    """Returns the method that trains a base of these networks, given the section `train`."""
    if not isinstance(networks[0], StyledGenerator):
        return filit_of(networks, section)
    options = _some(section, (*_STYLED, "crop", "without_lines"))
    return StyledPretraining(*networks, (0.0, section.beta2), **options)


def task_of(model: Model, section: ConfigDict, donor: str | None = None) -> Method:
    """Returns the method that adds classes to `model`, given the section `learn`."""
    generator = model.generator
    others = model.discriminator, model.perceptual
    if not isinstance(generator, StyledGenerator):
        return filit_of((generator, *others), section, transfer=section.transfer, donor=donor)
    options = _some(section, _STYLED + _STYLED_TASK)
    return StyledTask(generator, *others, (0.0, section.beta2), **options, donor=donor)


def train_preset(start: Model | None) -> str:
    """Names the preset whose section `train` suits a base that starts from `start`, if any."""
    return "cpu" if start is None or isinstance(start.generator, StyledGenerator) else "small"


def learn_preset(model: Model) -> str:
    """Names the preset whose section `learn` suits a model."""
    return "cpu" if isinstance(model.generator, StyledGenerator) else "small"


def _some(section: ConfigDict, names: Sequence[str]) -> dict[str, Any]:
    return {name: section[name] for name in names}


def filit_of(networks: Networks, section: ConfigDict, **options: Any) -> Filit:
    """Returns FILIT with the losses of a `train` or `learn` section: the paper's, or with ours."""
    additions = {name: section[name] for name in _ADDITIONS if section.get(name)}
    generator, discriminator, perceptual = networks
    kind = FilitPlus if additions or perceptual.halve else Filit
    return kind(
        generator,
        discriminator,
        perceptual,
        betas=(0.0, section.beta2),
        lambda_vgg=section.perceptual_weight,
        lambda_con=section.labelmix_weight,
        **options,
        **additions,
    )


def with_architecture_of(model: Model, config: ConfigDict) -> ConfigDict:
    """Returns `config` with the settings that the model's file stores."""
    stored = {
        "generator": model.generator,
        "discriminator": model.discriminator,
        "scale": model.scale,
        "perceptual": model.perceptual,
    }
    assignments = [
        f"{section}.{key}={getattr(part, key)}"
        for section, part in stored.items()
        for key in config[section]
        if hasattr(part, key)
    ]
    kind = "styled" if isinstance(model.generator, StyledGenerator) else "filit"
    return override(config, [*assignments, f"generator.kind={kind}"])


def training_settings(dataset: Dataset, config: ConfigDict) -> dict[str, Any]:
    """Returns all that decides the state after a given step."""
    settings = {
        key: value
        for key, value in flatten(config).items()
        if key.startswith(_RECORDED) and not key.endswith(_FREE)
    }
    return settings | {FINGERPRINT: fingerprint(dataset)}


def workdir_of(
    folder: Path,
    dataset: Dataset,
    config: ConfigDict,
    facts: dict[str, Any],
    outputs: Outputs | None = None,
) -> Workdir:
    """Returns a pre-training run's work directory. `facts` are what else it must keep."""
    return Workdir(
        folder,
        training_settings(dataset, config) | facts,
        config.train.checkpoint_every,
        config.train.preview_every,
        config.to_json(indent=2),
        outputs,
    )


def as_begun_in(folder: Path, config: ConfigDict) -> ConfigDict:
    """Returns `config` as a run in `folder` must go on with it. Every process calls this."""
    stored = devices.json_from_writer(checkpoint_settings(folder) if devices.is_writer() else None)
    return as_begun(config, stored, folder)


def default_workdir(out: Path, dataset: Dataset, config: ConfigDict, start: str = "") -> Path:
    """Returns a folder beside `out` that the same job finds again, and that no other job would.

    `start` is the hash of the model that it starts from, if any.
    """
    runs = out.with_name(f"{out.stem}-runs")

    def named(config: ConfigDict) -> Path:
        settings = training_settings(dataset, config)
        if config.edition == 1:
            settings = {key: value for key, value in settings.items() if key not in FORMAT_1_VALUES}
        length = config.train.steps, config.train.epochs, config.perceptual.weights
        return runs / digest({}, [settings, length, start] if start else [settings, length])[:8]

    for folder in sorted(runs.glob("*")):
        if named(as_begun(config, checkpoint_settings(folder))) == folder:
            return folder
    return named(config)
