"""The method and the schedule that a config gives each system of an experiment."""

import dataclasses

from ml_collections import ConfigDict

from filit_jax.api import settings
from filit_jax.errors import FilitError
from filit_jax.methods.baselines import bicycle, cc_fpse, clade, oasis, piggyback, spade
from filit_jax.methods.baselines.lifelong import Lifelong
from filit_jax.model.model import Model
from filit_jax.training.method import Method
from filit_jax.training.trainer import Plan
from filit_jax.weights.perceptual import load_perceptual

FILIT = "filit"
FINE_TUNED = "sft"


def baseline_of(name: str, config: ConfigDict) -> Method:
    """Returns the baseline of a section of `baselines`. By default its sizes follow FILIT's."""
    section = config.baselines
    size = config.scale.size
    strides = config.generator.strides
    width = width_of(name, config)
    hidden = section.hidden or 2 * width
    twos = (size & -size).bit_length() - 1  # How many times the size can be halved.
    if twos < 4:
        raise FilitError("The baselines need a scale.size that is a multiple of 16.")
    halvings = min(3, twos - 3)
    perceptual = settings.perceptual_of(config)
    match name:
        case "spade":
            return spade.Spade(
                spade.SpadeGenerator(width, strides, hidden),
                spade.MultiScalePatchGAN(width, halvings),
                perceptual,
            )
        case "clade":
            return clade.Clade(
                clade.CladeGenerator(width, strides, hidden, positions=section.positions),
                spade.MultiScalePatchGAN(width, halvings),
                perceptual,
            )
        case "cc_fpse":
            return spade.Spade(
                cc_fpse.ConditionalGenerator(width, strides, hidden),
                cc_fpse.PyramidDiscriminator(width, halvings, section.sees_contrast),
                perceptual,
            )
        case "oasis":
            each_once = tuple(dict.fromkeys(strides))
            noise_size = config.generator.noise_size
            return oasis.Oasis(
                oasis.OasisGenerator(width, each_once, hidden, noise_size=noise_size),
                oasis.OasisDiscriminator(**config.discriminator),
                perceptual,
            )
        case "lifelong":
            # Down to one pixel, or to two where the longer side comes in half sizes.
            depth = min(8, twos - 1 if config.scale.rule == "shorter" else twos)
            return Lifelong(
                bicycle.BicycleGenerator(width, depth),
                bicycle.BicycleDiscriminators(width, halvings),
                perceptual,
                distillation=section.distillation,
            )
        case _:
            return piggyback.Piggyback(
                piggyback.ResNetGenerator(width, section.blocks),
                piggyback.PairDiscriminator(width, halvings),
                perceptual,
                free_share=section.free_share,
            )


def width_of(system: str, config: ConfigDict) -> int:
    """Returns the channels of the generator's narrowest layer."""
    own = config.baselines[system].width if system in config.baselines else 0
    return own or config.generator.widths[-1]


def method_of(system: str, config: ConfigDict, previous: Model | None = None) -> Method:
    """Returns the method for pre-training or, given the `previous` model, for a task."""
    if system not in (FILIT, FINE_TUNED):
        return baseline_of(system, config)
    if previous is None:
        return settings.pretraining_of(settings.networks_of(config), config.train)
    if system == FILIT:
        return settings.task_of(previous, config.learn)
    networks = previous.generator, previous.discriminator, previous.perceptual
    # Fine-tuning has the losses of `train`, which suit the shared weights.
    losses = ConfigDict(config.train.to_dict() | {"lighting": False})
    return settings.filit_of(networks, losses, transfer=config.learn.transfer, fine_tune=True)


def plan_of(system: str, config: ConfigDict, previous: Model | None = None) -> Plan:
    """Returns the method of `method_of` with its schedule, and any perceptual weights loaded."""
    method = method_of(system, config, previous)
    weights: dict = {}
    if system in (FILIT, FINE_TUNED) or isinstance(method, spade.Spade):
        perceptual, weights = load_perceptual(method.perceptual, config.perceptual.weights)
        method = dataclasses.replace(method, perceptual=perceptual)

    schedule = settings.schedule_of(config, "learn" if previous else "train")
    if system != FILIT:
        rates = config.train if system == FINE_TUNED else config.baselines[system]
        # fCLADE trains rows alone, and does so at the rate that FILIT does.
        g_rate = schedule.g_rate if previous and system == "clade" else rates.g_rate
        schedule = dataclasses.replace(schedule, g_rate=g_rate, d_rate=rates.d_rate)
    if system == "oasis" and not schedule.ema_decay:
        schedule = dataclasses.replace(schedule, ema_decay=oasis.EMA_DECAY)
    return Plan(method, schedule, settings.runtime_of(config), weights)
