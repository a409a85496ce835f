"""Compiled programs: a bound on how many stay loaded, and a cache on disk that repairs itself."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from filit_jax.kept_memory import with_kept_memory

# On a CPU a drawing program holds some 200 memory maps, and Linux allows a process 65,530.
MAX_PROGRAMS = 16

# Left alone, XLA times several GPU kernels and keeps the fastest. Two processes can choose
# differently, and their pictures then differ in the last bit.
REPEATABLE_ON_GPU = {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}


def bounded_jit(function: Callable[..., Any], static: int) -> Callable[..., Any]:
    """Compiles `function` as `jax.jit` does, but keeps only the `MAX_PROGRAMS` last used.

    It is for functions whose shapes come from users' pictures. The first `static` arguments are
    compiled in, and the others are pytrees of arrays. Every process compiles the same program.
    """

    @functools.lru_cache(maxsize=MAX_PROGRAMS)
    def program(constants: tuple, shapes: tuple) -> Callable[..., Any]:
        # JAX keeps a program for as long as the function lives that it was traced from.
        def specialised(*arrays: Any) -> Any:
            return function(*constants, *arrays)

        specialised.__name__ = function.__name__
        if jax.default_backend() == "cpu":
            return with_kept_memory(jax.jit(specialised, inline=True))
        on_gpu = jax.default_backend() == "gpu"
        return jax.jit(specialised, compiler_options=REPEATABLE_ON_GPU if on_gpu else None)

    def call(*arguments: Any) -> Any:
        constants, arrays = arguments[:static], arguments[static:]
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(arrays))
        return program(constants, shapes)(*arrays)

    return call


def use_disk_cache(folder: Path) -> None:
    """Keeps compiled programs in `folder`, where a damaged one is compiled and stored again."""
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    jax.config.update("jax_compilation_cache_max_size", 2**31)
    _restore_access_times(folder)
    _discard_unreadable_entries(folder)


def _restore_access_times(folder: Path) -> None:
    """JAX stores nothing more once an entry lacks its "-atime" file. An empty one reads as 0."""
    for entry in folder.glob("*-cache"):
        access_time = entry.with_name(entry.name.removesuffix("-cache") + "-atime")
        if not access_time.exists():
            with contextlib.suppress(OSError):
                access_time.touch()


def _discard_unreadable_entries(folder: Path) -> None:
    """JAX warns of an entry that it cannot load, never replaces it, and has no public hook."""
    try:
        from jax._src import compilation_cache

        read = compilation_cache.get_executable_and_time
    except (AttributeError, ImportError):  # A later JAX may move it. A test then fails.
        return

    def read_or_discard(cache_key: str, *arguments: Any, **options: Any) -> Any:
        try:
            return read(cache_key, *arguments, **options)
        except TimeoutError:  # Another process holds the cache's lock.
            raise
        except Exception:  # The decompressor and XLA each have errors of their own.
            (folder / f"{cache_key}-cache").unlink(missing_ok=True)
            return None, None

    compilation_cache.get_executable_and_time = read_or_discard  # type: ignore[assignment]
