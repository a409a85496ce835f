"""Times generation and both training steps against PyTorch, compiled in both precisions.

    python -m filit_jax.tools.benchmark [--jobs generate pretrain learn scaling] [--preset paper]

Each contestant has a process of its own, and takes turns with the first, so that a change in the
machine's speed reaches both. Run it on a quiet machine. It needs the `torch` extra and a C++
compiler, on Linux or macOS. Compiling PyTorch's steps takes some minutes each.
"""

import argparse
import contextlib
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from filit_jax import runtime
from filit_jax.config import override, preset

_JOBS = {"generate": "Generation", "pretrain": "Pre-training step", "learn": "Learning step"}
# What `runtime.tune_process` does for our commands. PyTorch gains as much from it.
_TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
_ROUNDS = 5
_SECONDS_EACH = 10
# Does a job once, and returns its seconds and the process's peak bytes.
_Runner = Callable[[], tuple[float, int]]


class Contestant(NamedTuple):
    """One way to do a job. `system` is "api", "command", "compiled", "eager" or "figure"."""

    system: str
    precision: str
    classes: int = 151
    zoom: int = 1

    @property
    def ours(self) -> bool:
        return self.system in ("api", "command")


_TITLES = {
    "api": "Ours, through the Python API",
    "command": "Ours, as the commands run it",
    "compiled": "`torch.compile`",
    "eager": "PyTorch, eager",
    "figure": "PyTorch, eager, in Fig. S3's form",
}


def _peak_bytes(contestant: Contestant) -> int:
    if contestant.ours:
        import jax

        if jax.default_backend() != "cpu":
            return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]
    else:
        import torch

        if torch.cuda.is_available():
            return torch.cuda.max_memory_allocated()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _serve(job: str, name: str, batch: int, contestant: Contestant) -> None:
    """Does the job for each line of the input, and answers with its seconds and peak memory."""
    if contestant.system == "command":
        runtime.tune_process()
    import jax

    from . import workloads

    config = override(preset(name), [f"runtime.precision={contestant.precision}"])
    sizes = contestant.classes, contestant.zoom * config.scale.size, batch
    work: Callable[[], Any]
    if contestant.ours:
        work = workloads.our_job(job, config, *sizes)
    else:
        jax.config.update("jax_platforms", "cpu")  # The accelerator is PyTorch's.
        work = workloads.torch_job(job, contestant.system, config, *sizes)
    for _ in sys.stdin:
        start = time.perf_counter()
        work()
        print(json.dumps([time.perf_counter() - start, _peak_bytes(contestant)]), flush=True)


class Timing(NamedTuple):
    """A contestant's median seconds, their ratio to the first's in the same heat, and its peak."""

    seconds: float
    ratio: float
    peak_bytes: int


@contextlib.contextmanager
def _started(job: str, name: str, batch: int, contestant: Contestant) -> Iterator[_Runner]:
    """Yields a function that has the contestant's process do the job once."""
    request = json.dumps([job, name, batch, contestant])
    process: Any = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.benchmark", "--serve", request],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ({} if contestant.ours else _TUNED_MALLOC),
        text=True,
    )

    def once() -> tuple[float, int]:
        print(file=process.stdin, flush=True)
        return tuple(json.loads(process.stdout.readline()))

    with process:
        once()  # It compiles.
        yield once


def _turn(once: _Runner) -> list[tuple[float, int]]:
    results = [once()]
    while sum(seconds for seconds, _ in results) < _SECONDS_EACH / _ROUNDS:
        results.append(once())
    # The first call finds the other contestant's data in the caches, and its threads awake.
    return results[1:] or results


def _median(results: list[tuple[float, int]]) -> float:
    return statistics.median(seconds for seconds, _ in results)


def race(job: str, name: str, batch: int, contestants: list[Contestant]) -> list[Timing]:
    """Times the first contestant against each other one, in a heat of their own.

    All at once would not fit in memory, since each keeps about 5 GB for a training step.
    """
    first_results = []
    timings = []
    with _started(job, name, batch, contestants[0]) as first:
        for contestant in contestants[1:]:
            with _started(job, name, batch, contestant) as other:
                rounds = [(_turn(first), _turn(other)) for _ in range(_ROUNDS)]
            firsts, others = (list(itertools.chain(*turns)) for turns in zip(*rounds, strict=True))
            ratio = _median(others) / _median(firsts)
            timings.append(Timing(_median(others), ratio, others[-1][1]))
            first_results += firsts
        first_results = first_results or _turn(first)
    return [Timing(_median(first_results), 1, first_results[-1][1]), *timings]


def _print_rows(titles: list[str], timings: list[Timing]) -> None:
    for title, (seconds, ratio, peak) in zip(titles, timings, strict=True):
        print(f"| {title} | {seconds * 1e3:,.0f} | {ratio:.2f} | {peak / 1e9:.1f} |", flush=True)


def main() -> None:
    """Prints a Markdown table for each job."""
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = [*_JOBS, "scaling"]
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--systems", nargs="+", choices=list(_TITLES), default=list(_TITLES)[:3])
    parser.add_argument("--preset", default="paper", choices=["paper", "mini", "small"])
    parser.add_argument("--batch", type=int, default=1, help="of the training steps")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        *request, contestant = json.loads(options.serve)
        job, name, batch = request
        _serve(job, name, batch, Contestant(*contestant))
        return

    from .workloads import floor_operations

    precisions = {
        "api": ["auto"],
        "command": ["auto", "float32"],
        "compiled": ["bfloat16", "float32"],
    }
    field = [
        Contestant(system, precision)
        for system in options.systems
        for precision in precisions.get(system, ["float32"])
    ]
    for job in options.jobs:
        timed = "generate" if job == "scaling" else job
        operations = floor_operations(timed, preset(options.preset), field[0].classes)
        heading = f"{_JOBS[timed]}, {operations / 1e9:,.0f} GFLOP a picture"
        print(f"\n| {heading} | ms | Times the first | Peak GB |")
        print("| --- | --- | --- | --- |")
        if job == "scaling":
            sizes = [(150, 1), (1500, 1), (150, 4)]
            titles = ["150 classes", "1,500 classes", "Four times the side"]
            scaled = [Contestant("command", "auto", *size) for size in sizes]
            _print_rows(titles, race("generate", options.preset, 1, scaled))
            continue
        titles = [f"{_TITLES[each.system]}, {each.precision}" for each in field]
        _print_rows(titles, race(job, options.preset, options.batch, field))


if __name__ == "__main__":
    main()
