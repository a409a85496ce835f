"""`filit info`."""

import dataclasses
import json
from typing import Annotated

import typer

from filit_jax.cli import options


def info(
    model: options.ModelFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a model's classes and sizes."""
    from filit_jax.model.file import load

    loaded = load(model)
    if as_json:
        facts = {
            "classes": loaded.classes,
            "parameters": loaded.parameters,
            "parameters_per_class": loaded.parameters_per_class,
            "base_hash": loaded.base_hash,
            **loaded.architecture(),
            "class_info": [dataclasses.asdict(each) for each in loaded.class_info],
        }
        print(json.dumps(facts, indent=2))
        return
    print(f"Generator   {loaded.parameters:,} parameters, {loaded.parameters_per_class:,} a class")
    print(f"Scale       {loaded.scale.size} pixels, rule {loaded.scale.rule!r}")
    print(f"Perceptual  {loaded.perceptual.network!r}")
    print(f"Base        {loaded.base_hash[:16]}")
    print(f"Classes     {len(loaded.classes)}")
    for row, each in enumerate(loaded.class_info):
        note = ""
        if each.added:
            note = f"  (added, from {each.donor!r})" if each.donor else "  (added)"
        elif row and not each.seen:
            note = "  (had no pixels, so is untrained)"
        print(f"{row:6}  {each.name}{note}")
