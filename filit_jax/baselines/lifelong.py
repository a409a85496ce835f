"""LifelongGAN (Zhai et al., 2019): BicycleGAN, held to its former self by distillation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from filit_jax.baselines.bicycle import (
    CODE_SIZE,
    BicycleDiscriminators,
    BicycleGenerator,
    Encoder,
    Translator,
)
from filit_jax.baselines.layers import Mode, coloured, normal_vectors
from filit_jax.baselines.patchgan import Verdict, l1, least_squares
from filit_jax.baselines.system import System, Terms, Turn
from filit_jax.nets.compute import Compute

_PIXEL_WEIGHT, _KL_WEIGHT, _CODE_WEIGHT = 10, 0.01, 0.5
_PATCH = 8


def montage(key: jax.Array, picture: jax.Array) -> jax.Array:
    """Tiles [H, W, C] anew with 8 x 8 patches that are cut from it at random places."""
    height, width, _ = picture.shape
    rows, columns = jnp.indices((height, width))
    limits = jnp.array([height, width]) - _PATCH + 1
    corners = jax.random.randint(key, (-(-height // _PATCH), -(-width // _PATCH), 2), 0, limits)
    top, left = jnp.unstack(corners[rows // _PATCH, columns // _PATCH], axis=-1)
    return picture[top + rows % _PATCH, left + columns % _PATCH]


def auxiliary(key: jax.Array, condition: jax.Array, photo: jax.Array) -> list[jax.Array]:
    """Returns, by a coin's toss, a montage of a [H, W, 3] pair or the pair with its roles swapped.

    Distilling on the task's own pairs would ask for two different pictures of one input.
    """
    coin, places = jax.random.split(key)
    tiled = montage(places, jnp.concatenate([condition, photo], -1))
    swapped = jnp.concatenate([photo, condition], -1)
    return jnp.split(jnp.where(jax.random.bernoulli(coin), tiled, swapped), 2, -1)


def _adversarial(verdicts: list[Verdict], real: bool) -> jax.Array:
    return least_squares([scores for verdict in verdicts for scores in verdict.scores], real)


@dataclasses.dataclass(frozen=True)
class Lifelong(System):
    """Both of BicycleGAN's branches on every photo and, in a task, four distillation terms."""

    depth: int
    distillation: float

    settings = "lifelong"
    betas = (0.5, 0.999)

    @property
    def multiple(self) -> int:
        return 2**self.depth

    def networks(self, compute: Compute) -> tuple[Translator, Encoder]:
        """Returns the generator proper and the encoder."""
        blocks = min(4, self.depth - 1)
        return Translator(self.width, self.depth, compute), Encoder(self.width, blocks, compute)

    def generator(self, mode: Mode) -> nn.Module:
        return BicycleGenerator(self, mode)

    def discriminator(self, mode: Mode) -> nn.Module:
        return BicycleDiscriminators(self, mode)

    def rows(self, classes: int) -> int:
        return 1  # It is shown colours, and has no use for label channels.

    def size(self, stored: dict) -> int:
        return super().size(stored["params"]["translator"])

    def _bound(self, params: dict, compute: Compute) -> tuple[Any, Any]:
        translator, encoder = self.networks(compute)
        return (
            lambda *inputs: translator.apply({"params": params["translator"]}, *inputs),
            lambda picture: encoder.apply({"params": params["encoder"]}, picture),
        )

    def _cycles(self, params: dict, turn: Turn, pair: list[jax.Array], code: jax.Array) -> list:
        translate, encode = self._bound(params, turn.mode.compute)
        mean, sampled = encode(pair[1])[0], translate(pair[0], code)
        return [mean, translate(pair[0], mean), sampled, encode(sampled)[0]]

    def g_terms(self, turn: Turn, g: dict, d: dict) -> tuple[Terms, Any, dict]:
        translate, encode = self._bound(g["params"], turn.mode.compute)
        # Recovering the code trains the generator alone, or the two could agree on a hidden mark.
        _, fixed_encode = self._bound(jax.lax.stop_gradient(g["params"]), turn.mode.compute)
        keys = jax.vmap(lambda key: jax.random.split(key), out_axes=1)(turn.keys)
        code, wobble = jnp.split(normal_vectors(keys[0], 2 * CODE_SIZE), 2, -1)
        condition, (mean, log_variance) = coloured(turn.labels), encode(turn.real)
        codes = jnp.concatenate([mean + wobble * jnp.exp(log_variance / 2), code])
        fakes = translate(jnp.concatenate([condition, condition]), codes)
        rebuilt, sampled = fakes = fakes.reshape(2, *turn.real.shape)
        divergence = (jnp.square(mean) + jnp.exp(log_variance) - 1 - log_variance).sum(-1) / 2
        terms = {
            "g_adversarial": _adversarial(turn.judge(d, fakes), True),
            "g_pixels": _PIXEL_WEIGHT * l1(rebuilt, turn.real),
            "g_kl": _KL_WEIGHT * divergence.mean(),
            "g_code": _CODE_WEIGHT * l1(fixed_encode(sampled)[0], code),
        }
        if "teacher" in g and self.distillation:
            pair = jax.vmap(auxiliary)(keys[1], condition, turn.real)
            now, before = (self._cycles(g[who], turn, pair, code) for who in ("params", "teacher"))
            terms["g_distillation"] = self.distillation * sum(map(l1, now, before), jnp.float32(0))
        return terms, fakes, {}

    def d_terms(self, turn: Turn, d: dict, fakes: Any) -> Terms:
        return {
            "d_real": _adversarial(turn.judge(d, turn.real), True),
            "d_fake": _adversarial(turn.judge(d, fakes), False),
        }

    def begin_task(self, stored: dict, fresh: dict, first: int) -> tuple[dict, dict]:
        return stored, {"teacher": stored["params"]}
