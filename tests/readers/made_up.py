"""Small made-up data sets, written as their makers or tools would write them."""

import json
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from filit_jax.readers.legends import standard_legend

CLASSES = "0 unlabelled\n1 sky\n2 road\n3 tree\n"


def scene(height=24, width=32):
    """Values 0 to 3 in a layout that no flip or turn leaves the same."""
    labels = np.ones((height, width), np.uint8)
    labels[height // 2 :] = 2
    labels[height // 4 : 3 * height // 4, : width // 4] = 3
    labels[: height // 4, -width // 4 :] = 0
    return labels


def photo_of(labels):
    return (labels[..., None].astype(int) * (67, 131, 29) % 200 + 30).astype(np.uint8)


def write(path, content, **options):
    """Writes text, bytes, JSON, an array or an image, making the folders on the way."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content)
    if isinstance(content, str):
        content = content.encode()
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        image = Image.fromarray(content) if isinstance(content, np.ndarray) else content
        image.save(path, **options)
    return path


def write_folder(root, maps, classes=CLASSES):
    """Writes our own form from {file name: array or image}, each with a plain photo."""
    for name, labels in maps.items():
        write(root / "labels" / name, labels)
        size = labels.shape[:2] if isinstance(labels, np.ndarray) else labels.size[::-1]
        write((root / "images" / name).with_suffix(".jpg"), photo_of(scene(*size)))
    if classes is not None:
        write(root / "classes.txt", classes)
    return root


def with_palette(indices, colours):
    """A palette image, from {index: (R, G, B)}."""
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([v for i in range(max(colours) + 1) for v in colours.get(i, (0, 0, 0))])
    return image


def zipped(folder, path, wrapper=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, wrapper + file.relative_to(folder).as_posix())
    return path


def named(dataset, index=0):
    """A pair's label map as class names, which do not depend on any numbering."""
    return np.array(dataset.classes)[dataset.pairs[index].labels()]


def write_ade20k(root: Path, task_classes, per_task: int, base: int):
    """Writes ADE20K's layout into `root`: wall, sky and floor, and a patch of a task's class.

    Each task has `per_task` photos, the last of them in validation. Task 0 has `base` photos for
    training and half as many, but at least two, for validation.
    """
    values = {name: value for value, name in standard_legend("ade20k").values.items()}
    plan = [("training", None)] * base + [("validation", None)] * max(base // 2, 2)
    for name in task_classes:
        plan += [("training", name)] * (per_task - 1) + [("validation", name)]
    random = np.random.default_rng(0)
    for number, (part, name) in enumerate(plan, 1):
        labels = np.full((48, 64), values["wall"], np.uint8)
        labels[: random.integers(8, 16)] = values["sky"]
        labels[random.integers(32, 40) :] = values["floor"]
        labels[-3:, :6] = 0
        if name:
            top, left = random.integers(4, 20), random.integers(4, 32)
            labels[top : top + 24, left : left + 28] = values[name]
        stem = f"ADE_{'train' if part == 'training' else 'val'}_{number:08d}"
        grain = random.integers(0, 20, (*labels.shape, 3), np.uint8)
        write(root / "images" / part / f"{stem}.jpg", photo_of(labels) + grain)
        write(root / "annotations" / part / f"{stem}.png", labels)
    return root
