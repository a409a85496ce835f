"""LifelongGAN (Zhai et al., 2019): BicycleGAN, held to its former self by distillation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from filit_jax.methods.baselines.bicycle import CODE_SIZE
from filit_jax.methods.baselines.layers import coloured, normal_vectors
from filit_jax.methods.baselines.patchgan import PatchOutput, l1, least_squares
from filit_jax.model.model import Model
from filit_jax.training.method import Fake, Loss, Method, Partition, StepInputs

_PIXEL_WEIGHT = 10
_KL_WEIGHT = 0.01
_CODE_WEIGHT = 0.5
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


def _adversarial(outputs: list[PatchOutput], real: bool) -> jax.Array:
    return least_squares([scores for output in outputs for scores in output.scores], real)


@dataclasses.dataclass(frozen=True)
class Lifelong(Method):
    """Both of BicycleGAN's branches on every photo and, in a task, four distillation terms."""

    betas: tuple[float, float] = (0.5, 0.999)
    distillation: float = 5.0

    def num_rows(self, num_classes: int) -> int:
        return 1  # It is shown colours, and has no use for label channels.

    def prepare(self, inputs: StepInputs, key: jax.Array) -> StepInputs:
        keys = inputs.example_keys(jax.random.split(key)[1])
        code_keys, pair_keys = jax.vmap(lambda key: jax.random.split(key), out_axes=1)(keys)
        extras = {"auxiliary": jax.vmap(auxiliary)(pair_keys, coloured(inputs.labels), inputs.real)}
        noise = normal_vectors(code_keys, 2 * CODE_SIZE)
        return dataclasses.replace(inputs, noise=noise, extras=extras)

    def _bound(self, params: dict, inputs: StepInputs) -> Any:
        return self.generator.in_mode(inputs.mode).bind({"params": params})

    def _cycles(self, params: dict, code: jax.Array, inputs: StepInputs) -> list[jax.Array]:
        """Returns the four results that distillation keeps close to the teacher's."""
        networks = self._bound(params, inputs)
        condition, photo = inputs.extras["auxiliary"]
        mean = networks.encoder(photo)[0]
        sampled = networks.translator(condition, code)
        return [mean, networks.translator(condition, mean), sampled, networks.encoder(sampled)[0]]

    def generate(self, g: dict, inputs: StepInputs) -> tuple[Fake, dict]:
        networks = self._bound(g["params"], inputs)
        code, epsilon = jnp.split(inputs.noise, 2, -1)
        mean, log_variance = networks.encoder(inputs.real)
        codes = jnp.concatenate([mean + epsilon * jnp.exp(log_variance / 2), code])
        conditions = jnp.concatenate([coloured(inputs.labels)] * 2)
        rebuilt, sampled = jnp.split(networks.translator(conditions, codes), 2)
        # This loss must not train the encoder, or the two could hide the code in the image.
        fixed = self._bound(jax.lax.stop_gradient(g["params"]), inputs)
        extras: dict[str, Any] = {
            "posterior": (mean, log_variance),
            "codes": (fixed.encoder(sampled)[0], code),
        }
        if "teacher" in g and self.distillation:
            extras["cycles"] = [self._cycles(g[who], code, inputs) for who in ("params", "teacher")]
        return Fake(jnp.stack([rebuilt, sampled], 1), extras), {}

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        mean, log_variance = fake.extras["posterior"]
        divergence = (jnp.square(mean) + jnp.exp(log_variance) - 1 - log_variance).sum(-1) / 2
        terms = {
            "g_adversarial": _adversarial(on_fake, True),
            "g_pixels": _PIXEL_WEIGHT * l1(fake.images[:, 0], inputs.real),
            "g_kl": _KL_WEIGHT * divergence.mean(),
            "g_code": _CODE_WEIGHT * l1(*fake.extras["codes"]),
        }
        if "cycles" in fake.extras:
            gaps = jax.tree.map(l1, *fake.extras["cycles"])
            terms["g_distillation"] = self.distillation * jnp.stack(gaps).sum()
        return Loss.sum_of(**terms)

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        on_real = self.discriminate(d, inputs.real, inputs)
        return Loss.sum_of(d_real=_adversarial(on_real, True), d_fake=_adversarial(on_fake, False))

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        parts = super().partition(model, first_new, seed)
        if not first_new:
            return parts
        return dataclasses.replace(parts, frozen_g={"teacher": model.params})
