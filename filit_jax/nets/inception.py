"""Inception v3 (Szegedy et al., 2016) up to its pooled features, as FID and torchvision have it."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.nets.ops import Ops

FEATURES = 2048
SMALLEST_SIDE = 75

# A unit is a convolution with its batch norm folded in, and a ReLU. It is called with its input,
# its name in torchvision, its width and its kernel's shape.
Unit = Callable[..., jax.Array]
Pool = Callable[[jax.Array], jax.Array]
_1X7 = (1, 7)
_7X1 = (7, 1)


def _max_pool(x: jax.Array) -> jax.Array:
    return nn.max_pool(x, (3, 3), (2, 2))


def _chain(unit: Unit, x: jax.Array, name: str, *layers: tuple) -> jax.Array:
    for number, layer in enumerate(layers, 1):
        x = unit(x, f"{name}_{number}", *layer)
    return x


# Blocks are named for the side of their feature maps, given an input of 299 x 299.
def _block_35(unit: Unit, x: jax.Array, pool: Pool, pooled: int) -> list[jax.Array]:
    return [
        unit(x, "branch1x1", 64),
        _chain(unit, x, "branch5x5", (48,), (64, (5, 5))),
        _chain(unit, x, "branch3x3dbl", (64,), (96, (3, 3)), (96, (3, 3))),
        unit(pool(x), "branch_pool", pooled),
    ]


def _reduce_35(unit: Unit, x: jax.Array) -> list[jax.Array]:
    return [
        unit(x, "branch3x3", 384, (3, 3), 2),
        _chain(unit, x, "branch3x3dbl", (64,), (96, (3, 3)), (96, (3, 3), 2)),
        _max_pool(x),
    ]


def _block_17(unit: Unit, x: jax.Array, pool: Pool, width: int) -> list[jax.Array]:
    long = (width,), (width, _7X1), (width, _1X7), (width, _7X1), (192, _1X7)
    return [
        unit(x, "branch1x1", 192),
        _chain(unit, x, "branch7x7", (width,), (width, _1X7), (192, _7X1)),
        _chain(unit, x, "branch7x7dbl", *long),
        unit(pool(x), "branch_pool", 192),
    ]


def _reduce_17(unit: Unit, x: jax.Array) -> list[jax.Array]:
    return [
        _chain(unit, x, "branch3x3", (192,), (320, (3, 3), 2)),
        _chain(unit, x, "branch7x7x3", (192,), (192, _1X7), (192, _7X1), (192, (3, 3), 2)),
        _max_pool(x),
    ]


def _block_8(unit: Unit, x: jax.Array, pool: Pool) -> list[jax.Array]:
    def fork(h: jax.Array, name: str) -> list[jax.Array]:
        return [unit(h, f"{name}a", 384, (1, 3)), unit(h, f"{name}b", 384, (3, 1))]

    return [
        unit(x, "branch1x1", 320),
        *fork(unit(x, "branch3x3_1", 384), "branch3x3_2"),
        *fork(_chain(unit, x, "branch3x3dbl", (448,), (384, (3, 3))), "branch3x3dbl_3"),
        unit(pool(x), "branch_pool", 192),
    ]


def cell_centres(count: int, stride: int = 8) -> np.ndarray:
    """Returns where the cells of a feature map lie, in input pixels. `stride` is 8 or 16.

    Many layers have no padding, so the first cell is well inside the picture.
    """
    return stride * np.arange(count) + stride + 5.5


def interpolation(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns float32 [T, S], which interpolates values at `sources` linearly to `targets`."""
    columns = [np.interp(targets, sources, values) for values in np.eye(len(sources))]
    return np.stack(columns, axis=1).astype(np.float32)


def _side_by_side(fine: jax.Array, coarse: jax.Array) -> jax.Array:
    """Joins square feature maps of strides 8 and 16, at the cells of the finer."""
    weights = interpolation(cell_centres(coarse.shape[1], 16), cell_centres(fine.shape[1]))
    enlarged = jnp.einsum("yh,bhwc,xw->byxc", weights, coarse, weights, precision="highest")
    return jnp.concatenate([fine, enlarged], -1)


class Inception(nn.Module):
    """The network, without its classifier.

    Attributes:
      fid: pool as the 2015 TensorFlow graph does: averages leave the padding out, and the last
        block takes a maximum instead.
      ops: float32 forms, for its 3x3 convolutions.
    """

    fid: bool
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x: jax.Array, by_cell: bool = False) -> jax.Array:
        """Maps [B, H, W, 3] in [-1, 1], with sides of 75 or more, to [B, 2048].

        With `by_cell`, it maps squares to [B, h, w, 1056] instead: the features of two middle
        layers at each of `cell_centres`.
        """

        def unit(
            block: str,
            x: jax.Array,
            name: str,
            width: int,
            shape: tuple[int, int] = (1, 1),
            stride: int = 1,
            padded: bool = True,
        ) -> jax.Array:
            padded = padded and stride == 1

            def by_ops(x: jax.Array, kernel: jax.Array, *_: object, **__: object) -> jax.Array:
                return self.ops.convolve(x, kernel, int(padded), stride)

            conv = nn.Conv(
                width,
                shape,
                stride,
                "SAME" if padded else "VALID",
                # An accelerator's default precision would make scores depend on the machine.
                precision="highest",
                conv_general_dilated=by_ops if shape == (3, 3) else None,
                name=block + name,
            )
            return nn.relu(conv(x))

        def mixed(name: str, block: Callable, x: jax.Array, *arguments: object) -> jax.Array:
            branches = block(functools.partial(unit, f"Mixed_{name}."), x, *arguments)
            return jnp.concatenate(branches, -1)

        window = {"window_shape": (3, 3), "padding": "SAME"}
        average = functools.partial(nn.avg_pool, **window, count_include_pad=not self.fid)
        x = unit("Conv2d_", x, "1a_3x3", 32, (3, 3), 2)
        x = unit("Conv2d_", x, "2a_3x3", 32, (3, 3), padded=False)
        x = _max_pool(unit("Conv2d_", x, "2b_3x3", 64, (3, 3)))
        x = unit("Conv2d_", x, "3b_1x1", 80)
        x = _max_pool(unit("Conv2d_", x, "4a_3x3", 192, (3, 3), padded=False))
        for name, pooled in (("5b", 32), ("5c", 64), ("5d", 64)):
            x = mixed(name, _block_35, x, average, pooled)
        fine = x
        x = mixed("6a", _reduce_35, x)
        for name, width in (("6b", 128), ("6c", 160), ("6d", 160), ("6e", 192)):
            x = mixed(name, _block_17, x, average, width)
        if by_cell:
            return _side_by_side(fine, x)
        x = mixed("7b", _block_8, mixed("7a", _reduce_17, x), average)
        last = functools.partial(nn.max_pool, **window) if self.fid else average
        return mixed("7c", _block_8, x, last).mean((1, 2))
