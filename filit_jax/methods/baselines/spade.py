"""SPADE (Park et al., 2019), whose generator's frame and losses its successors share."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.methods.baselines.layers import one_hot
from filit_jax.methods.baselines.patchgan import PatchGAN, PatchOutput, at_two_scales, hinge, l1
from filit_jax.methods.filit import losses
from filit_jax.nets.layers import Conv, batch_norm, leaky_relu
from filit_jax.nets.network import SPECTRAL, LabelToImage, Mode, Network
from filit_jax.training.method import Fake, Loss, Method, StepInputs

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
        hidden = nn.relu(Conv(self.hidden, 3, self.mode.ops, name="hidden")(planes))
        return Conv(self.features, 3, self.mode.ops, name="out")(hidden)


class SpadeBlock(nn.Module):
    """A residual block of 3x3 convolutions, each after a modulated batch norm."""

    features: int
    hidden: int
    mode: Mode

    def modulate(self, name: str, x: jax.Array, condition: Condition) -> jax.Array:
        """Scales and shifts normalised features."""
        predictor = Predictor(2 * x.shape[-1], self.hidden, self.mode, name=name)
        scale, shift = jnp.split(predictor(condition.planes), 2, -1)
        return x * (1 + scale) + shift

    def shortcut(self, x: jax.Array, normalised: jax.Array, condition: Condition) -> jax.Array:
        """The identity, or a modulated 1x1 where the width changes."""
        if x.shape[-1] == self.features:
            return x
        conv = Conv(self.features, 1, self.mode.ops, use_bias=False, name="shortcut" + SPECTRAL)
        return conv(self.modulate("shortcut_norm", normalised, condition))

    @nn.compact
    def __call__(self, x: jax.Array, condition: Condition) -> jax.Array:
        def half(name: str, h: jax.Array, features: int) -> jax.Array:
            h = leaky_relu(self.modulate(f"{name}_norm", h, condition))
            return Conv(features, 3, self.mode.ops, name=name + SPECTRAL)(h)

        normalised = batch_norm(self.mode, "first_statistics")(x)
        h = half("first", normalised, min(x.shape[-1], self.features))
        h = half("second", batch_norm(self.mode, "second_statistics")(h), self.features)
        return h + self.shortcut(x, normalised, condition)


class SpadeGenerator(LabelToImage):
    """A convolution of the smallest label map, a block for each stride, and a 3x3 to RGB.

    Attributes:
      width: the last block's channels.
      strides: as in FILIT's `Generator`.
      hidden: the channels in the middle of each `Predictor`.
    """

    width: int
    strides: tuple[int, ...]
    hidden: int
    mode: Mode = Mode()

    @property
    def size_multiple(self) -> int:
        return self.strides[0]

    @nn.nowrap
    def block_class(self) -> type[SpadeBlock]:
        """Returns the kind of residual block."""
        return SpadeBlock

    def planes(self, one_hot: dict[int, jax.Array], noise: Any) -> dict[int, jax.Array]:
        """Returns each stride's planes, given its one-hot map."""
        return one_hot

    def start(self, condition: Condition, features: int) -> jax.Array:
        """Returns the first block's input."""
        return Conv(features, 3, self.mode.ops, name="stem")(condition.planes)

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, noise: Any) -> jax.Array:
        ops = self.mode.ops
        widths = [self.width * min(stride, 16) for stride in self.strides]
        maps = {s: one_hot(self.mode, labels[:, ::s, ::s]) for s in self.strides}
        planes = self.planes(maps, noise)
        conditions = [
            Condition(labels[:, ::s, ::s], positions[:, ::s, ::s], planes[s]) for s in self.strides
        ]
        block = nn.remat(self.block_class()) if ops.remat else self.block_class()
        x = self.start(conditions[0], widths[0])
        for index, (features, condition) in enumerate(zip(widths, conditions, strict=True)):
            if x.shape[1] < condition.labels.shape[1]:
                x = ops.upsample(x)
            x = block(features, self.hidden, self.mode, name=f"block{index}")(x, condition)
        x = Conv(3, 3, ops, name="to_rgb")(leaky_relu(x))
        return jnp.tanh(x.astype(jnp.float32))


class MultiScalePatchGAN(Network):
    """Two PatchGANs that see the image beside its one-hot map."""

    width: int
    halvings: int
    mode: Mode = Mode()

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> PatchOutput:
        fine = PatchGAN(self.width, self.halvings, True, self.mode.ops, name="fine")
        coarse = PatchGAN(self.width, self.halvings, True, self.mode.ops, name="coarse")
        return at_two_scales(fine, coarse, images, one_hot(self.mode, labels))


@dataclasses.dataclass(frozen=True)
class Spade(Method):
    """Hinge, feature-matching and VGG losses. CC-FPSE and CLADE have them too."""

    betas: tuple[float, float] = (0.0, 0.9)

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        on_real = self.discriminate(d, inputs.real, inputs)
        gaps = jax.tree.map(l1, on_fake.features, on_real.features)
        phi_real = self.perceive(inputs.real, inputs)
        phi_fake = self.perceive(fake.images, inputs)
        perceptual = losses.perceptual(phi_real, phi_fake, self.perceptual.level_weights)
        return Loss.sum_of(
            g_adversarial=-jnp.stack([scores.mean() for scores in on_fake.scores]).mean(),
            g_matching=_MATCHING_WEIGHT * jnp.stack(gaps).sum(),
            g_perceptual=_VGG_WEIGHT * perceptual,
        )

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        on_real = self.discriminate(d, inputs.real, inputs)
        return Loss.sum_of(d_real=hinge(on_real.scores, True), d_fake=hinge(on_fake.scores, False))
