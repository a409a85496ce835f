"""The errors that users are meant to see."""


class FilitError(Exception):
    """Something that the user can put right. The message names the file and the cause."""
