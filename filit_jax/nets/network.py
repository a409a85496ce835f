"""What training and generation need of any generator or discriminator."""

import dataclasses
from collections.abc import Hashable
from typing import Any, Self

import jax
import numpy as np
from flax import linen as nn

from filit_jax.nets import initial
from filit_jax.nets.ops import Ops
from filit_jax.nets.spectral_norm import initial_vectors

# A layer whose name ends in this has its kernel spectrally normalised.
SPECTRAL = "_sn"
_FEWEST_ROWS = 32


@dataclasses.dataclass(frozen=True)
class Mode:
    """How a network is run, as opposed to what it is.

    Attributes:
      num_classes: the rows of its tables, "unlabelled" included.
      train: normalise by the batch, and write its statistics to "batch_stats". Otherwise the
        stored statistics are used.
      axis_name: of the devices that share the batch, if it is split.
    """

    num_classes: int = 1
    ops: Ops = Ops()
    train: bool = False
    axis_name: str | None = None


class Network(nn.Module):
    """A module whose fields are its architecture, and then `mode: Mode = Mode()`."""

    def in_mode(self, mode: Mode) -> Self:
        """Returns the same architecture, to be run in `mode`."""
        return self.clone(mode=mode)

    def is_spectral(self, layer: str) -> bool:
        """Whether the kernel of the layer with this name is spectrally normalised."""
        return layer.endswith(SPECTRAL)

    def initial_variables(self, num_rows: int, size: int, random: np.random.Generator) -> dict:
        """Returns a discriminator's fresh "params" and spectral "vectors", in NumPy."""
        module = self.in_mode(Mode(num_rows))
        images = np.zeros((1, size, size, 3), np.float32)
        labels = np.zeros((1, size, size), np.int32)
        params = initial.init_params(module, random, images, labels)
        return {"params": params, "vectors": initial_vectors(random, params, self.is_spectral)}


class LabelToImage(Network):
    """Maps int32 labels [B, H, W], positions [B, H, W, 2] and noise to [B, H, W, 3] in [-1, 1].

    Its variables are "params", "batch_stats" and "modulation", which holds all that belongs to one
    class. Every leaf of "modulation" is a table with the class as axis 0.
    """

    @property
    def size_multiple(self) -> int:
        """What H and W must be multiples of."""
        raise NotImplementedError

    def sample_noise(self, keys: jax.Array, height: int, width: int) -> Any:
        """Returns each image's noise, from its own key in `keys` [B]. By default there is none."""
        return ()

    def initial_variables(self, num_rows: int, size: int, random: np.random.Generator) -> dict:
        """Returns fresh "params", "modulation" and "batch_stats", in NumPy."""
        module = self.in_mode(Mode(num_rows))
        labels = np.zeros((1, size, size), np.int32)
        positions = np.zeros((1, size, size, 2), np.float32)

        def init(key: jax.Array) -> Any:
            return module.init(key, labels, positions, module.sample_noise(key[None], size, size))

        return {"modulation": {}, "batch_stats": {}} | initial.init_variables(init, random)

    def count_parameters(self, variables: dict) -> int:
        """Returns how many trained numbers generation uses."""
        leaves = jax.tree.leaves((variables["params"], variables["modulation"]))
        return sum(leaf.size for leaf in leaves)

    def select(self, variables: dict, labels: np.ndarray) -> tuple[Hashable, np.ndarray]:
        """Returns which weights the [H, W] `labels` need, and the labels to use with those.

        By default that is the rows that the map shows. A map of older classes then runs the same
        program on the same numbers, however many classes are added.
        """
        if not variables["modulation"]:
            return (), labels
        shown = np.bincount(labels.ravel()) > 0
        # Repeated up to a power of two, so that most maps share one compiled program.
        count = max(_FEWEST_ROWS, 1 << int(shown.sum() - 1).bit_length())
        rows = np.resize(np.flatnonzero(shown), count)
        return tuple(rows.tolist()), (np.cumsum(shown, dtype=np.int32) - 1)[labels]

    def selected_variables(self, variables: dict, selection: Any) -> dict:
        """Returns the weights that `select` named."""
        rows = np.array(selection, int)
        return variables | {"modulation": jax.tree.map(lambda t: t[rows], variables["modulation"])}
