"""The errors that users are meant to see."""


class FilitError(Exception):
    """Something that the user can put right. The message names the file and the cause."""


class Diverged(FilitError):
    """A loss or a weight is not finite."""


class Interrupted(FilitError):
    """A signal stopped training, which saved its state first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def require_type(value: object, kind: type, source: str) -> None:
    """Refuses an argument of the API that is not a `kind`, such as the function `source` gives."""
    if not isinstance(value, kind):
        raise FilitError(
            f"A {kind.__name__} is needed, not a {type(value).__name__}. "
            f"filit_jax.{source}() returns one."
        )
