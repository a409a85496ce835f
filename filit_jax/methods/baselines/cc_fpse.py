"""CC-FPSE (Liu et al., 2019): predicted depthwise kernels, and a feature-pyramid adversary."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.methods.baselines.layers import Layer, instance_norm, one_hot
from filit_jax.methods.baselines.patchgan import PatchOutput
from filit_jax.methods.baselines.spade import Condition, Predictor, SpadeBlock, SpadeGenerator
from filit_jax.nets.layers import Conv, batch_norm, leaky_relu
from filit_jax.nets.network import SPECTRAL, Mode, Network
from filit_jax.nets.ops import Ops, windows


def predicted_depthwise(x: jax.Array, kernels: jax.Array, ops: Ops) -> jax.Array:
    """Filters [B, H, W, C] with each pixel's own 3x3 kernels, [B, H, W, 9 * C]."""
    products = map(jnp.multiply, windows(ops.pad(x)), jnp.split(kernels, 9, -1))
    return functools.reduce(jnp.add, products)


class ConditionalBlock(SpadeBlock):
    """Twice: batch norm, a predicted depthwise convolution, a 1x1 and predicted attention."""

    @nn.compact
    def __call__(self, x: jax.Array, condition: Condition) -> jax.Array:
        def predict(name: str, features: int) -> jax.Array:
            return Predictor(features, self.hidden, self.mode, name=name)(condition.planes)

        h = x
        middle = min(x.shape[-1], self.features)
        for name, features in (("first", middle), ("second", self.features)):
            h = batch_norm(self.mode, f"{name}_norm", affine=True)(h)
            h = predicted_depthwise(h, predict(f"{name}_kernels", 9 * h.shape[-1]), self.mode.ops)
            h = Conv(features, 1, self.mode.ops, name=name)(h)
            h = leaky_relu(h * nn.sigmoid(predict(f"{name}_attention", features)))
        if x.shape[-1] == self.features:
            return h + x
        return h + self.shortcut(x, batch_norm(self.mode, "shortcut_statistics")(x), condition)


class ConditionalGenerator(SpadeGenerator):
    """The predictors also see a feature pyramid of the label map, and so its surroundings."""

    @nn.nowrap
    def block_class(self) -> type[SpadeBlock]:
        return ConditionalBlock

    def planes(self, one_hot: dict[int, jax.Array], noise: Any) -> dict[int, jax.Array]:
        def unit(name: str, x: jax.Array, size: int, kind: str = "plain") -> jax.Array:
            shape = self.width, size, self.mode.ops, kind, size // 2, False
            x = Layer(*shape, name=name + SPECTRAL)(x)
            return leaky_relu(batch_norm(self.mode, f"{name}_norm", affine=True)(x))

        finest, *coarser = strides = sorted(one_hot)
        levels = {finest: unit("down1", one_hot[finest], 3)}
        for stride in coarser:
            levels[stride] = unit(f"down{stride}", levels[stride // 2], 3, "halve")
        for stride in strides[-2::-1]:
            lateral = unit(f"across{stride}", levels[stride], 1)
            merged = self.mode.ops.upsample(levels[2 * stride]) + lateral
            levels[stride] = unit(f"up{stride}", merged, 3)
        return {s: jnp.concatenate([one_hot[s], levels[s]], -1) for s in strides}

    def start(self, condition: Condition, features: int) -> jax.Array:
        one_hot = condition.planes[..., : self.mode.num_classes]
        return Conv(features, 3, self.mode.ops, name="stem")(one_hot)


class PyramidDiscriminator(Network):
    """Scores patches for realism, and for agreement with an embedding of their labels.

    Attributes:
      sees_contrast: the first layer has a bias instead of an instance norm. As published it scores
        a faded image like a strong one, so with a shallow VGG loss all of them fade.
    """

    width: int
    halvings: int
    sees_contrast: bool
    mode: Mode = Mode()

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> PatchOutput:
        width = self.width
        ops = self.mode.ops

        def unit(
            name: str, x: jax.Array, widths: int, size: int, kind: str = "plain", raw: bool = False
        ) -> jax.Array:
            layer = Layer(widths * width, size, ops, kind, size // 2, raw, name=name + SPECTRAL)
            return leaky_relu(layer(x) if raw else instance_norm(layer(x)))

        trunk = [unit("down0", images, 1, 3, "halve", raw=self.sees_contrast)]
        for n in range(1, self.halvings + 2):
            trunk.append(unit(f"down{n}", trunk[-1], min(2**n, 8), 3, "halve"))
        embeddings = [Conv(2 * width, 1, ops, name="embedding")(one_hot(self.mode, labels))]
        for _ in trunk[1:]:
            embeddings.append(ops.average_pool(embeddings[-1]))
        realism = Conv(1, 1, ops, name="realism")
        meaning = Conv(2 * width, 1, ops, name="meaning")
        merged = unit("across", trunk[-1], 4, 1)
        scores = []
        for n in range(len(trunk) - 2, 0, -1):
            lateral = unit(f"across{n}", trunk[n], 4, 1)
            merged = lateral + jax.image.resize(merged, lateral.shape, "bilinear")
            features = unit(f"out{n}", merged, 2, 3)
            agreement = (meaning(features) * embeddings[n + 1]).sum(-1, jnp.float32, keepdims=True)
            scores.append(realism(features) + agreement)
        return PatchOutput(scores, trunk[1:])
