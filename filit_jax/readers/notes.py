"""What was left out or assumed while reading, and how users are told of it."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from filit_jax.messages import quoted, some

# What Python raises for a field of the wrong type or form.
WRONG_VALUE = (TypeError, ValueError, IndexError, AttributeError, OverflowError)


class Note(NamedTuple):
    """A sentence about one part of a file, in two halves, so that equal causes can be grouped."""

    subject: str
    predicate: str


class Unusable(Exception):
    """One element of a file cannot be used, though the rest can. The message gives the cause."""


@contextlib.contextmanager
def leaving_out(subject: str, form: str, notes: list[Note]) -> Iterator[None]:
    """Skips the rest of the block if the element `subject` is unusable, and adds why to `notes`."""
    try:
        yield
    except Unusable as error:
        notes.append(Note(subject, f"is left out: {error}."))
    except KeyError as error:
        notes.append(Note(subject, f"is left out: it lacks {quoted(error.args[0])}."))
    except WRONG_VALUE:
        notes.append(Note(subject, f"is left out: it has a value that {form} cannot have."))


def summarise(notes: Iterable[tuple[str, Note]]) -> list[str]:
    """Returns one warning for each cause, from notes that each follow the name of their file."""
    places: dict[str, list[str]] = {}
    for source, (subject, predicate) in notes:
        places.setdefault(predicate, []).append(f"{source}: {subject}")
    warnings = []
    for predicate, (first, *others) in places.items():
        likewise = f" Likewise {some(others, 3)}." if others else ""
        warnings.append(f"{first} {predicate}{likewise}")
    return warnings
