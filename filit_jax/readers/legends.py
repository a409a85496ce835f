"""Class lists: the files that say which class a pixel value or a colour stands for."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filit_jax.data.classes import UNLABELLED, class_key, clean_name
from filit_jax.errors import FilitError
from filit_jax.messages import quoted
from filit_jax.readers import class_lines
from filit_jax.readers.class_lines import BLACK, Colour, Entry
from filit_jax.readers.parsing import YAML_SUFFIXES, fields_of, read_json, read_yaml
from filit_jax.readers.tree import File

# What LabelMe and ISAT call the pixels that belong to no class.
BLANK_NAMES = ("__ignore__", "_background_", "__background__")


class NoValues(FilitError):
    """A class list has names alone, so it does not say what the pixels of a map mean."""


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
            # Only with one class is an unlisted 0 safe to assume. A longer list may be off by one.
            if values:
                values.setdefault(0, UNLABELLED)
            if colours:
                colours.setdefault(BLACK, {UNLABELLED: None})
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
        "cityscapes_train_ids": ("Cityscapes' train ids", ""),
        "deepfashion": ("DeepFashion-MultiModal", ""),
        "voc": ("Pascal VOC", ""),
    }[name]
    file = File(Path(__file__).with_name("standard"), f"{name}.txt")
    return Legend.of(
        f"the class list of {title}",
        class_lines.own_entries(file, class_lines.read_lines(file)),
        advice or "If the classes are your own, add a classes.txt.",
    )


def read_legend(file: File) -> Legend:
    """Reads a class list in any of the forms of docs/data.md."""
    if file.suffix == ".json":
        with fields_of(file, "X-AnyLabeling's class list"):
            return Legend.of(str(file), _xanylabeling_entries(read_json(file)["colors"]))
    if file.suffix in YAML_SUFFIXES:
        return yaml_legend(file, read_yaml(file))

    lines = class_lines.read_lines(file)
    texts = [text for _, text in lines if not text.startswith("#")]
    start = [text.replace(" ", "").lower() for text in texts[:3]]
    if start == ["0:unlabeled", "1:person", "2:bicycle"] and len(texts) == 183:
        # The published list is numbered one higher than the published maps.
        return standard_legend("coco_stuff")
    if start and start[0].split() == ["idx", "ratio", "train", "val", "name"]:
        return standard_legend("ade20k")
    if start and start[0] in BLANK_NAMES:
        return labelme_legend(str(file), texts)
    if class_lines.is_roboflow(file, texts):
        entries = class_lines.roboflow_entries(file, lines)
    elif class_lines.is_cvat(file, texts):
        entries = _with_cvat_background(class_lines.cvat_entries(file, lines))
    elif file.base.lower() == "label_colors.txt":
        entries = _with_cvat_background(class_lines.own_entries(file, lines))
    else:
        entries = class_lines.own_entries(file, lines)
    legend = Legend.of(str(file), entries)
    if not legend.names:
        raise NoValues(
            f'{file}: gives no class a value. A line is "<pixel value> <name>", as in "1 sky".'
        )
    return legend


def labelme_legend(source: str, names: list[str]) -> Legend:
    """Returns the legend of names that are numbered from 0, or from -1 after `__ignore__`."""
    first = -1 if names[0] == "__ignore__" else 0
    entries = [Entry(unless_blank(name), value) for value, name in enumerate(names, first)]
    # What LabelMe ignores is -1 in its arrays and 255 in its PNGs.
    entries.append(Entry(UNLABELLED, -1))
    if len(names) < 255:
        entries.append(Entry(UNLABELLED, 255))
    return Legend.of(source, entries)


def yaml_legend(file: File, settings: Any) -> Legend:
    """Returns the `names` of a YOLO data set, which are a list from 0 or a mapping by number."""
    if not isinstance(settings, dict) or not isinstance(settings.get("names"), list | dict):
        raise FilitError(f'{file}: lacks "names", the list of the classes.')
    with fields_of(file, "a YOLO data set's YAML"):
        names = settings["names"]
        numbered = list(enumerate(names) if isinstance(names, list) else names.items())
        if not all(isinstance(name, str) for _, name in numbered):
            raise FilitError(f'{file}: "names" holds something that is not a name.')
        entries = [Entry(unless_blank(name), int(value)) for value, name in numbered]
    return Legend.of(str(file), sorted(entries, key=lambda entry: entry.value or 0))


def unless_blank(name: str) -> str:
    """Returns "unlabelled" for a tool's own word for it, and any other name as it is."""
    return UNLABELLED if class_key(name) in BLANK_NAMES else name


def _with_cvat_background(entries: Iterable[Entry]) -> Iterator[Entry]:
    # CVAT adds this exact name for what was left untouched; "Background" is a user's label.
    listed = [e._replace(name=UNLABELLED) if e.name == "background" else e for e in entries]
    yield from listed
    if listed and not any(e.name == UNLABELLED or e.colour == BLACK for e in listed):
        yield Entry(UNLABELLED, None, BLACK)


def _xanylabeling_entries(shades: dict[str, Any]) -> Iterator[Entry]:
    """Reads greys or colours by name. What was left untouched is black."""
    for name, shade in shades.items():
        if isinstance(shade, list):
            red, green, blue = map(int, shade)
            yield Entry(unless_blank(name), None, (red, green, blue))
        else:
            yield Entry(unless_blank(name), int(shade))
    if not any(shade in (0, list(BLACK)) for shade in shades.values()):
        coloured = any(isinstance(shade, list) for shade in shades.values())
        yield Entry(UNLABELLED, None, BLACK) if coloured else Entry(UNLABELLED, 0)
