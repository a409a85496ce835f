"""Class lists: the files that say which class a pixel value or a colour stands for."""

import csv
import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from filit_jax.data.classes import UNLABELLED, class_key, clean_name
from filit_jax.data.limits import MAX_CLASS_LIST_BYTES
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers.tree import File

Colour = tuple[int, int, int]

LIST_NAMES = ("classes.txt", "labelmap.txt", "_classes.csv", "class_names.txt", "label_colors.txt")
LABELME_BLANKS = ("__ignore__", "_background_")

_RGB = r"\(?(?P<r>\d{1,3})[,\s]+(?P<g>\d{1,3})[,\s]+(?P<b>\d{1,3})\)?"
_GAP = r"(?:\s*[:,;=|]\s*|[.)]?\s+(?:-\s+)?)"
_VALUE = r"(?P<value>-?\d{1,10})(?:\.0+)?"
_OWN_LINE = re.compile(
    rf"(?:{_VALUE}{_GAP})?(?:(?:{_RGB}|#(?P<hex>[0-9a-fA-F]{{6}})){_GAP})(?P<name>.+)"
)
_VALUE_LINE = re.compile(rf"{_VALUE}{_GAP}(?P<name>.+)")
_QUOTED_LINE = re.compile(r'(?P<value>\d{1,10}) (?P<name>"(?:[^"\\\x00-\x1f]|\\["\\])+")')
_CVAT_LINE = re.compile(rf"(?P<name>.+?): ?(?:{_RGB} ?(?::[^:]*){{0,2}}|:[^:]*:[^:]*)")
_ROBOFLOW_HEADER = re.compile(r"pixel[ _]?value", re.IGNORECASE)


class Entry(NamedTuple):
    """One line of a class list."""

    name: str
    value: int | None
    colour: Colour | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Legend:
    """A class list.

    Attributes:
      source: what to call it in messages.
      names: the declared names, in order.
      values: the name for each pixel value.
      colours: the names for each colour; more than one makes the colour ambiguous.
      advice: what to do about a value that it lacks, if that is not to add a line.
    """

    source: str
    names: tuple[str, ...]
    values: dict[int, str]
    colours: dict[Colour, tuple[str, ...]]
    advice: str = ""

    @classmethod
    def of(cls, source: str, entries: Iterable[Entry], advice: str = "") -> "Legend":
        """Builds a legend. Several values or colours may share a name."""
        names: dict[str, str] = {}
        values: dict[int, str] = {}
        colours: dict[Colour, dict[str, None]] = {}
        for given, value, colour in entries:
            name = clean_name(given, source)
            name = names.setdefault(class_key(name), name)
            if value is not None and values.setdefault(value, name) != name:
                both = f"{quoted(values[value])} and {quoted(name)}"
                raise FilitError(f"{source}: the value {value} is given to both {both}.")
            if colour is not None:
                if max(colour) > 255:
                    raise FilitError(f"{source}: {quoted(name)} has a colour value above 255.")
                colours.setdefault(colour, {})[name] = None
        if len(names.keys() - {UNLABELLED}) == 1:
            # With more classes, a 0 that the list lacks may mean that it is off by one.
            if values:
                values.setdefault(0, UNLABELLED)
            if colours:
                colours.setdefault((0, 0, 0), {UNLABELLED: None})
        by_colour = {colour: tuple(each) for colour, each in colours.items()}
        return cls(source, tuple(names.values()), values, by_colour, advice)

    @functools.cached_property
    def stamp(self) -> str:
        """A text that changes whenever the meaning of a pixel does."""
        return hashlib.sha256(ascii((self.values, self.colours)).encode()).hexdigest()

    @functools.cached_property
    def foreground(self) -> str | None:
        """The class that white stands for in a black-and-white map, if only one can be meant."""
        named = {name for value, name in self.values.items() if value and name != UNLABELLED}
        return named.pop() if len(named) == 1 and 255 not in self.values else None


@functools.cache
def standard_legend(name: str) -> Legend:
    """Returns the class list of a public data set."""
    title, advice = {
        "ade20k": ("ADE20K", "Use the annotations folder of ADEChallengeData2016.zip."),
        "coco_stuff": ("COCO-Stuff", "Use the maps of stuffthingmaps_trainval2017.zip."),
        "cityscapes": ("Cityscapes", ""),
        "deepfashion": ("DeepFashion-MultiModal", ""),
        "voc": ("Pascal VOC", ""),
    }[name]
    file = File(Path(__file__).with_name("standard"), f"{name}.txt")
    return Legend.of(
        f"the class list of {title}",
        _own_entries(file, _lines(file)),
        advice or "If the classes are your own, add a classes.txt.",
    )


def read_legend(file: File) -> Legend:
    """Reads our own class list, or that of CVAT, Roboflow, LabelMe, ADE20K or COCO-Stuff."""
    lines = _lines(file)
    texts = [text for _, text in lines if not text.startswith("#")]
    start = [text.replace(" ", "").lower() for text in texts[:3]]
    if start == ["0:unlabeled", "1:person", "2:bicycle"] and len(texts) == 183:
        # The published list is numbered one higher than the published maps.
        return standard_legend("coco_stuff")
    if start and start[0].split() == ["idx", "ratio", "train", "val", "name"]:
        return standard_legend("ade20k")
    if start and start[0] in LABELME_BLANKS:
        entries = _labelme_entries(texts)
    elif file.base.lower() == "_classes.csv" or (start and _ROBOFLOW_HEADER.search(start[0])):
        entries = _roboflow_entries(file, lines)
    elif file.base.lower() == "labelmap.txt" or (texts and _CVAT_LINE.fullmatch(texts[0])):
        entries = _cvat_entries(file, lines)
    else:
        entries = _own_entries(file, lines)
    legend = Legend.of(str(file), entries)
    if not legend.names:
        raise FilitError(
            f'{file}: gives no class a value. A line is "<pixel value> <name>", as in "1 sky".'
        )
    return legend


def _lines(file: File) -> list[tuple[int, str]]:
    """Returns the numbered lines that hold more than a spreadsheet's separators."""
    lines = []
    for number, line in enumerate(file.text(MAX_CLASS_LIST_BYTES).splitlines(), 1):
        if len(line) > 1000:
            raise FilitError(f"{file}: line {number} is too long for a class list.")
        if text := line.strip().strip("\ufeff\u200b\x1a").rstrip(",; \t"):
            lines.append((number, text))
    return lines


def _colour(match: re.Match[str]) -> Colour | None:
    found = match.groupdict()
    if found.get("hex"):
        red, green, blue = bytes.fromhex(found["hex"])
        return red, green, blue
    return (int(found["r"]), int(found["g"]), int(found["b"])) if found.get("r") else None


def _own_entries(file: File, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    begun = False
    for number, line in lines:
        text = re.sub(r"\s#\s.*", "", line).replace('"', "").strip()
        if match := _QUOTED_LINE.fullmatch(line):  # Any name at all, as `writing` spells it.
            begun = True
            yield Entry(json.loads(match["name"]), int(match["value"]))
        elif match := _OWN_LINE.fullmatch(text) or _VALUE_LINE.fullmatch(text):
            begun = True
            value = int(match["value"]) if match["value"] else None
            name = match["name"]
            if file.base.lower() == "label_colors.txt" and name == "background":
                name = UNLABELLED
            yield Entry(name, value, _colour(match))
        # Words above the first class are a title or a header.
        elif not text.startswith("#") and (begun or text[:1].isdigit()):
            raise FilitError(
                f'{file}: line {number}, {quoted(line)}, is not "<pixel value> <name>" '
                'or "<R,G,B> <name>", as in "1 sky".'
            )


def _labelme_entries(texts: list[str]) -> Iterator[Entry]:
    for value, name in enumerate(texts, -1 if texts[0] == "__ignore__" else 0):
        yield Entry(UNLABELLED if name in LABELME_BLANKS else name, value)
    # What LabelMe ignores is -1 in its arrays and 255 in its PNGs.
    yield Entry(UNLABELLED, -1)
    if len(texts) < 255:
        yield Entry(UNLABELLED, 255)


def _cvat_entries(file: File, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    entries: list[Entry] = []
    for number, text in lines:
        if text.startswith("#"):
            continue
        if not (match := _CVAT_LINE.fullmatch(text)):
            raise FilitError(f'{file}: line {number}, {quoted(text)}, is not "name:R,G,B::".')
        # CVAT adds this exact name for what was left untouched; "Background" is a user's label.
        name = UNLABELLED if match["name"].strip() == "background" else match["name"]
        entries.append(Entry(name, len(entries), _colour(match)))
    yield from entries
    if entries and not any(e.name == UNLABELLED or e.colour == (0, 0, 0) for e in entries):
        yield Entry(UNLABELLED, None, (0, 0, 0))


def _roboflow_entries(file: File, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    for start, (_, text) in enumerate(lines):  # noqa: B007
        delimiter = next((each for each in "\t;|," if each in text), ",")
        header = [cell.strip(' "').lower() for cell in text.split(delimiter)]
        columns = [i for i, cell in enumerate(header) if _ROBOFLOW_HEADER.fullmatch(cell)]
        if columns and "class" in header:
            break
    else:
        raise FilitError(f'{file}: lacks the header "Pixel Value, Class" of a PNG mask export.')
    for number, text in lines[start + 1 :]:
        row = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        value, name = (
            row[i].strip() if i < len(row) else "" for i in (columns[0], header.index("class"))
        )
        if not (match := re.fullmatch(_VALUE, value)) or not name or len(row) > len(header):
            raise FilitError(f"{file}: line {number}, {quoted(text)}, is not a value and a class.")
        untouched = int(match["value"]) == 0 and class_key(name) == "background"
        yield Entry(UNLABELLED if untouched else name, int(match["value"]))
