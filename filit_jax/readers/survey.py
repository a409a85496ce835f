"""A whole data set, divided into its parts and checked."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

from filit_jax.data.classes import with_prefix
from filit_jax.errors import FilitError
from filit_jax.messages import counted, printable, some
from filit_jax.readers.checks import Checked, check_pairs
from filit_jax.readers.formats.detection import list_data
from filit_jax.readers.formats.listing import Item, Listing, Unreadable
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.tree import Blob, File


@dataclasses.dataclass(frozen=True)
class Survey:
    """The pairs at `path`, listed but not yet decoded.

    Attributes:
      parts: for "train" and "test", or "" alone if unsplit, what the data itself calls that part.
    """

    path: Path
    listing: Listing
    parts: dict[str, str]

    @classmethod
    def of(cls, path: str | Path) -> "Survey":
        """Lists the data at `path`, in whatever format. It fails where nothing pairs up."""
        path = Path(path).expanduser()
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
        owners: dict[Blob, Item] = {}
        for item in listing.items:
            if item.photo and item.part in parts.values():
                other = owners.setdefault(item.photo, item)
                if other is not item:
                    both = f"{printable(other.source)} and {printable(item.source)}"
                    listing.errors.append(f"{item.photo}: is labelled by both {both}. Keep one.")
        return cls(path, listing, parts)

    def items(self, part: str) -> list[Item]:
        """Returns the pairs of one of `parts`."""
        return [item for item in self.listing.items if item.photo and item.part == self.parts[part]]

    def holds(self, file: Path) -> bool:
        """Tells whether `file` is the photo or the label map of a pair."""
        if not file.exists():
            return False
        photos = [item.photo.path for item in self.listing.items if isinstance(item.photo, File)]
        paths = [*photos, *(item.source for item in self.listing.items)]
        return any(path.exists() and path.samefile(file) for path in paths)

    def choose(self, part: str) -> str:
        """Returns the one of `parts` that answers a request for `part`."""
        wanted = {"train": "train", "val": "test", "test": "test"}.get(place_of(part).part)
        if wanted is None:
            raise FilitError(f'The part must be "train" or "test", not "{printable(part)}".')
        if wanted in self.parts:
            return wanted
        named = self.parts.get("") or place_of(self.path.resolve().stem).part
        if "" in self.parts and (wanted == "train" or named in ("val", "test")):
            return ""
        raise FilitError(f"{printable(self.path)}: has no test part.")

    def orphans(self, without: Collection[str] = ()) -> tuple[list[str], list[str]]:
        """Returns the maps with no photo and the photos with no map, but for those parts."""
        maps = [
            _describe(item)
            for item in self.listing.items
            if not (item.photo or item.part in without or isinstance(item.labels, Unreadable))
        ]
        return maps, [str(file) for part, file in self.listing.lone_photos if part not in without]

    def check(self, part: str, prefix: str | None = None) -> Checked:
        """Decodes and checks one of `parts`, or recalls what the index knows of it."""
        listing, where = self.listing, printable(self.path)
        checked = check_pairs(listing, self.items(part), where, f"{self.path.resolve()} {part}")
        dataset = checked.dataset.renamed(with_prefix(checked.dataset.classes, prefix))
        # Orphans in another part are reported with that part.
        elsewhere = set(self.parts.values()) - {self.parts[part]}
        warnings = [*listing.warnings, *checked.warnings]
        maps, photos = self.orphans(elsewhere)
        if maps:
            warnings.append(
                f"Left out {counted(len(maps), 'label map')} with no photo: {some(maps)}."
            )
        if photos:
            count = counted(len(photos), "photo")
            warnings.append(f"Left out {count} with no label map: {some(photos)}.")
        used = set(self.parts.values())
        if outside := [
            item.source for item in listing.items if item.photo and item.part not in used
        ]:
            count = counted(len(outside), "pair")
            warnings.append(f"Left out {count} in neither part, such as {printable(outside[0])}.")
        totals = dataset.pixels.sum(axis=0)
        empty = [
            name for name, total in zip(dataset.classes[1:], totals[1:], strict=True) if not total
        ]
        if empty and not checked.errors and part != "test":
            warnings.append(
                f"{where}: no pixels for {counted(len(empty), 'class')}: {some(empty)}."
            )
        return Checked(dataset, [*listing.errors, *checked.errors], warnings)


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
