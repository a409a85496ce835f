"""The lines of a class list, as people type them and as tools and spreadsheets write them."""

import csv
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from filit_jax.data.classes import UNLABELLED, class_key
from filit_jax.data.limits import MAX_CLASS_LIST_BYTES
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers.tree import File

Colour = tuple[int, int, int]
Lines = list[tuple[int, str]]

BLACK = (0, 0, 0)

_VALUE = r"(?P<value>-?\d{1,10})(?:\.0+)?"
_GAP = r"(?:\s*[:,;=|]\s*|[.)]?\s+(?:-\s+)?)"
_CHANNELS = r"(?P<r>\d{1,3})(?:\.0+)?[,;|\s]+(?P<g>\d{1,3})(?:\.0+)?[,;|\s]+(?P<b>\d{1,3})(?:\.0+)?"
_RGB = rf"(?:(?:rgb)?[(\[] ?)?{_CHANNELS}(?: ?[)\]])?"
_COLOUR = rf"(?:{_RGB}|#(?P<hex>[0-9a-fA-F]{{6}}))"

_VALUE_FIRST = re.compile(rf"{_VALUE}{_GAP}(?P<name>.+)")
_COLOUR_FIRST = re.compile(rf"(?:{_VALUE}{_GAP})?{_COLOUR}{_GAP}(?P<name>.+)")
_COLOUR_LAST = re.compile(rf"(?P<rest>.+?)(?: ?[:,;=|] ?| (?:- )?)(?P<colour>{_COLOUR})")
# How `data.writing` spells a name that could be misread.
_QUOTED_NAME = re.compile(r'(?P<value>\d{1,10}) (?P<name>"(?:[^"\\\x00-\x1f]|\\["\\])+")')
_CVAT_LINE = re.compile(rf"(?P<name>.+?): ?(?:{_RGB} ?(?::[^:]*){{0,2}}|:[^:]*:[^:]*)")

# What a table's header may call each column, without spaces or underscores. The first one wins.
_HEADINGS = {
    "name": ("name", "classname", "classnames", "labelname", "class", "label", "category"),
    "value": ("pixelvalue", "value", "id", "classid", "labelid", "index", "idx", "class", "label"),
    "colour": ("color", "colour", "rgb", "hex"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
}


class Entry(NamedTuple):
    """One line of a class list."""

    name: str
    value: int | None
    colour: Colour | None = None


def read_lines(file: File) -> Lines:
    """Returns the numbered lines that hold more than a spreadsheet's separators."""
    lines = []
    for number, line in enumerate(file.text(MAX_CLASS_LIST_BYTES).splitlines(), 1):
        if len(line) > 1000:
            raise FilitError(f"{file}: line {number} is too long for a class list.")
        if text := line.strip().strip("\ufeff\u200b\x1a").rstrip(",; \t"):
            lines.append((number, text))
    return lines


def own_entries(file: File, lines: Lines) -> Iterator[Entry]:
    """Reads lines of a name with a value, a colour or both, or a table of those with a header."""
    table = None
    begun = False
    spaced_colours = _all_have_colours(lines)
    for number, line in lines:
        text = _without_comment(line)
        if match := _QUOTED_NAME.fullmatch(line):
            entry: Entry | None = Entry(json.loads(match["name"]), int(match["value"]))
        elif table and table.fits(text):
            entry = table.entry(text)
        else:
            entry = _typed_entry(text.replace('"', "").strip(), spaced_colours)
        if entry:
            begun = True
            yield entry
        elif text.startswith("#"):
            continue
        elif begun or table or text.lstrip('"')[:1].isdigit():
            raise FilitError(
                f'{file}: line {number}, {quoted(line)}, is not "<pixel value> <name>" '
                'or "<R,G,B> <name>", as in "1 sky". Other columns need a header, such as '
                '"id,name,r,g,b,note".'
            )
        else:
            # Words above the first class are a title, unless they are a table's header.
            table = _Table.under(text)


def is_cvat(file: File, texts: list[str]) -> bool:
    """Tells whether a list's lines are CVAT's "name:R,G,B:parts:actions"."""
    if file.base.lower() == "labelmap.txt":
        return True
    if not texts or not _CVAT_LINE.fullmatch(texts[0]):
        return False
    # "1 sky: 0,0,255" is a value, a name and a colour.
    return texts[0].endswith(":") or not _VALUE_FIRST.fullmatch(texts[0])


def cvat_entries(file: File, lines: Lines) -> Iterator[Entry]:
    """Reads CVAT's lines. In a grey map, a class's value is the place of its line."""
    classes = [(number, text) for number, text in lines if not text.startswith("#")]
    for value, (number, text) in enumerate(classes):
        if not (match := _CVAT_LINE.fullmatch(text)):
            raise FilitError(f'{file}: line {number}, {quoted(text)}, is not "name:R,G,B::".')
        yield Entry(match["name"].strip(), value, _colour(match))


def is_roboflow(file: File, texts: list[str]) -> bool:
    """Tells whether a list is the table of Roboflow's PNG mask export."""
    header = texts[0].lower() if texts else ""
    has_its_header = re.search(r"pixel[ _]?value", header) and re.search(r"\bclass\b", header)
    return file.base.lower() == "_classes.csv" or bool(has_its_header)


def roboflow_entries(file: File, lines: Lines) -> Iterator[Entry]:
    """Reads Roboflow's table, whose "background" at 0 is what was left untouched."""
    rows = iter(lines)
    table = next(filter(None, (_Table.under(text) for _, text in rows)), None)
    if table is None:
        raise FilitError(f'{file}: lacks the header "Pixel Value, Class" of a PNG mask export.')
    for number, text in rows:
        entry = table.entry(text) if len(table.cells(text)) <= table.width else None
        if entry is None:
            raise FilitError(f"{file}: line {number}, {quoted(text)}, is not a value and a class.")
        untouched = entry.value == 0 and class_key(entry.name) == "background"
        yield entry._replace(name=UNLABELLED) if untouched else entry


class _Table(NamedTuple):
    """The layout that a header gives the lines below it."""

    delimiter: str
    columns: dict[str, int]
    width: int

    @classmethod
    def under(cls, header: str) -> "_Table | None":
        """Returns None unless `header` has a column of names, and one of values or colours."""
        delimiter = next((each for each in "\t;|," if each in header), ",")
        headings = [re.sub(r'[\s_"]', "", cell).lower() for cell in header.split(delimiter)]
        columns: dict[str, int] = {}
        for role, words in _HEADINGS.items():
            places = [headings.index(word) for word in words if word in headings]
            if free := [place for place in places if place not in columns.values()]:
                columns[role] = free[0]
        has_shades = columns.keys() & {"value", "colour"} or columns.keys() >= {"r", "g", "b"}
        return cls(delimiter, columns, len(headings)) if "name" in columns and has_shades else None

    def cells(self, line: str) -> list[str]:
        row = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        return [cell.strip() for cell in row]

    def fits(self, line: str) -> bool:
        """Tells whether a line is a row. Others have a comma in a cell, or are typed freely."""
        if self.width == 2 or line.startswith("#"):
            return len(self.cells(line)) <= self.width and self.entry(line) is not None
        return 1 < len(self.cells(line)) <= self.width

    def entry(self, line: str) -> Entry | None:
        """Returns None for a row whose cells are not what the header says."""
        row = dict(enumerate(self.cells(line)))
        cell = {role: row.get(place, "") for role, place in self.columns.items()}
        value_text = _plain_number(cell.get("value", ""))
        channels = " ".join(_plain_number(cell.get(channel, "")) for channel in "rgb").strip()
        colour_text = channels or re.sub(r"^(?=\w{6}$)", "#", cell.get("colour", ""))
        value = re.fullmatch(_VALUE, value_text)
        colour = re.fullmatch(_COLOUR, colour_text)
        unreadable = (value_text and not value) or (channels and not colour)
        if unreadable or not cell["name"] or not (value or colour):
            return None
        return Entry(
            cell["name"],
            int(value["value"]) if value else None,
            _colour(colour) if colour else None,
        )


def _plain_number(cell: str) -> str:
    """Returns "150" for a spreadsheet's "1.5E+02", and any other text as it is."""
    try:
        return f"{float(cell):.15g}"
    except ValueError:
        return cell


def _typed_entry(text: str, spaced_colours: bool) -> Entry | None:
    """Reads a line that has no header. `spaced_colours` lets "sky 0 0 255" end in a colour."""
    if match := _COLOUR_FIRST.fullmatch(text):
        value = int(match["value"]) if match["value"] else None
        return Entry(match["name"], value, _colour(match))
    colour = None
    last = _COLOUR_LAST.fullmatch(" ".join(text.split()))
    if last and (spaced_colours or not re.fullmatch(r"[\d ]+", last["colour"])):
        text = last["rest"]
        colour = _colour(last)
        if re.search(r"[,;|] ?\d+$", text):
            # Of four numbers after a name, the first could be a value or the last an alpha.
            return None
    if match := _VALUE_FIRST.fullmatch(text):
        return Entry(match["name"], int(match["value"]), colour)
    return Entry(text, None, colour) if colour and not text.startswith("#") else None


def _all_have_colours(lines: Lines) -> bool:
    """Tells a column of colours from one name that ends in numbers, such as "box 10 20 30"."""
    entries = (_typed_entry(_without_comment(line).replace('"', ""), True) for _, line in lines)
    return all(e.colour or e.name.lower() in (UNLABELLED, "unlabeled") for e in entries if e)


def _without_comment(line: str) -> str:
    return re.sub(r"\s#\s.*", "", line).strip()


def _colour(match: re.Match[str]) -> Colour | None:
    found = match.groupdict()
    if found.get("hex"):
        red, green, blue = bytes.fromhex(found["hex"])
        return red, green, blue
    return (int(found["r"]), int(found["g"]), int(found["b"])) if found.get("r") else None
