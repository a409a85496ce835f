"""Placing state and batches on the devices of one host or many."""

import collections
import json
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "batch"

logger = logging.getLogger(__name__)


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec(*axes))


def is_writer() -> bool:
    """Whether this is the one process of the job that writes files."""
    return jax.process_index() == 0


def is_alone() -> bool:
    """Whether the job has only this process."""
    return jax.process_count() == 1


def global_batch_size(wanted: int) -> int:
    """Rounds a batch size up to a multiple of the job's devices."""
    devices = jax.device_count()
    size = -(-wanted // devices) * devices
    if size != wanted:
        logger.info("The batch of %d is rounded up to %d, for %d devices.", wanted, size, devices)
    return size


def replicate(tree: Any) -> Any:
    """Copies `tree` to every local device, placed as a step's output, to compile only once."""
    # The copy is made here because the CPU backend may otherwise share the caller's memory, which
    # a step would then overwrite.
    return jax.device_put(jax.tree.map(np.array, tree), _sharding())


def prefetch(batches: Iterable[Any], ahead: int = 2) -> Iterator[Any]:
    """Splits this process's batches over its devices, and sends them `ahead` steps early."""
    devices = jax.local_device_count()
    sharding = _sharding(AXIS)
    queue: collections.deque[Any] = collections.deque()
    for batch in batches:
        split = jax.tree.map(lambda x: x.reshape(devices, -1, *x.shape[1:]), batch)
        queue.append(jax.device_put(split, sharding))
        if len(queue) > ahead:
            yield queue.popleft()
    yield from queue


def from_writer(tree: Any) -> Any:
    """Gives every process the writer's `tree`. All must call it, with trees of one shape."""
    return tree if is_alone() else multihost_utils.broadcast_one_to_all(tree)


def any_process(flag: bool) -> bool:
    """Whether `flag` is true in any process. All must call it."""
    if is_alone():
        return flag
    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def to_host(tree: Any) -> Any:
    """Returns NumPy copies that stay valid after the device's arrays are donated."""
    return jax.tree.map(np.array, jax.device_get(tree))


def pace(result: Any) -> None:
    """On a CPU, waits for a step. Running ahead gains nothing there, and would delay a stop."""
    if jax.default_backend() == "cpu":
        jax.block_until_ready(result)


def shard() -> tuple[int, int]:
    """This process's number, and the number of processes."""
    return jax.process_index(), jax.process_count()


def leave_cluster() -> None:
    """Lets the other processes end, where the writer has long work of its own to do."""
    if jax.distributed.is_initialized():
        jax.distributed.shutdown()


def bytes_from_writer(content: bytes) -> bytes:
    """Gives every process the writer's bytes. All must call it."""
    if is_alone():
        return content
    size = from_writer(np.int32(len(content)))
    array = np.frombuffer(content, np.uint8) if is_writer() else np.zeros(size, np.uint8)
    return from_writer(array).astype(np.uint8).tobytes()


def json_from_writer(value: Any) -> Any:
    """The same for a value that JSON can hold."""
    return json.loads(bytes_from_writer(json.dumps(value).encode()))
