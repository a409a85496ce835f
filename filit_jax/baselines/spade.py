"""SPADE (Park et al., 2019), whose generator's frame and losses its successors share."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.baselines.layers import SPECTRAL, Mode
from filit_jax.baselines.patchgan import PatchGAN, Verdict, at_two_scales, hinge, l1
from filit_jax.baselines.system import System, Terms, Turn
from filit_jax.nets.convolution import Conv, leaky_relu
from filit_jax.nets.resampling import upsample

_VGG_WEIGHT = 10
# For each feature map. SPADE's 10 over two scales and CC-FPSE's 20 over four levels both give it.
_MATCHING_WEIGHT = 5


class Condition(NamedTuple):
    """What a block is told, at its own size: rows, positions, and channels to convolve."""

    labels: jax.Array
    positions: jax.Array
    planes: jax.Array


class Predictor(nn.Module):
    """Two 3x3 convolutions from a condition's planes to `features` values for each pixel."""

    features: int
    hidden: int
    mode: Mode

    @nn.compact
    def __call__(self, planes: jax.Array) -> jax.Array:
        hidden = nn.relu(Conv(self.hidden, 3, self.mode.compute, name="hidden")(planes))
        return Conv(self.features, 3, self.mode.compute, name="out")(hidden)


class SpadeBlock(nn.Module):
    """A residual block of 3x3 convolutions, each after a modulated batch norm."""

    features: int
    system: Any
    mode: Mode

    def modulate(self, name: str, x: jax.Array, condition: Condition) -> jax.Array:
        """Scales and shifts normalised features."""
        predictor = Predictor(2 * x.shape[-1], self.system.hidden, self.mode, name=name)
        scale, shift = jnp.split(predictor(condition.planes), 2, -1)
        return x * (1 + scale) + shift

    def shortcut(self, x: jax.Array, normalised: jax.Array, condition: Condition) -> jax.Array:
        """The identity, or a modulated 1x1 where the width changes."""
        if x.shape[-1] == self.features:
            return x
        conv = Conv(self.features, 1, self.mode.compute, use_bias=False, name="shortcut" + SPECTRAL)
        return conv(self.modulate("shortcut_norm", normalised, condition))

    @nn.compact
    def __call__(self, x: jax.Array, condition: Condition) -> jax.Array:
        def half(name: str, h: jax.Array, features: int) -> jax.Array:
            h = leaky_relu(self.modulate(f"{name}_norm", h, condition))
            return Conv(features, 3, self.mode.compute, name=name + SPECTRAL)(h)

        normalised = self.mode.batch_norm("first_statistics")(x)
        h = half("first", normalised, min(x.shape[-1], self.features))
        h = half("second", self.mode.batch_norm("second_statistics")(h), self.features)
        return h + self.shortcut(x, normalised, condition)


class SpadeGenerator(nn.Module):
    """A convolution of the smallest label map, a block for each stride, and a 3x3 to RGB."""

    system: Any
    mode: Mode

    def planes(self, one_hot: dict[int, jax.Array], keys: jax.Array) -> dict[int, jax.Array]:
        """Returns each stride's planes, given its one-hot map."""
        return one_hot

    def start(self, condition: Condition, features: int) -> jax.Array:
        """Returns the first block's input."""
        return Conv(features, 3, self.mode.compute, name="stem")(condition.planes)

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, keys: jax.Array) -> jax.Array:
        strides = self.system.strides
        widths = [self.system.width * min(stride, 16) for stride in strides]
        planes = self.planes({s: self.mode.one_hot(labels[:, ::s, ::s]) for s in strides}, keys)
        given = [Condition(labels[:, ::s, ::s], positions[:, ::s, ::s], planes[s]) for s in strides]
        block = nn.remat(self.system.block) if self.mode.compute.remat else self.system.block
        x = self.start(given[0], widths[0])
        for index, (features, condition) in enumerate(zip(widths, given, strict=True)):
            x = upsample(x) if x.shape[1] < condition.labels.shape[1] else x
            x = block(features, self.system, self.mode, name=f"block{index}")(x, condition)
        x = Conv(3, 3, self.mode.compute, name="to_rgb")(leaky_relu(x))
        return jnp.tanh(x.astype(jnp.float32))


class MultiScalePatchGAN(nn.Module):
    """Two PatchGANs that see the picture beside its one-hot map."""

    system: System
    mode: Mode

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> Verdict:
        shape = self.system.width, self.system.halvings, True, self.mode.compute
        fine, coarse = (PatchGAN(*shape, name=name) for name in ("fine", "coarse"))
        return at_two_scales(fine, coarse, images, self.mode.one_hot(labels))


@dataclasses.dataclass(frozen=True)
class Spade(System):
    """Hinge, feature-matching and VGG losses.

    Attributes:
      strides: as in `GeneratorLayout`.
      hidden: the channels in the middle of each `Predictor`.
    """

    strides: tuple[int, ...]
    hidden: int

    settings = "spade"
    betas = (0.0, 0.9)
    uses_vgg = True
    block = SpadeBlock

    @property
    def multiple(self) -> int:
        return self.strides[0]

    def generator(self, mode: Mode) -> nn.Module:
        return SpadeGenerator(self, mode)

    def discriminator(self, mode: Mode) -> nn.Module:
        return MultiScalePatchGAN(self, mode)

    def g_terms(self, turn: Turn, g: dict, d: dict) -> tuple[Terms, Any, dict]:
        fake, statistics = turn.draw(g)
        on_fake, on_real = turn.judge(d, fake), turn.judge(d, turn.real)
        gaps = jax.tree.map(l1, on_fake.features, on_real.features)
        terms = {
            "g_adversarial": -jnp.stack([scores.mean() for scores in on_fake.scores]).mean(),
            "g_matching": _MATCHING_WEIGHT * jnp.stack(gaps).sum(),
            "g_perceptual": _VGG_WEIGHT * turn.perceptual_distance(fake),
        }
        return terms, fake, statistics

    def d_terms(self, turn: Turn, d: dict, fakes: Any) -> Terms:
        return {
            "d_real": hinge(turn.judge(d, turn.real).scores, True),
            "d_fake": hinge(turn.judge(d, fakes).scores, False),
        }
