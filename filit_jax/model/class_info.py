"""What a model knows of a class besides its rows, and how that refers to other classes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from filit_jax.data.classes import class_key, clean_name
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.model import records

# Without a limit, N classes that share photos would store N * N names.
MAX_LEARNED_BESIDE = 32


@dataclasses.dataclass(frozen=True)
class ClassInfo:
    """What a model knows of a class besides its rows.

    Attributes:
      added: it was learned after the base.
      seen: it had pixels in training. The rows of a class that had none are untrained.
      donor: the base class whose rows it started from.
      learned_beside: the other added classes in the shots that showed it.
      blended_from: the classes that it is a mix of.
      learned_beside_more: its shots showed more added classes than `learned_beside` has room for.
      renamed_from: its name in the shots, if the model had another class of that name.
      continues: the added classes whose rows it was trained on from, the latest first.
      material: it ran past the frame in its shots, and so was learned as a surface.
    """

    name: str
    added: bool = False
    seen: bool = True
    donor: str | None = None
    learned_beside: tuple[str, ...] = ()
    blended_from: tuple[str, ...] = ()
    learned_beside_more: bool = False
    renamed_from: str | None = None
    continues: tuple[str, ...] = ()
    material: bool = False

    def header(self) -> dict[str, Any]:
        """Returns the record as a file stores it."""
        return records.to_header(self, records.CLASS_FIELDS)

    def beside(self, names: Sequence[str]) -> "ClassInfo":
        """Returns the record as learned beside `names`, of which it lists the first few."""
        return dataclasses.replace(
            self,
            learned_beside=tuple(names[:MAX_LEARNED_BESIDE]),
            learned_beside_more=self.learned_beside_more or len(names) > MAX_LEARNED_BESIDE,
        )

    def naming_only(self, kept: Callable[[str], bool]) -> "ClassInfo":
        """Returns the record without the other classes' names whose `class_key` is not `kept`."""
        keeps_old_name = self.renamed_from and kept(class_key(self.renamed_from))
        return dataclasses.replace(
            self,
            learned_beside=tuple(name for name in self.learned_beside if kept(class_key(name))),
            blended_from=tuple(name for name in self.blended_from if kept(class_key(name))),
            continues=tuple(name for name in self.continues if kept(class_key(name))),
            renamed_from=self.renamed_from if keeps_old_name else None,
        )


def check_names(infos: Sequence[ClassInfo], source: object) -> None:
    """Refuses a name that a file may not hold. Saving and loading both apply this."""
    names: set[str] = set()
    for info in infos:
        names.update([info.name], info.learned_beside, info.blended_from, info.continues)
        if info.renamed_from is not None:
            names.add(info.renamed_from)
    for name in names:
        if (clean := clean_name(name, source)) != name:
            raise FilitError(f"{source}: the class name {quoted(name)} must be {quoted(clean)}.")


def namesakes(infos: Sequence[ClassInfo]) -> dict[str, list[str]]:
    """Maps a `class_key` to the added classes that label maps may still call by that name.

    Those were renamed from it, or are named after it, as "car/vintage" and "shop/car" are.
    """
    found: dict[str, list[str]] = {}
    for info in infos:
        if info.added and not info.blended_from:
            former = [info.renamed_from] if info.renamed_from else []
            if "/" in info.name:
                former += [info.name.rpartition("/")[0], info.name.rpartition("/")[2]]
            for key in set(map(class_key, former)):
                found.setdefault(key, []).append(info.name)
    return found
