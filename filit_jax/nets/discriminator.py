"""The U-Net discriminator of OASIS (Sushko et al., 2021): each pixel gets a class, or "fake"."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import traverse_util

from filit_jax.nets import initial
from filit_jax.nets.compute import Compute
from filit_jax.nets.convolution import Conv, leaky_relu
from filit_jax.nets.resampling import average_pool, upsample


@dataclasses.dataclass(frozen=True)
class DiscriminatorLayout:
    """The channels of each encoder block, which the decoder mirrors, and of its last block."""

    widths: tuple[int, ...]
    final_width: int


class DownBlock(nn.Module):
    """A residual block that halves the size. The first one sees pixels, so it has no activation."""

    features: int
    first: bool
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = Conv(self.features, 3, self.compute, name="first")(x if self.first else leaky_relu(x))
        h = Conv(self.features, 3, self.compute, "down", name="second")(leaky_relu(h))
        # A 1x1 convolution commutes with resampling, so it runs at the smaller size.
        x = average_pool(x)
        if x.shape[-1] != self.features:
            x = Conv(self.features, 1, self.compute, name="shortcut")(x)
        return x + h


class UpBlock(nn.Module):
    """A residual block that doubles the size."""

    features: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = Conv(self.features, 3, self.compute, "up", name="first")(leaky_relu(x))
        h = Conv(self.features, 3, self.compute, name="second")(leaky_relu(h))
        if x.shape[-1] != self.features:
            x = Conv(self.features, 1, self.compute, name="shortcut")(x)
        return upsample(x) + h


class Encoder(nn.Module):
    """Maps pictures to features at each halved size."""

    layout: DiscriminatorLayout
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        block = nn.remat(DownBlock) if self.compute.remat else DownBlock
        levels = []
        for index, features in enumerate(self.layout.widths):
            x = block(features, index == 0, self.compute, name=f"block{index}")(x)
            levels.append(x)
        return levels


class Decoder(nn.Module):
    """Maps the encoder's features back to the picture's size."""

    layout: DiscriminatorLayout
    compute: Compute

    @nn.compact
    def __call__(self, levels: list[jax.Array]) -> jax.Array:
        block = nn.remat(UpBlock) if self.compute.remat else UpBlock
        x = levels[-1]
        for index, features in enumerate((*self.layout.widths[-2::-1], self.layout.final_width)):
            if index:
                x = jnp.concatenate([levels[-1 - index], x], axis=-1)
            x = block(features, self.compute, name=f"block{index}")(x)
        return x


class Head(nn.Module):
    """A 1x1 convolution whose weights have the output channel as axis 0, like the class tables."""

    channels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        start = initial.normal(x.shape[-1] ** -0.5)
        weights = self.param("weights", start, (self.channels, x.shape[-1])).astype(x.dtype)
        logits = jnp.matmul(x, weights.T, preferred_element_type=jnp.float32)
        return logits + self.param("bias", nn.initializers.zeros, (self.channels,))


class Discriminator(nn.Module):
    """Segments pictures. Its "params" are expected to have passed `normalise_spectrally`."""

    layout: DiscriminatorLayout
    rows: int
    compute: Compute

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """Maps [B, H, W, 3] in [-1, 1] to float32 [B, H, W, 1 + rows]; channel 0 is "fake"."""
        levels = Encoder(self.layout, self.compute, name="encoder")(
            images.astype(self.compute.dtype)
        )
        features = Decoder(self.layout, self.compute, name="decoder")(levels)
        return Head(1 + self.rows, name="head")(features)


def _unit(vector: jax.Array) -> jax.Array:
    return vector * jax.lax.rsqrt(jnp.square(vector).sum() + 1e-24)


def normalise_spectrally(params: dict, vectors: dict) -> tuple[dict, dict]:
    """Divides each kernel by its largest singular value (Miyato et al., 2018).

    It is a function of the weights alone, so a step pays for it once, not once for each pass.

    Args:
      params: the discriminator's.
      vectors: for each kernel [..., O], the estimate [O] of its leading singular vector.

    Returns:
      The normalised params, and the vectors after one more power iteration.
    """
    flat, improved = traverse_util.flatten_dict(params), {}
    for path, vector in traverse_util.flatten_dict(vectors).items():
        matrix = flat[path].reshape(-1, len(vector))
        left = jax.lax.stop_gradient(_unit(jnp.matmul(matrix, vector, precision="highest")))
        right = jnp.matmul(left, matrix, precision="highest")
        improved[path] = jax.lax.stop_gradient(_unit(right))
        flat[path] = flat[path] / (right * improved[path]).sum()
    return traverse_util.unflatten_dict(flat), traverse_util.unflatten_dict(improved)


def initial_vectors(random: np.random.Generator, params: dict) -> dict:
    """Returns random vectors with which `normalise_spectrally` can begin on `params`."""
    vectors = {
        path: random.standard_normal(kernel.shape[-1], np.float32)
        for path, kernel in traverse_util.flatten_dict(params).items()
        if path[-1] == "kernel"
    }
    return traverse_util.unflatten_dict(vectors)


def initial_discriminator(
    random: np.random.Generator, layout: DiscriminatorLayout, rows: int
) -> dict:
    """Returns fresh "params", and the "vectors" of their spectral normalisation, in NumPy."""
    size = 2 ** len(layout.widths)
    network = Discriminator(layout, rows, Compute())
    params = initial.draw(lambda key: network.init(key, jnp.zeros((1, size, size, 3))), random)[
        "params"
    ]
    return {"params": params, "vectors": initial_vectors(random, params)}
