"""Flax modules in their plain form. Nothing here loads data or weights, or sees a config."""

from filit_jax.nets.discriminator import Discriminator
from filit_jax.nets.generator import BasicBlock, Generator, Noise
from filit_jax.nets.layers import class_table
from filit_jax.nets.network import Mode
from filit_jax.nets.ops import Ops
from filit_jax.nets.perceptual import VGG, Perceptual
from filit_jax.nets.platforms import choose_ops
from filit_jax.nets.projected_discriminator import ProjectedDiscriminator
from filit_jax.nets.resnet import ResNet18
from filit_jax.nets.spectral_norm import normalise_spectrally
from filit_jax.nets.styled_generator import StyledGenerator

__all__ = [
    "VGG",
    "BasicBlock",
    "Discriminator",
    "Generator",
    "Mode",
    "Noise",
    "Ops",
    "Perceptual",
    "ProjectedDiscriminator",
    "ResNet18",
    "StyledGenerator",
    "choose_ops",
    "class_table",
    "normalise_spectrally",
]
