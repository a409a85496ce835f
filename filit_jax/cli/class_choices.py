"""The options that name classes: `--class NAME[=OTHER]` and `--colour CLASS=#RRGGBB`."""

from collections.abc import Sequence

from filit_jax.data.classes import class_key, with_prefix
from filit_jax.errors import FilitError
from filit_jax.model.model import Model


def parse_choices(
    choices: Sequence[str], names: Sequence[str], prefix: str | None
) -> dict[str, str]:
    """Maps each chosen class of the data's `names` to its name in the model.

    NAME may leave out the `prefix`. A name that the data lacks is kept, for the caller to refuse.
    """
    known = {class_key(name): name for name in names}

    def find(name: str) -> str | None:
        if class_key(name) in known or not name.strip():
            return known.get(class_key(name))
        return known.get(class_key(f"{prefix.strip()}/{name.strip()}")) if prefix else None

    wanted: dict[str, str] = {}
    for choice in choices:
        given = choice
        other = ""
        if not find(choice):  # A class's own name may hold "=".
            given, _, other = choice.partition("=")
        name = find(given) or with_prefix([given.strip()], prefix)[0]
        other = other.strip() or name
        if class_key(wanted.setdefault(name, other)) != class_key(other):
            raise FilitError(
                f"--class gives {name!r} two names, {wanted[name]!r} and {other!r}. Choose one."
            )
    return wanted


def parse_colours(choices: Sequence[str], model: Model) -> dict[str, list[int]]:
    """Returns the `colours` of `Model.generate`, as a manifest records them."""
    colours: dict[str, list[int]] = {}
    for choice in choices:
        name, equals, colour = choice.rpartition("=")
        if not equals:
            raise FilitError(f"--colour takes CLASS=#RRGGBB, not {choice!r}.")
        ((row, rgb),) = model.colours_by_row({name.strip(): colour}).items()
        if colours.setdefault(model.classes[row], list(rgb)) != list(rgb):
            raise FilitError(f"--colour gives {model.classes[row]!r} two colours. Choose one.")
    return colours
