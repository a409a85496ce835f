"""Each baseline at the size that the settings ask for."""

from ml_collections import ConfigDict

from filit_jax.baselines.cc_fpse import CcFpse
from filit_jax.baselines.clade import Clade
from filit_jax.baselines.lifelong import Lifelong
from filit_jax.baselines.oasis import Oasis
from filit_jax.baselines.piggyback import Piggyback
from filit_jax.baselines.spade import Spade
from filit_jax.baselines.system import System
from filit_jax.errors import FilitError
from filit_jax.nets.discriminator import DiscriminatorLayout


def make_system(name: str, config: ConfigDict) -> System:
    """Returns the system of a section of `baselines`. Its sizes follow FILIT's, unless set."""
    section, size, strides = config.baselines, config.scale.size, config.generator.strides
    width = section[name].width or config.generator.widths[-1]
    twos = (size & -size).bit_length() - 1
    if twos < 4:
        raise FilitError("The baselines need a scale.size that is a multiple of 16.")
    shape, hidden = (width, min(3, twos - 3)), section.hidden or 2 * width
    match name:
        case "spade":
            return Spade(*shape, strides, hidden)
        case "clade":
            return Clade(*shape, strides, hidden, section.positions)
        case "cc_fpse":
            return CcFpse(*shape, strides, hidden, section.sees_contrast)
        case "oasis":
            layout, once = (
                DiscriminatorLayout(**config.discriminator),
                tuple(dict.fromkeys(strides)),
            )
            return Oasis(*shape, once, hidden, config.generator.noise_size, layout)
        case "lifelong":
            # Down to one pixel, or to two where the longer side comes in half sizes.
            depth = min(8, twos - (config.scale.rule == "shorter"))
            return Lifelong(*shape, depth, section.distillation)
        case _:
            return Piggyback(*shape, section.blocks, section.free_share)
