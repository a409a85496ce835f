"""Settings of the whole process. The commands apply them; importing the package changes nothing."""

import ctypes
import gc
import ipaddress
import os
import platform
import signal
import socket
import sys
import zlib

from filit_jax.errors import FilitError
from filit_jax.files import cache_folder, cache_root

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_processes_on_host = 1


def tune_process(reserve_gpu: bool = False) -> None:
    """Turns on JAX's compilation cache, and has glibc keep freed memory. Call it before JAX runs.

    On a CPU, XLA allocates its scratch memory at every call. glibc would hand such large blocks
    back to the kernel each time, and every page of them would then fault again.

    Args:
      reserve_gpu: let JAX take most of a GPU's memory at the start, which keeps a long training run
        from fragmenting it. Otherwise it takes what it needs, and other programs can use the rest.
    """
    _share_gpu(reserve_gpu)
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)

    # Importing and tracing make millions of objects, nearly all of which live on.
    gc.set_threshold(100_000)

    import jax

    from filit_jax.compilation import use_disk_cache

    # Only the main thread's heap can keep blocks that large, so that thread must make the calls.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        use_disk_cache(cache_folder("compiled"))


def _share_gpu(reserve: bool) -> None:
    if not reserve:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    elif "XLA_CLIENT_MEM_FRACTION" not in os.environ:  # JAX refuses to have both names set.
        # JAX's own 75% of a 16 GB card would leave the paper's step no room to spare.
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.9")


def join_cluster(
    detect: bool, coordinator: str | None, num_processes: int | None, process_id: int | None
) -> None:
    """Joins the other processes of a job, if asked to. Call it before JAX runs.

    Args:
      detect: let JAX find the cluster (Slurm, a TPU pod, Open MPI).
      coordinator: HOST:PORT of process 0, for a cluster that is described by hand.
      num_processes: how many there are.
      process_id: this one's number, from 0.
    """
    import jax

    on_sigterm = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
    if coordinator and num_processes is not None and process_id is not None:
        if not 0 <= process_id < num_processes:
            raise FilitError(f"The process id must be from 0 to {num_processes - 1}.")
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if _is_one_address(coordinator) else None,
        )
    elif (coordinator, num_processes, process_id) != (None, None, None):
        raise FilitError(
            "Give the coordinator, the number of processes and the process id together."
        )
    elif detect:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise FilitError(f"No cluster was found ({error}). Name a coordinator.") from error
    else:
        return
    # JAX has just installed a handler that only notes the signal, for a check that we never make.
    signal.signal(signal.SIGTERM, on_sigterm)
    _avoid_one_sided_cache()
    _count_neighbours()


def _avoid_one_sided_cache() -> None:
    """Turns our compilation cache off on a cluster of GPUs. A user's own may be a shared one.

    Only process 0 fills the cache, and the processes divide a program's autotuning among them. If
    process 0 found the program in its cache, the others would wait for its part for ever.
    """
    import jax

    is_ours = jax.config.values["jax_compilation_cache_dir"] == str(cache_root() / "compiled")
    if is_ours and jax.default_backend() == "gpu":
        jax.config.update("jax_compilation_cache_dir", None)


def _count_neighbours() -> None:
    import numpy as np
    from jax.experimental import multihost_utils

    global _processes_on_host
    host = np.uint32(zlib.crc32(socket.gethostname().encode()))
    _processes_on_host = int((multihost_utils.process_allgather(host) == host).sum())


def processes_on_host() -> int:
    """How many of the job's processes share this host's disk and memory."""
    return _processes_on_host


def in_cluster() -> bool:
    """Whether this process is one of several. It does not import JAX to find out."""
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def is_silent_process() -> bool:
    """Whether another process of the cluster speaks for this one."""
    return in_cluster() and sys.modules["jax"].process_index() > 0


def _is_one_address(coordinator: str) -> bool:
    # A host's own name often resolves to loopback on that host, where no other could reach it.
    host = coordinator.rpartition(":")[0].strip("[]")
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return True
