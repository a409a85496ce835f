"""What a YOLO data set says beside its labels: the names of its classes, and its parts."""

import contextlib
import functools
import posixpath
from typing import Any

from filit_jax.errors import FilitError
from filit_jax.readers.class_lines import Entry, read_lines
from filit_jax.readers.formats.list_search import file_above, nearest
from filit_jax.readers.formats.listing import Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.legends import Legend, read_legend, unless_blank, yaml_legend
from filit_jax.readers.outlines import Record
from filit_jax.readers.parsing import YAML_SUFFIXES, read_yaml
from filit_jax.readers.tree import File

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "classification.txt", "labels.txt")
_USUAL_YAML = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml")


class Settings:
    """The YAML files and the lists of names in a data set, or just above it."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._yaml = functools.cache(read_yaml)
        self._legend = functools.cache(self._read_legend)
        self._parts = functools.cache(self._read_parts)
        tree = request.tree
        lists = [file for file in tree if file.base.lower() in NAME_LISTS]
        lists.sort(key=lambda file: -NAME_LISTS.index(file.base.lower()))
        yamls = [file for file in tree if file.suffix in YAML_SUFFIXES and self._is_data_yaml(file)]
        yamls.sort(key=lambda file: file.base.lower() in _USUAL_YAML)
        # In each folder, the last of these wins.
        self._by_folder = {file.folder: file for file in (*lists, *yamls)}
        self._above = file_above(tree.path, (*_USUAL_YAML, *NAME_LISTS))

    def legend_for(self, labels: File) -> Legend:
        """Returns the names of the classes in a label file."""
        if self._request.legend:
            return self._request.legend
        if file := nearest(self._by_folder, labels.folder, self._above):
            return self._legend(file)
        raise FilitError(
            f"{self._request.tree}: has YOLO labels, but nothing names their classes. Add the "
            "export's data.yaml, or a classes.txt with a name on each line, from class 0 up."
        )

    def part_of(self, record: Record) -> str:
        """Returns the part that the YAML puts a photo in, where its folders do not say."""
        file = nearest(self._by_folder, record.file.folder, None)
        if place_of(record.file.folder).part or not file or file.suffix not in YAML_SUFFIXES:
            return ""
        parts = self._parts(file)
        folder, stem = posixpath.split(record.path)
        steps = folder.split("/")
        places = [stem, *("/".join(steps[:end]) + "/" for end in range(len(steps), 0, -1))]
        return next((parts[place] for place in places if place in parts), "")

    def _is_data_yaml(self, file: File) -> bool:
        """Tells a data set's YAML from others, such as the settings of a training run."""
        if file.base.lower() in _USUAL_YAML:
            return True
        with contextlib.suppress(FilitError):
            content = self._yaml(file)
            return isinstance(content, dict) and "names" in content
        return False

    def _read_legend(self, file: File) -> Legend:
        if file.suffix in YAML_SUFFIXES:
            content = self._yaml(file)
            if isinstance(content, dict) and "kpt_shape" in content:
                raise FilitError(
                    f"{file}: is for YOLO pose, which has no outlines. Export as YOLO segmentation."
                )
            return yaml_legend(file, content)
        names = [text for _, text in read_lines(file) if not text.startswith("#")]
        if all(name[0].isdigit() for name in names):
            # Our own form, unless the names themselves are numbers.
            with contextlib.suppress(FilitError):
                return read_legend(file)
        entries = [Entry(unless_blank(name), value) for value, name in enumerate(names)]
        return Legend.of(str(file), entries)

    def _read_parts(self, file: File) -> dict[str, str]:
        """Returns the part of each folder ("a/b/") and of each listed photo's stem."""
        content: Any = self._yaml(file)
        parts: dict[str, str] = {}
        for part in ("train", "val", "test"):
            paths = content.get(part) if isinstance(content, dict) else None
            for path in paths if isinstance(paths, list) else [paths]:
                if not path or not isinstance(path, str):
                    continue
                # Roboflow begins with "../" though the folders lie beside the YAML.
                name = posixpath.normpath(posixpath.join(file.folder, path.removeprefix("../")))
                listed = self._request.tree.files.get(name)
                places = [f"{name}/"]
                if listed:
                    lines = listed.text().replace("\\", "/").splitlines()
                    places = [posixpath.splitext(posixpath.basename(x.strip()))[0] for x in lines]
                for place in places:
                    parts.setdefault(place, part)
        return parts
