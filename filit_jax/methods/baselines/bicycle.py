"""The networks of BicycleGAN (Zhu et al., 2017), on which LifelongGAN is built."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.methods.baselines.layers import (
    Layer,
    coloured,
    instance_norm,
    normal_vectors,
    with_planes,
)
from filit_jax.methods.baselines.patchgan import PatchGAN, PatchOutput, at_two_scales
from filit_jax.nets.layers import Conv, leaky_relu
from filit_jax.nets.network import LabelToImage, Mode, Network
from filit_jax.nets.ops import Ops

CODE_SIZE = 8


class Translator(nn.Module):
    """A U-Net of `depth` halvings, with the code beside the input of each."""

    width: int
    depth: int
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array, code: jax.Array) -> jax.Array:
        """Maps [B, H, W, 3] and [B, 8] to float32 [B, H, W, 3] in [-1, 1]."""
        skips: list[jax.Array] = []
        for n in range(self.depth):
            layer = Layer(self.width * min(2**n, 8), 4, self.ops, "halve", name=f"down{n}")
            x = layer(with_planes(code, leaky_relu(x) if n else x))
            skips.append(x := instance_norm(x) if 0 < n < self.depth - 1 else x)
        for n, skip in reversed(list(enumerate(skips[:-1]))):
            x = Layer(skip.shape[-1], 4, self.ops, "double", name=f"up{n}")(nn.relu(x))
            x = jnp.concatenate([instance_norm(x), skip], -1)
        x = Layer(3, 4, self.ops, "double", name="to_rgb")(nn.relu(x))
        return jnp.tanh(x.astype(jnp.float32))


class Encoder(nn.Module):
    """Maps [B, H, W, 3] to the float32 [B, 8] mean and log-variance of its code."""

    width: int
    blocks: int
    ops: Ops

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        x = Layer(self.width, 4, self.ops, "halve")(x)
        for n in range(self.blocks):
            features = self.width * min(n + 2, 4)
            h = Conv(x.shape[-1], 3, self.ops)(leaky_relu(instance_norm(x)))
            h = Conv(features, 3, self.ops, "down")(leaky_relu(instance_norm(h)))
            x = h + Conv(features, 1, self.ops)(self.ops.average_pool(x))
        pooled = leaky_relu(x).mean((1, 2), keepdims=True)
        moments = Conv(2 * CODE_SIZE, 1, self.ops)(pooled)[:, 0, 0]
        return jnp.split(moments.astype(jnp.float32), 2, -1)


class BicycleGenerator(LabelToImage):
    """Translates a coloured label map with a random code. It also holds the encoder."""

    width: int
    depth: int
    mode: Mode = Mode()

    def setup(self) -> None:
        self.translator = Translator(self.width, self.depth, self.mode.ops)
        self.encoder = Encoder(self.width, min(4, self.depth - 1), self.mode.ops)

    @property
    def size_multiple(self) -> int:
        return 2**self.depth

    def sample_noise(self, keys: jax.Array, height: int, width: int) -> jax.Array:
        return normal_vectors(keys, CODE_SIZE)

    def count_parameters(self, variables: dict) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]["translator"]))

    def __call__(self, labels: jax.Array, positions: jax.Array, code: jax.Array) -> jax.Array:
        images = self.translator(coloured(labels), code)
        if self.is_initializing():
            self.encoder(images)
        return images


class BicycleDiscriminators(Network):
    """A two-scale PatchGAN for each branch. They see no labels."""

    width: int
    halvings: int
    mode: Mode = Mode()

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> list[PatchOutput]:
        """Shows [B, H, W, 3] to both, or each branch its own of [B, 2, H, W, 3]."""
        outputs = []
        for own in jnp.unstack(images, axis=1) if images.ndim == 5 else (images, images):
            fine = PatchGAN(self.width, self.halvings, False, self.mode.ops)
            coarse = PatchGAN(-(-self.width // 2), self.halvings, False, self.mode.ops)
            outputs.append(at_two_scales(fine, coarse, own, None))
        return outputs
