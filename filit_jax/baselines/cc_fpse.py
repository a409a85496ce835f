"""CC-FPSE (Liu et al., 2019): predicted depthwise kernels, and a feature-pyramid adversary."""

import dataclasses
import functools
import itertools

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.baselines.layers import SPECTRAL, Layer, Mode, instance_norm
from filit_jax.baselines.patchgan import Verdict
from filit_jax.baselines.spade import Condition, Predictor, Spade, SpadeBlock, SpadeGenerator
from filit_jax.nets.convolution import Conv, leaky_relu
from filit_jax.nets.resampling import average_pool, upsample


def predicted_depthwise(x: jax.Array, kernels: jax.Array) -> jax.Array:
    """Filters [B, H, W, C] with each pixel's own 3x3 kernels, [B, H, W, 9 * C] tap by tap."""
    _, height, width, _ = x.shape
    padded = jax.lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))
    taps = zip(itertools.product(range(3), repeat=2), jnp.split(kernels, 9, -1), strict=True)
    products = (padded[:, i : i + height, j : j + width] * tap for (i, j), tap in taps)
    return functools.reduce(jnp.add, products)


class ConditionalBlock(SpadeBlock):
    """Twice: batch norm, a predicted depthwise convolution, a 1x1 and predicted attention."""

    @nn.compact
    def __call__(self, x: jax.Array, condition: Condition) -> jax.Array:
        def predict(name: str, features: int) -> jax.Array:
            return Predictor(features, self.system.hidden, self.mode, name=name)(condition.planes)

        h = x
        for name, features in (
            ("first", min(x.shape[-1], self.features)),
            ("second", self.features),
        ):
            h = self.mode.batch_norm(f"{name}_norm", affine=True)(h)
            h = predicted_depthwise(h, predict(f"{name}_kernels", 9 * h.shape[-1]))
            h = Conv(features, 1, self.mode.compute, name=name)(h)
            h = leaky_relu(h * nn.sigmoid(predict(f"{name}_attention", features)))
        if x.shape[-1] == self.features:
            return h + x
        return h + self.shortcut(x, self.mode.batch_norm("shortcut_statistics")(x), condition)


class ConditionalGenerator(SpadeGenerator):
    """The predictors also see a feature pyramid of the label map, and so its surroundings."""

    def planes(self, one_hot: dict[int, jax.Array], keys: jax.Array) -> dict[int, jax.Array]:
        def unit(name: str, x: jax.Array, size: int, kind: str = "plain") -> jax.Array:
            shape = self.system.width, size, self.mode.compute, kind, size // 2, False
            x = Layer(*shape, name=name + SPECTRAL)(x)
            return leaky_relu(self.mode.batch_norm(f"{name}_norm", affine=True)(x))

        finest, *coarser = strides = sorted(one_hot)
        levels = {finest: unit("down1", one_hot[finest], 3)}
        for stride in coarser:
            levels[stride] = unit(f"down{stride}", levels[stride // 2], 3, "halve")
        for stride in strides[-2::-1]:
            merged = upsample(levels[2 * stride]) + unit(f"across{stride}", levels[stride], 1)
            levels[stride] = unit(f"up{stride}", merged, 3)
        return {s: jnp.concatenate([one_hot[s], levels[s]], -1) for s in strides}

    def start(self, condition: Condition, features: int) -> jax.Array:
        one_hot = condition.planes[..., : self.mode.rows]
        return Conv(features, 3, self.mode.compute, name="stem")(one_hot)


class PyramidDiscriminator(nn.Module):
    """Scores patches for realism, and for agreement with an embedding of their labels."""

    system: "CcFpse"
    mode: Mode

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> Verdict:
        width, compute = self.system.width, self.mode.compute

        def unit(
            name: str, x: jax.Array, widths: int, size: int, kind: str = "plain", raw: bool = False
        ) -> jax.Array:
            layer = Layer(widths * width, size, compute, kind, size // 2, raw, name=name + SPECTRAL)
            return leaky_relu(layer(x) if raw else instance_norm(layer(x)))

        trunk = [unit("down0", images, 1, 3, "halve", raw=self.system.sees_contrast)]
        for n in range(1, self.system.halvings + 2):
            trunk.append(unit(f"down{n}", trunk[-1], min(2**n, 8), 3, "halve"))
        embeddings = [Conv(2 * width, 1, compute, name="embedding")(self.mode.one_hot(labels))]
        for _ in trunk[1:]:
            embeddings.append(average_pool(embeddings[-1]))
        realism, meaning = (
            Conv(1, 1, compute, name="realism"),
            Conv(2 * width, 1, compute, name="meaning"),
        )
        merged, scores = unit("across", trunk[-1], 4, 1), []
        for n in range(len(trunk) - 2, 0, -1):
            lateral = unit(f"across{n}", trunk[n], 4, 1)
            merged = lateral + jax.image.resize(merged, lateral.shape, "bilinear")
            features = unit(f"out{n}", merged, 2, 3)
            agreement = (meaning(features) * embeddings[n + 1]).sum(-1, jnp.float32, keepdims=True)
            scores.append(realism(features) + agreement)
        return Verdict(scores, trunk[1:])


@dataclasses.dataclass(frozen=True)
class CcFpse(Spade):
    """With the label map as the stem's input, and SPADE's losses.

    Attributes:
      sees_contrast: the discriminator's first layer has a bias instead of an instance norm. As
        published it scores a faded picture like a strong one, so a shallow VGG loss fades them all.
    """

    sees_contrast: bool

    settings = "cc_fpse"
    block = ConditionalBlock

    def generator(self, mode: Mode) -> nn.Module:
        return ConditionalGenerator(self, mode)

    def discriminator(self, mode: Mode) -> nn.Module:
        return PyramidDiscriminator(self, mode)
