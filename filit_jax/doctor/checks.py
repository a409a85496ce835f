"""The checks themselves. `examination` runs each visit in a process of its own:

python -m filit_jax.doctor.checks first|second FOLDER
"""

import dataclasses
import functools
import json
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from ml_collections import ConfigDict

from filit_jax import runtime
from filit_jax.api import training
from filit_jax.config import preset
from filit_jax.doctor import samples
from filit_jax.doctor.examination import FAILED, INFORMATION, PASSED, SKIPPED, Finding
from filit_jax.model import file
from filit_jax.model.model import Model
from filit_jax.nets.ops import Ops
from filit_jax.tensors import digest
from filit_jax.training import devices, memory
from filit_jax.training.step import gradients, parallel_step

Result = tuple[str, str]  # A status, and what was found.

_CLASSES = 4
# The largest relative error of the gradients that rounding explains.
_TOLERANCE = {"float32": 2e-3, "bfloat16": 0.15}
_PAPER_BATCH_PER_DEVICE = 4
_TIMED_STEPS = 5


def describe_devices() -> Result:
    """Says what JAX found."""
    local = jax.local_devices()
    client = " ".join(local[0].client.platform_version.split())
    return (
        INFORMATION,
        f"{len(local)} x {local[0].device_kind}, {devices.memory() / 1e9:.1f} GB each ({client})",
    )


@functools.cache
def _first_step(generator: str) -> Any:
    return samples.first_step(samples.small_config(generator), _CLASSES, 2 * jax.device_count())


@functools.cache
def _gradients(generator: str, ops: Ops, device_count: int) -> list[np.ndarray]:
    """Returns the generator's and the discriminator's, each as one vector."""
    trainer, batch = _first_step(generator)
    step = jax.pmap(
        functools.partial(gradients, trainer.config.with_ops(ops)),
        devices.AXIS,
        in_axes=(None, None, 0),
        out_axes=None,
        devices=jax.devices()[:device_count],
    )
    shares = jax.tree.map(lambda x: x.reshape(device_count, -1, *x.shape[1:]), batch)
    both = jax.device_get(step(trainer.initial_state(), trainer.constants, shares)[:2])
    return [np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)]) for tree in both]


def _against_plain_form(generator: str, ops: Ops, device_count: int) -> Result:
    pairs = zip(
        _gradients(generator, ops, device_count), _gradients(generator, Ops(), 1), strict=True
    )
    error = np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs])
    limit = _TOLERANCE[ops.dtype]
    return (
        PASSED if error <= limit else FAILED,
        f"gradients differ by {error:.1e} in {ops.dtype}; the limit is {limit:g}",
    )


def step_against_plain_form(generator: str) -> Result:
    """Compares this platform's step, in micro-batches, with the plain one in float32."""
    ops = _first_step(generator)[0].config.mode.ops
    return _against_plain_form(generator, dataclasses.replace(ops, micro_batch=1), 1)


def one_device_against_all(generator: str) -> Result:
    """Compares the gradients of one batch, whole and split over the devices."""
    if jax.device_count() == 1:
        return SKIPPED, "there is one device"
    return _against_plain_form(generator, Ops(), jax.device_count())


def save_and_resume(folder: Path) -> Result:
    """Compares a run that was stopped after 2 steps with an unbroken one."""
    train = functools.partial(
        training.train, samples.patches(_CLASSES), samples.small_config("FILIT")
    )
    stopped = train(steps=2, workdir=folder / "work")
    begun_at = []
    resumed = train(steps=4, workdir=folder / "work", watch=lambda now: begun_at.append(now.step))
    unbroken = train(steps=4)
    if begun_at[0] != 2:
        return FAILED, f"it began at step {begun_at[0]}, and not at 2"
    if digest(resumed.tensors()) == digest(unbroken.tensors()):
        return PASSED, "the same bytes as an unbroken run"
    # A GPU adds in an order that varies, so two runs need only be close.
    before, after, expected = (ravel_pytree(m.params)[0] for m in (stopped, resumed, unbroken))
    error = np.linalg.norm(after - expected) / np.linalg.norm(before - expected)
    is_close = error < 0.5 and jax.default_backend() != "cpu"
    return (
        PASSED if is_close else FAILED,
        f"off an unbroken run by {error:.1e} of two steps' change",
    )


def _older_pictures(model: Model) -> np.ndarray:
    return model.generate([pair.labels() for pair in samples.patches(_CLASSES).pairs])


def draw_then_learn(generator: str, folder: Path) -> None:
    """Keeps a base's pictures, and the model that has learned one more class."""
    config = samples.small_config(generator)
    base = training.train(samples.patches(_CLASSES), config, steps=0)
    np.save(folder / f"{generator}.npy", _older_pictures(base))
    grown = training.learn(base, samples.patches(_CLASSES + 1), config, steps=2, donor="class 1")
    file.save(grown, folder / f"{generator}.safetensors")


def zero_forgetting(generator: str, folder: Path) -> Result:
    """Draws the pictures of `draw_then_learn` again, with a program that is compiled afresh."""
    before = np.load(folder / f"{generator}.npy")
    after = _older_pictures(file.load(folder / f"{generator}.safetensors"))
    changed = np.count_nonzero(before != after)
    if not np.ptp(before):
        return FAILED, "the pictures are flat"
    return FAILED if changed else PASSED, f"{changed:,} of {before.size:,} bytes changed"


def speed_and_memory(config: ConfigDict) -> Result:
    """Times a pre-training step of ADE20K's 151 classes on all devices, with random weights."""
    batch_size = _PAPER_BATCH_PER_DEVICE * jax.device_count()
    trainer, batch = samples.first_step(config, 151, batch_size)
    (batch,) = devices.prefetch([batch])
    state, constants = devices.replicate((trainer.initial_state(), trainer.constants))
    fitted = memory.fit(trainer.config, state, constants, batch)
    needed = memory.compiled_bytes(fitted, state, constants, batch)
    if needed > devices.memory():
        return SKIPPED, f"it needs {needed / 1e9:.1f} GB on each device"
    step = parallel_step(fitted)
    state, losses = jax.block_until_ready(step(state, constants, batch))
    start = time.perf_counter()
    for _ in range(_TIMED_STEPS):
        state, losses = step(state, constants, batch)
    is_finite = np.isfinite(jax.tree.leaves(jax.device_get(losses))).all()
    rate = _TIMED_STEPS * batch_size / (time.perf_counter() - start)
    ops = fitted.mode.ops
    found = (
        f"{rate:.1f} photos a second, {needed / 1e9:.1f} GB a device; batch {batch_size}, "
        f"{ops.name}, micro_batch={ops.micro_batch}, remat={ops.remat}"
    )
    return (PASSED, found) if is_finite else (FAILED, f"the loss is not finite; {found}")


def the_papers_step() -> Result:
    """Measures it on an accelerator."""
    if jax.default_backend() == "cpu":
        return SKIPPED, "a CPU would take minutes"
    return speed_and_memory(preset("paper"))


def _checks(visit: str, folder: Path) -> Iterator[tuple[str, Callable[[], Result | None]]]:
    partial = functools.partial
    if visit == "first":
        yield "Devices", describe_devices
        for name in samples.GENERATORS:
            yield f"{name}: the step against the plain form", partial(step_against_plain_form, name)
            yield f"{name}: one device against all", partial(one_device_against_all, name)
            yield f"{name}: learning a class", partial(draw_then_learn, name, folder)
        yield "A save and a resume", partial(save_and_resume, folder)
    else:
        for name in samples.GENERATORS:
            yield (
                f"{name}: zero forgetting in another process",
                partial(zero_forgetting, name, folder),
            )
        yield "The paper's step", the_papers_step


def main() -> None:
    """Prints each finding as a line of JSON. A check that raises fails, and the others go on."""
    visit, folder = sys.argv[1:]
    runtime.tune_process()
    # A cached program would hide a compiler that chooses differently in each process.
    jax.config.update("jax_enable_compilation_cache", False)
    for name, check in _checks(visit, Path(folder)):
        try:
            result = check()
        except Exception as error:
            result = FAILED, " ".join(traceback.format_exception_only(error)[-1].split())[:400]
        if result:
            print(json.dumps(Finding(name, *result)), flush=True)


if __name__ == "__main__":
    main()
