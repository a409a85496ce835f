"""The models and label maps that ship in the package. Each model's folder holds its card."""

from pathlib import Path

_HERE = Path(__file__).parent
MODELS = {name: _HERE / name / "model.safetensors" for name in ("outdoors", "starter")}
DEFAULT_MODEL = "outdoors"
LAYOUTS_OF = {name: _HERE / name / "layouts" for name in MODELS}
LAYOUTS = {"outdoor-layouts": LAYOUTS_OF["outdoors"], "street-layouts": LAYOUTS_OF["starter"]}


def find_model(path: str | Path) -> Path:
    """Reads a name in `MODELS` as that model, unless the user has a file of that name."""
    return Path(path) if Path(path).is_file() else MODELS.get(str(path), Path(path))


def find_layouts(path: str | Path) -> Path:
    """Reads a name in `LAYOUTS` as those maps, unless the user has something of that name."""
    return Path(path) if Path(path).exists() else LAYOUTS.get(str(path), Path(path))
