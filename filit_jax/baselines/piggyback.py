"""PiggybackGAN (Zhai et al., 2020): a task mixes a frozen bank of filters, and adds a few to it."""

import bisect
import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.baselines.layers import Layer, Mode, coloured, instance_norm
from filit_jax.baselines.patchgan import PatchGAN, Verdict, l1, least_squares
from filit_jax.baselines.system import System, Terms, Turn

_PIXEL_WEIGHT = 10
# In training the bank is padded with zeros for this many tasks, so that they share one program.
_TASKS_AT_ONCE = 8


class ResNetGenerator(nn.Module):
    """The generator of Johnson et al. (2016), on a coloured label map. It takes no noise."""

    system: Any
    mode: Mode

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, keys: jax.Array) -> jax.Array:
        def unit(x: jax.Array, widths: int, size: int, kind: str) -> jax.Array:
            layer = Layer(widths * self.system.width, size, self.mode.compute, kind, size // 2)
            return instance_norm(layer(x))

        x = nn.relu(unit(coloured(labels), 1, 7, "reflect"))
        for widths in (2, 4):
            x = nn.relu(unit(x, widths, 3, "halve"))
        for _ in range(self.system.blocks):
            x += unit(nn.relu(unit(x, 4, 3, "reflect")), 4, 3, "reflect")
        for widths in (2, 1):
            x = nn.relu(unit(x, widths, 3, "double"))
        return jnp.tanh(Layer(3, 7, self.mode.compute, "reflect", 3)(x).astype(jnp.float32))


class PairDiscriminator(nn.Module):
    """A PatchGAN that sees the picture beside its coloured label map."""

    system: System
    mode: Mode

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> Verdict:
        network = PatchGAN(self.system.width, self.system.halvings, False, self.mode.compute)
        return network(images, coloured(labels))


def _tasks(stored: dict) -> list[dict]:
    return [task for _, task in sorted(stored.get("tasks", {}).items())]


def _bank(stored: dict, tasks: int) -> dict:
    """Returns each layer's [k, k, C, filters]: the base's, then the first tasks' free ones."""
    return {
        name: np.concatenate(
            [layer["kernel"], *(t[name]["free"] for t in _tasks(stored)[:tasks])], -1
        )
        for name, layer in stored["params"].items()
    }


def _params(task: dict, bank: dict, join: Any) -> dict:
    return {
        name: {"kernel": join([own["free"], bank[name] @ own["mix"]], -1), "bias": own["bias"]}
        for name, own in task.items()
    }


@dataclasses.dataclass(frozen=True)
class Piggyback(System):
    """Least-squares and pixel losses on pairs.

    Attributes:
      free_share: of each layer's filters that a task trains freely.
    """

    blocks: int
    free_share: float

    settings = "piggyback"
    betas = (0.5, 0.999)

    @property
    def multiple(self) -> int:
        return 4

    def generator(self, mode: Mode) -> nn.Module:
        return ResNetGenerator(self, mode)

    def discriminator(self, mode: Mode) -> nn.Module:
        return PairDiscriminator(self, mode)

    def rows(self, classes: int) -> int:
        return 1  # It is shown colours, and has no use for label channels.

    def g_terms(self, turn: Turn, g: dict, d: dict) -> tuple[Terms, Any, dict]:
        fake, _ = turn.draw(g)
        adversarial = least_squares(turn.judge(d, fake).scores, True)
        return (
            {"g_adversarial": adversarial, "g_pixels": _PIXEL_WEIGHT * l1(fake, turn.real)},
            fake,
            {},
        )

    def d_terms(self, turn: Turn, d: dict, fakes: Any) -> Terms:
        return {
            "d_real": least_squares(turn.judge(d, turn.real).scores, True) / 2,
            "d_fake": least_squares(turn.judge(d, fakes).scores, False) / 2,
        }

    def variables(self, trained: dict, frozen: dict) -> dict:
        if not frozen:
            return trained
        return {"params": _params(trained["task"], frozen["bank"], jnp.concatenate)}

    def begin_task(self, stored: dict, fresh: dict, first: int) -> tuple[dict, dict]:
        done, task = len(_tasks(stored)), {}
        bank = _bank(stored, done)
        for name, layer in stored["params"].items():
            filters = len(layer["bias"])
            free = math.ceil(self.free_share * filters)
            spare = free * (-(done + 1) % _TASKS_AT_ONCE)
            bank[name] = np.pad(bank[name], [(0, 0)] * 3 + [(0, spare)])
            # The task begins as the base's very network: a few shots cannot train one from noise.
            mix = np.eye(bank[name].shape[-1], filters, dtype=np.float32)[:, free:]
            task[name] = {"free": layer["kernel"][..., :free], "mix": mix, "bias": layer["bias"]}
        return {"task": task}, {"bank": bank}

    def end_task(self, stored: dict, trained: dict, classes: int) -> dict:
        if not stored:
            return trained
        done = len(_tasks(stored))
        bank = _bank(stored, done)
        task = {
            name: own | {"mix": own["mix"][: bank[name].shape[-1]]}
            for name, own in trained["task"].items()
        }
        return stored | {"tasks": stored.get("tasks", {}) | {f"{done:04d}": task}}

    def selection(self, labels: np.ndarray, ends: tuple[int, ...]) -> tuple[Any, np.ndarray]:
        # A map belongs to the last task whose class it shows, as a photo does in the protocol.
        return bisect.bisect(ends, labels.max()), labels

    def for_drawing(self, stored: dict, selection: Any, classes: int) -> tuple[dict, int]:
        if not selection:
            return {"params": stored["params"]}, 0
        task, bank = _tasks(stored)[selection - 1], _bank(stored, selection - 1)
        return {"params": _params(task, bank, np.concatenate)}, 0
