"""The street model and the label maps that ship in the package. README.md here is their card."""

from pathlib import Path

MODEL = Path(__file__).with_name("model.safetensors")
LAYOUTS = Path(__file__).with_name("layouts")


def find_model(path: str | Path) -> Path:
    """Reads "starter" as the shipped model, unless the user has a file of that name."""
    return MODEL if str(path) == "starter" and not Path(path).is_file() else Path(path)


def find_layouts(path: str | Path) -> Path:
    """Reads "street-layouts" as the shipped maps, unless the user has something of that name."""
    return LAYOUTS if str(path) == "street-layouts" and not Path(path).exists() else Path(path)
