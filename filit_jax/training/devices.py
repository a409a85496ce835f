"""Placing state and batches on the devices of one host or many."""

import collections
import contextlib
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from filit_jax.runtime import processes_on_host

AXIS = "batch"
_LONGEST_WAIT_MS = 2**31 - 1  # 24 days. A process that dies ends the wait at once.
_barriers = itertools.count()

Item = TypeVar("Item")
Result = TypeVar("Result")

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


def memory() -> int:
    """Returns the bytes that a device may use, the same in every process. All must call it."""
    statistics = jax.local_devices()[0].memory_stats() or {}  # A CPU has none.
    host_share = psutil.virtual_memory().total // (jax.local_device_count() * processes_on_host())
    return json_from_writer(statistics.get("bytes_limit", host_share))


def is_out_of_memory(error: Exception) -> bool:
    """Whether XLA or Python raised `error` for lack of memory."""
    text = str(error).lower()
    return isinstance(error, MemoryError) or "resource_exhausted" in text or "out of memory" in text


def replicate(tree: Any) -> Any:
    """Copies `tree` to every local device, placed as a step's output, to compile only once."""
    # The copy is made here because the CPU backend may otherwise share the caller's memory, which
    # a step would then overwrite.
    return jax.device_put(jax.tree.map(np.array, tree), _sharding())


def replica(tree: Any, device: Any) -> Any:
    """Returns one device's arrays of a replicated `tree`, without copying them."""
    index = jax.local_devices().index(device)
    return jax.tree.map(lambda array: array.addressable_data(index), tree)


def split(batch: np.ndarray) -> jax.Array:
    """Splits axis 0 of `batch` over this process's devices, for a `jax.jit` function."""
    return jax.device_put(batch, _sharding(AXIS))


def prefetch(batches: Iterable[Any], ahead: int = 2) -> Iterator[Any]:
    """Splits this process's batches over its devices, and sends them `ahead` steps early."""
    devices = jax.local_device_count()
    sharding = _sharding(AXIS)
    queue: collections.deque[Any] = collections.deque()
    for batch in batches:
        shares = jax.tree.map(lambda x: x.reshape(devices, -1, *x.shape[1:]), batch)
        queue.append(jax.device_put(shares, sharding))
        if len(queue) > ahead:
            yield queue.popleft()
    yield from queue


def map_over_devices(
    function: Callable[[Any, Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yields `function(device, item)` in order, with an item running on each local device at once.

    The device is JAX's default during the call. Which one an item gets depends only on its place.
    """
    local = jax.local_devices()
    if len(local) == 1:  # On a CPU, `runtime.tune_process` speeds up only the main thread.
        yield from (function(local[0], item) for item in items)
        return

    def call(device: Any, item: Item) -> Result:
        with jax.default_device(device):
            return function(device, item)

    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(ThreadPoolExecutor(1)) for _ in local]
        running: collections.deque[Future[Result]] = collections.deque()
        for item, (worker, device) in zip(items, itertools.cycle(zip(workers, local, strict=True))):
            running.append(worker.submit(call, device, item))
            if len(running) > 2 * len(local):
                yield running.popleft().result()
        yield from (future.result() for future in running)


def from_writer(tree: Any) -> Any:
    """Gives every process the writer's `tree`. All must call it, with trees of one shape."""
    return tree if is_alone() else multihost_utils.broadcast_one_to_all(tree)


def from_each(flag: bool) -> np.ndarray:
    """Returns each process's `flag`, bool [processes]. All must call it."""
    return np.array([flag]) if is_alone() else multihost_utils.process_allgather(np.array(flag))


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


def wait_for_all() -> None:
    """Waits until every process is here. Call it after long work that only the writer does.

    A collective would time out meanwhile, and so would JAX's own wait at the exit.
    """
    if not is_alone():
        from orbax.checkpoint.multihost import get_barrier_sync_fn

        get_barrier_sync_fn()(key=f"filit_jax_{next(_barriers)}", timeout_ms=_LONGEST_WAIT_MS)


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
