"""Prints the memory that one device needs for a training step, by the compiler's own account.

    python -m filit_jax.tools.compiled_memory [--preset paper] [--job pretrain] [--batch 30]

It compiles each form of the step that a run would try, and runs none. The compiler is that of the
platform that it runs on. `--forms gpu` has a CPU's compile the operations that a GPU is given.
"""

import argparse

from filit_jax.config import preset
from filit_jax.nets import choose_ops
from filit_jax.training import devices, memory

from . import workloads


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--job", choices=["pretrain", "learn"], default="pretrain")
    parser.add_argument("--batch", type=int, nargs="+", default=[30], help="for each device")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--forms", choices=["cpu", "gpu", "tpu"])
    options = parser.parse_args()
    config = preset(options.preset)
    step, *trees = workloads.starting_point(options.job, config, 151)
    ops = choose_ops(options.precision, train=True, platform=options.forms)
    step = step.with_ops(ops)
    state, constants = devices.replicate(trees)
    print("| Batch on a device | `runtime.micro_batch` | `runtime.remat` | GB |")
    print("| --- | --- | --- | --- |")
    for size in options.batch:
        count = size * devices.global_batch_size(1)
        (batch,) = devices.prefetch([workloads.make_batch(config.scale.size, 151, count)])
        for form in reversed(memory.candidates(step, size)):
            needed = memory.compiled_bytes(form, state, constants, batch)
            ops = form.mode.ops
            cells = size, ops.micro_batch_size(size), ops.remat, f"{needed / 1e9:.1f}"
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
