"""Users' names and paths, made fit to stand in a one-line message."""

import unicodedata
from collections.abc import Sequence

_CONTROL_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
# Persian and Indic words, and emoji, are spelt with the two joiners.
_HARMLESS = "\n\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


def printable(text: object) -> str:
    """Spells out line breaks, terminal escapes and whatever else would not show as text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def for_terminal(text: object) -> str:
    """Spells out control and bidirectional characters in lines of text."""
    return "".join(
        printable(c) if c not in _HARMLESS and unicodedata.category(c) in _CONTROL_CATEGORIES else c
        for c in str(text)
    )


def quoted(text: object) -> str:
    """Returns the start of `text`, printable and in quotes."""
    text = str(text)
    ellipsis = "..." if len(text) > 60 else ""
    return f'"{printable(text[:60])}{ellipsis}"'


def some(things: Sequence[object], shown: int = 5) -> str:
    """Lists the first few of `things` and counts the rest."""
    rest = f" and {len(things) - shown:,} more" if len(things) > shown else ""
    return ", ".join(map(printable, things[:shown])) + rest


def counted(count: int, noun: str) -> str:
    """Returns "1 photo" or "2 photos"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
