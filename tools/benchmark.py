"""Times generation and both training steps, against the PyTorch baseline and the machine's floor.

    python -m tools.benchmark [--jobs generate pretrain learn scaling commands] [--preset paper]

Each figure comes from a process of its own, so that its peak memory is its own. Run it on a quiet
machine. It needs the `torch` extra, on Linux or macOS.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filit_jax import runtime
from filit_jax.config import preset

_JOBS = {"generate": "Generation", "pretrain": "Pre-training step", "learn": "Learning step"}
_FORMS = {"figure": "PyTorch, Fig. S3's form", "factored": "PyTorch, factored"}


def _seconds(*calls: Callable[[], Any], budget: float = 4.0) -> list[float]:
    """Each call's median time after a warm-up, taking turns, over at least three rounds."""
    rounds: list[list[float]] = []
    while len(rounds) < 4 or sum(map(sum, rounds[1:])) < budget:
        rounds.append([])
        for call in calls:
            start = time.perf_counter()
            call()
            rounds[-1].append(time.perf_counter() - start)
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def _peak_bytes(form: str) -> int:
    if form in _FORMS:
        import torch

        if torch.cuda.is_available():
            return torch.cuda.max_memory_allocated()
    else:
        import jax

        if jax.default_backend() != "cpu":
            return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _measure(
    job: str, form: str, name: str, classes: list[int], size: int, batch: int
) -> dict[str, Any]:
    if form not in _FORMS:
        runtime.tune_process()
    import jax
    import jax.numpy as jnp

    from filit_jax.nets import choose_ops

    from . import workloads

    config = preset(name)
    if job == "rate":
        side = 2048 if jax.default_backend() == "cpu" else 8192
        matrix = jnp.ones((side, side), choose_ops(train=True).dtype)
        product = jax.jit(jnp.matmul)
        (seconds,) = _seconds(lambda: product(matrix, matrix).block_until_ready())
        return {
            "rate": 2 * side**3 / seconds,
            "devices": jax.device_count(),
            "about": f"{jax.devices()[0].device_kind}, {matrix.dtype}, jax {jax.__version__}",
            "operations": {j: workloads.floor_operations(j, config, classes[0]) for j in _JOBS},
        }
    if form in _FORMS:
        jax.config.update("jax_platforms", "cpu")  # The accelerator is PyTorch's.
        calls = [workloads.torch_job(job, form, config, classes[0], size, batch)]
    else:
        calls = [workloads.our_job(job, config, count, size, batch) for count in classes]
    return {"seconds": _seconds(*calls), "peak": _peak_bytes(form)}


def _commands(name: str) -> list[float]:
    """Times `filit --help`, and a `filit generate` of one map that is not the first."""
    from filit_jax.model.file import save
    from filit_jax.sheets import save_png

    from . import workloads

    config = preset(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save(workloads.random_model(config, 151), folder / "model.safetensors")
        save_png(
            folder / "labels/map.png", workloads.scene(config.scale.size, 151)[1].astype("uint8")
        )
        (folder / "classes.txt").write_text(
            "".join(f"{row} class {row}\n" for row in range(1, 151))
        )

        def filit(*arguments: str) -> Callable[[], Any]:
            command = [sys.executable, "-m", "filit_jax.cli", *arguments]
            return lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)

        return _seconds(
            filit("--help"), filit("generate", "model.safetensors", "labels", "--out", "out")
        )


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*_JOBS, "scaling", "commands"]
    parser.add_argument("--jobs", nargs="+", choices=everything, default=everything)
    parser.add_argument("--forms", nargs="*", choices=list(_FORMS), default=list(_FORMS))
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--batch", type=int, default=1, help="of the training steps")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(_measure(*json.loads(options.measure))))
        return
    size = preset(options.preset).scale.size

    def measure(
        job: str, form: str = "ours", classes: tuple[int, ...] = (151,), side: int = size
    ) -> Any:
        request = json.dumps([job, form, options.preset, classes, side, options.batch])
        command = [sys.executable, "-m", f"{__package__}.benchmark", "--measure", request]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def row(what: str, seconds: float, against: float, peak: float = 0) -> None:
        memory = f"{peak / 1e9:.2f}" if peak else ""
        print(f"| {what} | {seconds * 1e3:,.0f} | {seconds / against:.2f} | {memory} |", flush=True)

    machine = measure("rate")
    print(f"{options.preset}, {size} x {size}, batch {options.batch}; {machine['about']}; ", end="")
    print(f"matrix products at {machine['rate'] / 1e9:,.0f} GFLOP/s\n")
    print("| What | ms | Times ours | Peak GB |\n| --- | --- | --- | --- |")
    for job in (job for job in _JOBS if job in options.jobs):
        ours = measure(job)
        (seconds,) = ours["seconds"]
        row(f"**{_JOBS[job]}**", seconds, seconds, ours["peak"])
        operations = machine["operations"][job] * (
            1 if job == "generate" else options.batch / machine["devices"]
        )
        row(f"its floor, {operations / 1e9:,.1f} GFLOP", operations / machine["rate"], seconds)
        for form in options.forms:
            theirs = measure(job, form)
            row(_FORMS[form], theirs["seconds"][0], seconds, theirs["peak"])
    if "scaling" in options.jobs:
        few, many = measure("generate", classes=(150, 1500))["seconds"]
        row("**Generation, 150 classes**", few, few)
        row("1,500 classes", many, few)
        large = measure("generate", classes=(150,), side=4 * size)
        row(f"{4 * size} x {4 * size}, native", large["seconds"][0], few, large["peak"])
    if "commands" in options.jobs:
        helping, drawing = _commands(options.preset)
        print(f"\n`filit --help` {helping:.2f} s; a second `filit generate` {drawing:.2f} s")


if __name__ == "__main__":
    main()
