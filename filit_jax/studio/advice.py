"""The library's messages, without the advice that only a command line can follow."""

import re

_OPTION = r"(?:--[a-z]|`filit )"
# They are removed in this order, so that a sentence keeps its other advice.
_ADVICE = (
    r" \(with the command, .*\)(?=\.$)",
    rf", or [a-z ]*{_OPTION}[a-z-]*(?=\.(?:\s|$))",
    # A whole sentence, but never the first, which gives the cause.
    rf"(?<=\.)\s(?:[A-Z][a-z ,]* )?{_OPTION}.*?\.(?=\s|$)",
)


def for_page(message: object) -> str:
    """Returns the text of an error or a warning, as the page shows it."""
    text = re.sub(r"^--class: ", "The new name: ", str(message))
    for pattern in _ADVICE:
        text = re.sub(pattern, "", text)
    # A file's name may hold bytes that are not UTF-8, which JSON cannot carry.
    return text.encode(errors="replace").decode()
