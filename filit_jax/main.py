"""Experiments: python -m filit_jax.main --config=streets --config.data.root=DIR"""

import sys
from pathlib import Path

from absl import app, flags, logging
from ml_collections import config_flags

from filit_jax import buckets, runtime
from filit_jax.cli.reporting import reported, say
from filit_jax.errors import FilitError
from filit_jax.files import local_path

_CONFIG = config_flags.DEFINE_config_file("config", None, "The experiment.", lock_config=True)
_WORKDIR = flags.DEFINE_string(
    "workdir", None, "A folder or a gs:// URL; runs/<config> by default."
)
_DRY = flags.DEFINE_bool("dry-run", False, "Print the stages and their sizes, and write nothing.")
flags.DEFINE_alias("dry_run", "dry-run")
_FORCE = flags.DEFINE_bool("force", False, "Use a work directory that holds other files.")
_DETECT = flags.DEFINE_bool("distributed", False, "Join the other hosts of a Slurm job or TPU pod.")
_COORDINATOR = flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0.")
_PROCESSES = flags.DEFINE_integer("num-processes", None, "With --coordinator.")
_PROCESS = flags.DEFINE_integer("process-id", None, "With --coordinator; from 0.")
flags.mark_flag_as_required("config")


def _config_file(name: str) -> Path:
    """Returns the user's file of that name, or else the shipped config."""
    if Path(name).is_file():
        return Path(name)
    package = Path(__file__).parent
    # A wheel has them inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.with_name("configs")
    shipped = {path.stem: path for path in folder.glob("[!_]*.py")}
    if name not in shipped:
        raise FilitError(
            f"{name}: there is no such config file. These ship: {', '.join(sorted(shipped))}."
        )
    return shipped[name]


def _with_config_path(argv: list[str]) -> list[str]:
    """Expands and checks the config's path. ml_collections reports a missing file only later."""
    argv = list(argv)
    for index, word in enumerate(argv):
        flag, equals, value = word.partition("=")
        if flag in ("--config", "-config") and (equals or argv[index + 1 :]):
            # What follows a colon is an argument of the file's `get_config`.
            path = local_path(value if equals else argv[index + 1])
            file, colon, argument = str(path).partition(":")
            path = Path(f"{_config_file(file)}{colon}{argument}")
            if equals:
                argv[index] = f"{flag}={path}"
            else:
                argv[index + 1] = str(path)
    return argv


def _parse(argv: list[str]) -> list[str]:
    argv = _with_config_path(argv)
    try:
        rest = app.parse_flags_with_usage(argv)
        _CONFIG.value.keys()  # ml_collections puts off an OSError of the file's until this use.
    except Exception as error:  # A config file is the user's own program, and can raise anything.
        cause = " ".join(str(error).split())
        raise FilitError(f"The config cannot be read: {type(error).__name__}: {cause}") from error
    if rest[1:]:
        raise FilitError(f"Unexpected argument {rest[1]!r}. Write flags as --name=value.")
    return rest


def _run(argv: list[str]) -> None:
    if not flags.FLAGS["verbosity"].present:
        logging.set_verbosity(logging.WARNING)  # The libraries would log every step of their work.
    name = Path(config_flags.get_config_filename(flags.FLAGS["config"])).stem
    workdir = _WORKDIR.value or f"runs/{name}"
    if not _DRY.value:
        runtime.tune_process(reserve_gpu=True)
    runtime.join_cluster(_DETECT.value, _COORDINATOR.value, _PROCESSES.value, _PROCESS.value)

    from filit_jax.experiment import protocol

    if _DRY.value:
        say(protocol.dry_run(_CONFIG.value, workdir, _FORCE.value).text())
    elif results := protocol.run(_CONFIG.value, workdir, _FORCE.value):
        # A bucket's files are named by their URLs, and not by this host's copies.
        summary = results.summary()
        if buckets.is_bucket(workdir):
            summary = summary.replace(str(buckets.place_of(workdir)), workdir.rstrip("/"))
        say(summary)
        sys.exit(results.forgot)


if __name__ == "__main__":
    with reported():
        app.run(_run, flags_parser=_parse)
