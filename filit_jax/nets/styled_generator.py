"""Our own generator. As in FILIT's, a class is nothing but its rows in "modulation".

It differs from the paper's in what gives better pictures for the same time:

- Each region has an appearance: its colour, how that changes downwards, and its contrast.
- Every size sees where a pixel lies in its object, its edges, and noise (`region_features`).
- Convolutions are dense and shared, upsampling is bilinear, and each pixel is normalised alone.

The constant factors, such as the 0.5 of a residual branch, set how much each path weighs at the
start and how fast it learns. A stored model depends on them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.nets import initial, region_features
from filit_jax.nets.generator import Noise, sample_noise
from filit_jax.nets.layers import Conv, class_table, leaky_relu, subsample
from filit_jax.nets.network import LabelToImage, Mode

# An appearance is a mean colour in [-1, 1] (3 values), that colour's change from the middle of the
# region to the bottom (3), the contrast (1), and the roughness down and across (2).
APPEARANCE_SIZE = 9
# A class's palette holds its appearance in each of this many scenes. A seed chooses one scene.
SCENES = 256
_STYLE_SIZE = 64
_COARSE_STRIDE = 4


class Conditions(NamedTuple):
    """What one size is given.

    Attributes:
      styles: [B, N, S], of each class in each image.
      labels, positions, noise: [B, h, w], [B, h, w, 2] and [B, h, w, 1].
    """

    styles: jax.Array
    labels: jax.Array
    positions: jax.Array
    noise: jax.Array


def recoloured(variables: dict, colours: Mapping[int, Sequence[int]]) -> dict:
    """Returns the variables with some rows' mean colour, RGB from 0 to 255, set in every scene.

    A class loses its texture in a tint that it never had, so it gets the nearest that it did have.
    """
    palette = np.array(variables["modulation"]["palette"])
    for row, colour in colours.items():
        means, slopes, spreads = np.split(palette[row], 3, -1)
        wanted = np.divide(colour, 127.5) - 1
        tints = np.percentile(means - means.mean(-1, keepdims=True), [2, 98], axis=0)
        means[:] = wanted.mean() + np.clip(wanted - wanted.mean(), *tints)
        # The region still gets lighter or darker downwards, but keeps its hue.
        slopes[:] = slopes.mean(-1, keepdims=True)
        # The contrast of a dark scene would be too little for a bright colour.
        spreads[:] = np.maximum(spreads, np.median(spreads, 0))
    return variables | {"modulation": variables["modulation"] | {"palette": palette}}


class Styles(nn.Module):
    """Maps each class's own vector, its appearance [B, N, 9] and the noise vector to [B, N, S]."""

    mode: Mode

    @nn.compact
    def __call__(self, appearance: jax.Array, vector: jax.Array) -> jax.Array:
        ops = self.mode.ops
        own = class_table(
            self, "embedding", initial.normal(1.0), (self.mode.num_classes, _STYLE_SIZE)
        )
        h = own + Conv(_STYLE_SIZE, 1, ops, name="appearance")(3 * appearance)
        h += 0.5 * Conv(_STYLE_SIZE, 1, ops, name="noise")(vector[:, None])
        h = Conv(_STYLE_SIZE, 1, ops, name="hidden")(leaky_relu(h))
        # The appearance also bypasses the network, so that any colour reaches the layers unbent.
        return jnp.concatenate([leaky_relu(h), 3 * appearance.astype(h.dtype)], -1)


class RegionInput(nn.Module):
    """Returns [B, h, w, features]: what each pixel's class adds at one size."""

    features: int
    stride: int
    mode: Mode

    @nn.compact
    def __call__(self, given: Conditions) -> jax.Array:
        ops = self.mode.ops
        # The finer a size, the more pixels it has, and the fewer kinds of entries it can afford.
        if self.stride == 1:
            kinds = [region_features.grain(given.noise)]
        else:
            kinds = [
                region_features.textures(given.noise, ops),
                region_features.edges(given.labels),
            ]
        if self.stride >= _COARSE_STRIDE:
            kinds.append(region_features.place(given.positions))
        entries = region_features.joined(kinds)

        shape = (self.mode.num_classes, entries.size, self.features)
        table = class_table(self, "entries", initial.normal(0.0), shape)
        table += self.param("entries", initial.normal(0.07), shape[1:])
        x = ops.weigh_entries(table, given.labels, entries.indices, entries.weights)
        if self.stride < _COARSE_STRIDE:
            return x

        tables = Conv(2 * self.features, 1, ops, name="style")(given.styles)
        level, slope = (ops.look_up_by_picture(t, given.labels) for t in jnp.split(tables, 2, -1))
        height = given.positions[..., :1]
        return x + 0.5 * level + 0.25 * slope * height


class StyledLayer(nn.Module):
    """A residual 3x3 convolution, after a norm whose scale and shift follow the class and style."""

    mode: Mode
    normalise: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, given: Conditions) -> jax.Array:
        ops = self.mode.ops
        channels = x.shape[-1]
        tables = class_table(
            self, "affine", initial.normal(0.1), (self.mode.num_classes, 2 * channels)
        )
        tables += 0.3 * Conv(2 * channels, 1, ops, name="style")(given.styles)
        scale, shift = (
            ops.look_up_by_picture(table, given.labels) for table in jnp.split(tables, 2, -1)
        )
        h = x
        if self.normalise:
            mean_square = ops.sum_channels(jnp.square(x)) / channels
            h = ops.scale_pixels(x, jax.lax.rsqrt(mean_square + 1e-2))
        h = leaky_relu((1 + scale) * h + shift)
        return x + 0.5 * Conv(channels, 3, ops, use_bias=False, name="conv")(h)


class StyledGenerator(LabelToImage):
    """The first three attributes have an entry for each block, from the smallest size.

    Attributes:
      widths: the channels.
      strides: image pixels per feature pixel; each is the one before or half of it.
      depths: the number of `StyledLayer`s.
      noise_size: the length of the noise vector.
    """

    widths: tuple[int, ...]
    strides: tuple[int, ...]
    depths: tuple[int, ...]
    noise_size: int
    mode: Mode = Mode()

    @property
    def size_multiple(self) -> int:
        return self.strides[0]

    def sample_noise(self, keys: jax.Array, height: int, width: int) -> Noise:
        return sample_noise(keys, self.noise_size, height, width, self.strides)

    @nn.compact
    def __call__(
        self,
        labels: jax.Array,
        positions: jax.Array,
        noise: Noise,
        appearance: jax.Array | None = None,
    ) -> jax.Array:
        """Maps the results of `Model.inputs` to float32 [B, H, W, 3] in [-1, 1].

        `appearance` is [B, N, 9]. By default, the first entry of the noise vector chooses a scene,
        and each class takes its own appearance in that scene.
        """
        ops = self.mode.ops
        shape = (self.mode.num_classes, SCENES, APPEARANCE_SIZE)
        palette = class_table(self, "palette", initial.normal(0.0), shape)
        if appearance is None:
            scene = (jax.scipy.special.ndtr(noise.vector[:, 0]) * SCENES).astype(int)
            appearance = palette.swapaxes(0, 1)[jnp.minimum(scene, SCENES - 1)]
        styles = Styles(self.mode, name="styles")(appearance, noise.vector[:, 1:])

        x: Any = None
        for index, (width, stride) in enumerate(zip(self.widths, self.strides, strict=True)):
            given = Conditions(
                styles, subsample(labels, stride), subsample(positions, stride), noise.maps[index]
            )
            new = RegionInput(width, stride, self.mode, name=f"input{index}")(given)
            if x is not None:
                x = Conv(width, 1, ops, use_bias=False, name=f"narrow{index}")(x)
                new += x if x.shape == new.shape else ops.upsample_smoothly(x)
            x = new.astype(ops.dtype)
            for layer in range(self.depths[index]):
                # At the finest sizes a norm would cost much time, and flatten the detail.
                normalise = stride >= _COARSE_STRIDE
                x = StyledLayer(self.mode, normalise, name=f"layer{index}_{layer}")(x, given)
        x = Conv(3, 3, ops, name="to_rgb")(leaky_relu(x))
        return jnp.tanh(0.25 * x.astype(jnp.float32))
