"""Experiments: python -m filit_jax.main --config=configs/streets.py --config.data.root=DIR"""

import sys
from pathlib import Path

from absl import app, flags, logging
from ml_collections import config_flags

from filit_jax import runtime
from filit_jax.cli.reporting import reported
from filit_jax.errors import FilitError

_CONFIG = config_flags.DEFINE_config_file("config", None, "The experiment.", lock_config=True)
_WORKDIR = flags.DEFINE_string("workdir", None, "Where all is written; runs/<config> by default.")
_DRY = flags.DEFINE_bool("dry-run", False, "Print the stages and their sizes, and train nothing.")
flags.DEFINE_alias("dry_run", "dry-run")
_DETECT = flags.DEFINE_bool("distributed", False, "Join the other hosts of a Slurm job or TPU pod.")
_COORDINATOR = flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0.")
_PROCESSES = flags.DEFINE_integer("num-processes", None, "With --coordinator.")
_PROCESS = flags.DEFINE_integer("process-id", None, "With --coordinator; from 0.")
flags.mark_flag_as_required("config")


def _parse(argv: list[str]) -> list[str]:
    try:
        rest = app.parse_flags_with_usage(argv)
    except (AttributeError, KeyError, OSError, TypeError) as error:
        # ml_collections raises these for a config file that is missing or a key that is unknown.
        raise FilitError(f"The config cannot be read: {' '.join(str(error).split())}") from error
    if rest[1:]:
        raise FilitError(f"Unexpected argument {rest[1]!r}. Write flags as --name=value.")
    return rest


def _run(argv: list[str]) -> None:
    if not flags.FLAGS["verbosity"].present:
        logging.set_verbosity(logging.WARNING)  # The libraries would log every step of their work.
    runtime.tune_process()
    runtime.join_cluster(_DETECT.value, _COORDINATOR.value, _PROCESSES.value, _PROCESS.value)

    from filit_jax.experiment import protocol

    name = Path(config_flags.get_config_filename(flags.FLAGS["config"])).stem
    workdir = Path(_WORKDIR.value or f"runs/{name}").expanduser()
    if _DRY.value:
        print(protocol.dry_run(_CONFIG.value, workdir).text())
    elif results := protocol.run(_CONFIG.value, workdir):
        print(results.summary())
        sys.exit(results.forgot)


if __name__ == "__main__":
    with reported():
        app.run(_run, flags_parser=_parse)
