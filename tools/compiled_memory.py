"""Prints the memory that one device needs for a training step, by the compiler's own account.

    python -m filit_jax.tools.compiled_memory [--preset paper] [--job pretrain] [--batch 30 8 4]

It compiles for the platform that it runs on, and runs no step.
"""

import argparse

from filit_jax.config import preset
from filit_jax.training import devices
from filit_jax.training.step import parallel_step

from . import workloads


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--job", choices=["pretrain", "learn"], default="pretrain")
    parser.add_argument("--batch", type=int, nargs="+", default=[30, 8, 4], help="for each device")
    options = parser.parse_args()
    config = preset(options.preset)
    print("| Batch on a device | GB | GB with `runtime.remat` |\n| --- | --- | --- |")
    for size in options.batch:
        count = size * devices.global_batch_size(1)
        (batch,) = devices.prefetch([workloads.make_batch(config.scale.size, 151, count)])
        cells = []
        for config.runtime.remat in (False, True):
            step_config, *trees = workloads.starting_point(options.job, config, 151)
            step = parallel_step(step_config).lower(*devices.replicate(trees), batch).compile()
            memory = step.memory_analysis()
            cells.append(f"{(memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e9:.1f}")
        print(f"| {size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
