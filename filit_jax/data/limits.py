"""The sizes past which input is refused. docs/data.md states them."""

from filit_jax.errors import FilitError

MAX_PIXELS = 80_000_000
MAX_CLASSES = 4096
MAX_NAME_LENGTH = 200
MAX_FILES = 1_000_000
MAX_FILE_BYTES = 512 * 2**20
MAX_CLASS_LIST_BYTES = 2**20
MAX_UNPACKED_BYTES = 64 * 2**30
MAX_OUTLINE_PIXELS = 5_000_000


def check_size(source: object, width: int, height: int) -> None:
    """Refuses a picture by its stated size, before any memory is set aside for it."""
    if min(width, height) < 1:
        raise FilitError(f"{source}: a size of {width} x {height} holds no pixels.")
    if width * height > MAX_PIXELS:
        raise FilitError(
            f"{source}: {width} x {height} is over the limit of {MAX_PIXELS // 10**6} megapixels."
        )
