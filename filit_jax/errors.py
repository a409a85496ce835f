"""The errors that users are meant to see."""


class FilitError(Exception):
    """Something that the user can put right. The message names the file and the cause."""


class Interrupted(FilitError):
    """A signal stopped training, which saved its state first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
