"""PiggybackGAN (Zhai et al., 2020): a task mixes a frozen bank of filters, and adds a few to it."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from filit_jax.methods.baselines.layers import Layer, coloured, instance_norm
from filit_jax.methods.baselines.patchgan import PatchGAN, PatchOutput, l1, least_squares
from filit_jax.model.model import Model
from filit_jax.nets.network import LabelToImage, Mode, Network
from filit_jax.training.method import Fake, Loss, Method, Partition, StepInputs
from filit_jax.training.state import State

_PIXEL_WEIGHT = 10
# In training the bank is padded with zeros for this many tasks, so that they share one program.
_TASKS_AT_ONCE = 8


def _base(params: dict) -> dict:
    return {name: layer for name, layer in params.items() if name != "tasks"}


def _bank(params: dict, tasks: Sequence[str]) -> dict:
    """Returns each layer's [k, k, C, filters]: the base's, then the free ones of these tasks."""
    return {
        name: np.concatenate(
            [layer["kernel"], *(params["tasks"][t][name]["free"] for t in tasks)], -1
        )
        for name, layer in _base(params).items()
    }


def _task_params(task: dict, bank: dict, join: Any) -> dict:
    return {
        name: {"kernel": join([own["free"], bank[name] @ own["mix"]], -1), "bias": own["bias"]}
        for name, own in task.items()
    }


def task_name(first_row: int) -> str:
    """A task's weights lie in `params["tasks"]`, under the row of its first class."""
    return f"{first_row:05d}"


class ResNetGenerator(LabelToImage):
    """The generator of Johnson et al. (2016), on a coloured label map. It takes no noise."""

    width: int
    blocks: int
    mode: Mode = Mode()

    @property
    def size_multiple(self) -> int:
        return 4

    def select(self, variables: dict, labels: np.ndarray) -> tuple[Hashable, np.ndarray]:
        # A map belongs to the last task whose class it shows, as a photo does in the protocol.
        tasks = sorted(variables["params"].get("tasks", ()))
        return tuple(task for task in tasks if int(task) <= labels.max()), labels

    def selected_variables(self, variables: dict, selection: Any) -> dict:
        params = jax.device_get(variables["params"])
        if not selection:
            return variables | {"params": _base(params)}
        *earlier, task = selection
        own = _task_params(params["tasks"][task], _bank(params, earlier), np.concatenate)
        return variables | {"params": own}

    @nn.compact
    def __call__(self, labels: jax.Array, positions: jax.Array, noise: Any) -> jax.Array:
        def unit(x: jax.Array, widths: int, size: int, kind: str) -> jax.Array:
            layer = Layer(widths * self.width, size, self.mode.ops, kind, size // 2)
            return instance_norm(layer(x))

        x = nn.relu(unit(coloured(labels), 1, 7, "reflect"))
        for widths in (2, 4):
            x = nn.relu(unit(x, widths, 3, "halve"))
        for _ in range(self.blocks):
            x += unit(nn.relu(unit(x, 4, 3, "reflect")), 4, 3, "reflect")
        for widths in (2, 1):
            x = nn.relu(unit(x, widths, 3, "double"))
        return jnp.tanh(Layer(3, 7, self.mode.ops, "reflect", 3)(x).astype(jnp.float32))


class PairDiscriminator(Network):
    """A PatchGAN that sees the image beside its coloured label map."""

    width: int
    halvings: int
    mode: Mode = Mode()

    @nn.compact
    def __call__(self, images: jax.Array, labels: jax.Array) -> PatchOutput:
        return PatchGAN(self.width, self.halvings, False, self.mode.ops)(images, coloured(labels))


@dataclasses.dataclass(frozen=True)
class Piggyback(Method):
    """Least-squares and pixel losses on pairs.

    Attributes:
      free_share: of each layer's filters that a task trains freely.
    """

    betas: tuple[float, float] = (0.5, 0.999)
    free_share: float = 0.25

    def num_rows(self, num_classes: int) -> int:
        return 1  # It is shown colours, and has no use for label channels.

    def g_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        return Loss.sum_of(
            g_adversarial=least_squares(on_fake.scores, True),
            g_pixels=_PIXEL_WEIGHT * l1(fake.images, inputs.real),
        )

    def d_loss(self, d: dict, fake: Fake, on_fake: Any, inputs: StepInputs) -> Loss:
        on_real = self.discriminate(d, inputs.real, inputs)
        return Loss.sum_of(
            d_real=least_squares(on_real.scores, True) / 2,
            d_fake=least_squares(on_fake.scores, False) / 2,
        )

    def generator_variables(self, trained: dict, frozen: dict) -> dict:
        if not frozen:
            return trained
        with jax.default_matmul_precision("highest"):  # As NumPy mixes them for drawing.
            return {"params": _task_params(trained["task"], frozen["bank"], jnp.concatenate)}

    def _free(self, layer: dict) -> int:
        return math.ceil(self.free_share * len(layer["bias"]))

    def partition(self, model: Model, first_new: int, seed: int) -> Partition:
        parts = super().partition(model, first_new, seed)
        if not first_new:
            return parts
        earlier = sorted(model.params.get("tasks", ()))
        bank = _bank(model.params, earlier)
        task = {}
        for name, layer in _base(model.params).items():
            free = self._free(layer)
            spare = free * (-(len(earlier) + 1) % _TASKS_AT_ONCE)
            bank[name] = np.pad(bank[name], [(0, 0)] * 3 + [(0, spare)])
            # The task begins as the base's very network: a few shots cannot train one from noise.
            mix = np.eye(bank[name].shape[-1], len(layer["bias"]), dtype=np.float32)[:, free:]
            task[name] = {"free": layer["kernel"][..., :free], "mix": mix, "bias": layer["bias"]}
        return dataclasses.replace(parts, g={"task": task}, frozen_g={"bank": bank})

    def merge(self, model: Model, g: dict, state: State, first_new: int) -> Model:
        if first_new:
            tasks = model.params.get("tasks", {})
            bank = _bank(model.params, sorted(tasks))
            task = {
                name: own | {"mix": own["mix"][: bank[name].shape[-1]]}
                for name, own in g["task"].items()
            }
            g = {"params": model.params | {"tasks": tasks | {task_name(first_new): task}}}
        return super().merge(model, g, state, first_new)

    def parameter_counts(self, size: int, class_counts: Sequence[int]) -> list[int]:
        variables = self.generator.initial_variables(1, size, np.random.default_rng(0))
        counts = [self.generator.count_parameters(variables)]
        for earlier in range(len(class_counts) - 1):
            counts.append(counts[-1])
            for layer in variables["params"].values():
                filters = len(layer["bias"])
                free = self._free(layer)
                mix = (filters + earlier * free) * (filters - free)
                counts[-1] += layer["kernel"][..., :free].size + mix + filters
        return counts
