"""Fitting the training step into a device's memory, by the compiler's own count."""

import dataclasses
import logging
import math

import jax

from filit_jax.training import devices
from filit_jax.training.state import Constants, State
from filit_jax.training.step import Batch, StepConfig, parallel_step

logger = logging.getLogger(__name__)

# Over twice what the paper's networks need in float32. Asking the compiler takes time, so a batch
# that fits even at this rate is left as it is.
_AMPLE_BYTES_PER_PIXEL = 100_000
# The rest is for the batches that wait, and for gaps between allocations.
_USABLE_SHARE = 0.95


def compiled_bytes(config: StepConfig, state: State, constants: Constants, batch: Batch) -> float:
    """Returns what the step needs on each device, or infinity if it is too large to compile."""
    try:
        compiled = parallel_step(config).lower(state, constants, batch).compile()
    except jax.errors.JaxRuntimeError as error:
        if devices.is_out_of_memory(error):
            return math.inf
        raise
    memory = compiled.memory_analysis()
    fresh_outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes + fresh_outputs


def candidates(config: StepConfig, batch_size: int) -> list[StepConfig]:
    """Returns forms of the step with the same gradients, from the fastest to the smallest.

    `batch_size` is one device's. The list is short, since each has to be compiled to be measured.
    """
    whole = config.mode.ops
    quarters = dataclasses.replace(whole, micro_batch=-(-batch_size // 4))
    recomputed = dataclasses.replace(quarters, remat=True)
    smallest = dataclasses.replace(recomputed, micro_batch=1)
    return [config.with_ops(ops) for ops in dict.fromkeys([whole, quarters, recomputed, smallest])]


def fit(config: StepConfig, state: State, constants: Constants, batch: Batch) -> StepConfig:
    """Returns the fastest of `candidates` that fits, or else the smallest. Every process calls it.

    The arguments are the step's own, on the devices. A `micro_batch` that is set is kept.
    """
    _, batch_size, height, width = batch["labels"].shape
    limit = _USABLE_SHARE * devices.memory()
    ample = batch_size * height * width * _AMPLE_BYTES_PER_PIXEL
    if config.mode.ops.micro_batch or ample < limit:
        return config
    for candidate in candidates(config, batch_size):
        if compiled_bytes(candidate, state, constants, batch) <= limit:
            break
    if candidate != config:
        ops = candidate.mode.ops
        logger.info(
            "To fit %.1f GB, the step runs with runtime.micro_batch=%d and runtime.remat=%s.",
            *(limit / 1e9, ops.micro_batch, str(ops.remat).lower()),
        )
    return candidate
