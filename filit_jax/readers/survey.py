"""A whole data set, divided into its parts and checked."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from filit_jax.data.classes import with_prefix
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.files import local_path
from filit_jax.messages import counted, printable, quoted, some
from filit_jax.readers.checks import Checked, check_pairs
from filit_jax.readers.formats.detection import list_data
from filit_jax.readers.formats.listing import Item, Listing, Unreadable
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.tree import Blob

# In place of a part, this asks for every pair.
ALL = "all"


@dataclasses.dataclass(frozen=True)
class Survey:
    """The pairs at `path`, listed but not yet decoded.

    Attributes:
      parts: maps "train" and "test" to the data's own parts, such as "val". Data that is not
        split has the one key "".
    """

    path: Path
    listing: Listing
    parts: dict[str, str]

    @classmethod
    def of(cls, path: str | Path) -> "Survey":
        """Lists the data at `path`, in whatever format. It fails where nothing pairs up."""
        path = local_path(path)
        return cls.from_listing(path, list_data(path))

    @classmethod
    def from_listing(cls, path: Path, listing: Listing) -> "Survey":
        """Divides a listing into parts. Only the parts that have whole pairs count."""
        found = {item.part for item in listing.items if item.photo}
        if not found:
            raise FilitError(listing.errors[0] if listing.errors else _no_pairs(path, listing))
        train = [each for each in ("train", "") if each in found][:1]
        test = [each for each in ("test", "val") if each in found][:1]
        parts: dict[str, str]
        if train and test:
            parts = {"train": train[0], "test": test[0]}
        elif train == ["train"]:
            parts = {"train": "train"}
        elif found == {"val", "test"}:
            parts = {"train": "val", "test": "test"}
        else:
            parts = {"": found.pop()}
        listing.errors += _labelled_twice(i for i in listing.items if i.part in parts.values())
        return cls(path, listing, parts)

    def items(self, part: str) -> list[Item]:
        """Returns the pairs of one of `parts`, or of `ALL`."""
        pairs = [item for item in self.listing.items if item.photo]
        return pairs if part == ALL else [item for item in pairs if item.part == self.parts[part]]

    def choose(self, part: str) -> str:
        """Returns the one of `parts` that answers a request for `part`, or `ALL`."""
        if part == ALL:
            return ALL
        wanted = {"train": "train", "val": "test", "test": "test"}.get(place_of(part).part)
        if wanted is None:
            raise FilitError(f'The part must be "train", "test" or "all", not {quoted(part)}.')
        if wanted in self.parts:
            return wanted
        named = self.parts.get("") or place_of(self.path.resolve().stem).part
        if "" in self.parts and (wanted == "train" or named in ("val", "test")):
            return ""
        raise FilitError(f"{printable(self.path)}: has no test part.")

    def orphans(self, without: Collection[str] = ()) -> tuple[list[str], list[str]]:
        """Returns the maps with no photo and the photos with no map, but not in `without`."""
        maps = [
            _describe(item)
            for item in self.listing.items
            if not (item.photo or item.part in without or isinstance(item.labels, Unreadable))
        ]
        return maps, [str(file) for part, file in self.listing.lone_photos if part not in without]

    def check(self, part: str, prefix: str | None = None, *, to_learn: bool = False) -> Checked:
        """Decodes and checks one of `parts`, or `ALL`, or recalls what the index knows of it.

        With `to_learn`, there is no warning of other parts, as `left_out` says more.
        """
        listing = self.listing
        checked = self._decode(self.items(part), part, prefix)
        errors = [*listing.errors, *checked.errors]
        warnings = [*listing.warnings, *checked.warnings]
        used = set(self.parts.values())
        if part == ALL:
            errors = list(dict.fromkeys([*errors, *_labelled_twice(listing.items)]))
        # Orphans in another part are reported with that part.
        maps, photos = self.orphans(() if part == ALL else used - {self.parts[part]})
        if maps:
            count = counted(len(maps), "label map")
            warnings.append(f"Left out {count} with no photo: {some(maps)}.")
        if photos:
            count = counted(len(photos), "photo")
            warnings.append(f"Left out {count} with no label map: {some(photos)}.")
        outside = [item.source for item in self.items(ALL) if item.part not in used]
        if outside and part != ALL and not to_learn:
            count = counted(len(outside), "pair")
            warnings.append(f"Left out {count} in neither part, such as {printable(outside[0])}.")
        shown = set(_shown(checked.dataset))
        empty = [name for name in checked.dataset.classes[1:] if name not in shown]
        if empty and not checked.errors and part != "test":
            count = counted(len(empty), "class")
            warnings.append(f"{printable(self.path)}: no pixels for {count}: {some(empty)}.")
        return Checked(checked.dataset, errors, warnings)

    def left_out(self, part: str, dataset: Dataset, prefix: str | None = None) -> str:
        """Says which photos and classes the other parts have, given `part` as `dataset`."""
        others = [] if part == ALL else [i for i in self.items(ALL) if i.part != self.parts[part]]
        if not others:
            return ""
        sizes = collections.Counter(item.part or "no part" for item in others)
        where = ", ".join(f"{count:,} in {name}" for name, count in sizes.items())
        known = set(_shown(dataset))
        elsewhere = self._decode(others, f"all but {part}", prefix).dataset
        lacking = [quoted(name) for name in _shown(elsewhere) if name not in known]
        classes = f" Only they show {counted(len(lacking), 'class')}: {some(lacking, 20)}."
        return (
            f"{printable(self.path)}: {counted(len(others), 'photo')} left out ({where}), "
            f"such as {others[0].photo}.{classes if lacking else ''}"
        )

    def _decode(self, items: list[Item], key: str, prefix: str | None) -> Checked:
        where = printable(self.path)
        checked = check_pairs(self.listing, items, where, f"{self.path.resolve()} {key}")
        dataset = checked.dataset.renamed(with_prefix(checked.dataset.classes, prefix))
        return dataclasses.replace(checked, dataset=dataset)


def _shown(dataset: Dataset) -> list[str]:
    """Returns the classes that have pixels."""
    totals = dataset.pixels.sum(axis=0)
    return [name for name, total in zip(dataset.classes[1:], totals[1:], strict=True) if total]


def _labelled_twice(items: Iterable[Item]) -> Iterator[str]:
    owners: dict[Blob, Item] = {}
    for item in items:
        if item.photo and (other := owners.setdefault(item.photo, item)) is not item:
            yield f"{item.photo}: is labelled by both {other.title} and {item.title}. Keep one."


def _describe(item: Item) -> str:
    """Names a map by its file and, where that file holds many, by its photo too."""
    alone = item.source.stem.startswith(item.map_name.rpartition("/")[2])
    return str(item.source) if alone else f"{item.source} ({item.name})"


def _no_pairs(path: Path, listing: Listing) -> str:
    advice = "Give a folder or a zip that holds the photos as well."
    if listing.lone_photos:
        advice = f"They are paired by name, and the photos are like {listing.lone_photos[0][1]}."
    example = printable(_describe(listing.items[0]))
    return f"{printable(path)}: no photo belongs to {example} or any other label map. {advice}"
