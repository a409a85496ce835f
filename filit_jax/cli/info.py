"""`filit info`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from filit_jax.cli.reporting import say


def _facts(path: Path) -> dict[str, Any]:
    from filit_jax.model import container, packs
    from filit_jax.model.file import load
    from filit_jax.tensors import row_size

    loaded: Any
    try:
        loaded = load(path)
        facts = {"kind": "model", "parameters": loaded.parameters, **loaded.architecture()}
    except container.OtherKindError:
        loaded = packs.load_pack(path)
        facts = {"kind": "pack", "parameters": row_size(loaded.modulation) * len(loaded.classes)}
    return facts | {
        "parameters_per_class": row_size(loaded.modulation),
        "base_hash": loaded.base_hash,
        "classes": loaded.classes,
        "class_info": [dataclasses.asdict(each) for each in loaded.class_info],
    }


def _note(record: dict[str, Any]) -> str:
    if record["blended_from"]:
        return f"  (a blend of {', '.join(map(repr, record['blended_from']))})"
    if record["continues"]:
        return f"  (added, trained on from {record['continues'][0]!r})"
    if record["added"]:
        return f"  (added, from {record['donor']!r})" if record["donor"] else "  (added)"
    return "" if record["seen"] else "  (had no pixels, so is untrained)"


def info(
    path: Annotated[Path, typer.Argument(metavar="MODEL_OR_PACK")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the classes and sizes of a model or a pack."""
    facts = _facts(path)
    if as_json:
        say(json.dumps(facts, indent=2))
        return
    say(f"Parameters  {facts['parameters']:,}; {facts['parameters_per_class']:,} a class")
    if facts["kind"] == "model":
        say(f"Scale       {facts['scale']['size']!r} pixels, rule {facts['scale']['rule']!r}")
        say(f"Perceptual  {facts['perceptual']['network']!r}")
    say(f"Base        {facts['base_hash'][:16]!r}")
    say(f"Classes     {len(facts['classes'])}")
    for row, record in enumerate(facts["class_info"]):
        say(f"{row:6}  {record['name']}{_note(record)}")
