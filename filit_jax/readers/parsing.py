"""Parsing JSON, YAML and XML files, with failures as messages that name the file."""

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from filit_jax.data.limits import MAX_CLASS_LIST_BYTES
from filit_jax.errors import FilitError
from filit_jax.messages import printable, quoted
from filit_jax.readers.notes import WRONG_VALUE
from filit_jax.readers.tree import File

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

YAML_SUFFIXES = (".yaml", ".yml")


def read_json(file: File) -> Any:
    """Parses a file within the size limit."""
    try:
        return json.loads(file.text())
    except json.JSONDecodeError as error:
        raise FilitError(
            f"{file}: is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from error
    except (RecursionError, ValueError) as error:
        raise FilitError(f"{file}: is nested too deeply, or has too long a number.") from error


def read_yaml(file: File) -> Any:
    """Parses a small file. Every scalar stays text, so that a class may be called `no` or `007`."""
    import yaml

    try:
        return yaml.load(file.text(MAX_CLASS_LIST_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        cause = printable(getattr(error, "problem", None) or "it holds a control character")
        raise FilitError(f"{file}: is not valid YAML{where}: {cause}.") from error
    except RecursionError as error:
        raise FilitError(f"{file}: is nested too deeply.") from error


def read_xml(file: File) -> "Element":
    """Parses a file within the size limit, and returns its root. Entities are refused."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        return ElementTree.fromstring(file.text().lstrip())
    except DefusedXmlException as error:
        raise FilitError(f"{file}: declares XML entities, which are not expanded.") from error
    except ElementTree.ParseError as error:
        raise FilitError(f"{file}: is not valid XML: {error}.") from error


@contextlib.contextmanager
def fields_of(source: object, form: str) -> Iterator[None]:
    """Turns a missing field, or one of the wrong type, into a message that names the file."""
    try:
        yield
    except KeyError as error:
        raise FilitError(f"{source}: lacks {quoted(error.args[0])}, which {form} has.") from error
    except WRONG_VALUE as error:
        raise FilitError(
            f"{source}: has a value that {form} cannot have: {quoted(error)}."
        ) from error
