"""The folder in which a studio keeps each class that it gains, so that a restart loses none."""

import logging
import re
from pathlib import Path

from filit_jax.data.classes import class_key
from filit_jax.errors import FilitError
from filit_jax.files import real_path, writing
from filit_jax.model import container, packs
from filit_jax.model.model import Model
from filit_jax.outputs import Outputs
from filit_jax.tensors import digest

logger = logging.getLogger(__name__)


class KeptPacks:
    """One pack for each class. Its file's name follows from the class's name and rows.

    So any later studio knows which files are a studio's, and leaves all others alone.
    """

    def __init__(self, folder: Path, outputs: Outputs) -> None:
        self.folder = real_path(folder)
        self._outputs = outputs

    def _path(self, pack: packs.Pack) -> Path:
        name = pack.classes[0]
        stem = "-".join(re.findall(r"\w+", name))[:40] or "class"
        return self.folder / f"{stem}-{digest(pack.modulation, name)[:8]}.safetensors"

    def save(self, model: Model, name: str) -> None:
        """Keeps the added class `name`."""
        pack = packs.pack(model, [name])
        path = self._path(pack)
        container.check_output(self._outputs, path, "pack")
        packs.save_pack(pack, path, force=self._outputs.force)
        logger.info("Saved %r as %s.", name, path)

    def delete(self, model: Model, name: str) -> None:
        """Deletes the pack of the added class `name`, if there is one."""
        path = self._path(packs.pack(model, [name]))
        with writing(path):
            if path.is_file():
                path.unlink()

    def restore(self, model: Model) -> tuple[Model, list[str]]:
        """Returns `model` with the kept classes of its base, and why any was left out."""
        problems = []
        taken = {class_key(name): name for name in model.classes[model.base_rows :]}
        own_paths = {self._path(packs.pack(model, [name])) for name in taken.values()}
        files = [
            path
            for path in self.folder.glob(f"*-{'[0-9a-f]' * 8}.safetensors")
            if path.is_file() and path not in own_paths
        ]
        chosen = []
        # Of two packs with one name, the newer wins.
        for path in sorted(files, key=lambda path: path.stat().st_mtime_ns, reverse=True):
            try:
                pack = packs.load_pack(path)
            except FilitError as error:
                problems.append(str(error))
                continue
            if pack.base_hash != model.base_hash or len(pack.classes) != 1:
                continue
            if path != self._path(pack):
                continue
            (name,) = pack.classes
            if class_key(name) in taken:
                problems.append(f"{path}: left out, since another class is named {name!r}.")
                continue
            taken[class_key(name)] = name
            chosen.append((path, pack))
        for path, pack in reversed(chosen):
            try:
                model = packs.add(model, pack)
            except FilitError as error:
                problems.append(f"{path}: {error}")
        return model, problems
