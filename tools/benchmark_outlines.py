"""Measures reading the same outlines on large photos from COCO JSON and from LabelMe.

    python -m filit_jax.tools.benchmark_outlines [--photos 10] [--outlines 100] [--radius 150]

Times are CPU seconds for a first `read_dataset`, the best of three.
"""

import argparse
import json
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from filit_jax.readers.reading import read_dataset

WIDTH, HEIGHT = 4000, 3000


def write_data(root: Path, photos: int, outlines: int, radius: int) -> None:
    """Writes the folders `coco` and `labelme`, with the same 20-sided polygons in five classes."""
    random = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    images = []
    annotations = []
    for folder in ("coco", "labelme"):
        (root / folder).mkdir()
    for i in range(photos):
        name = f"{i}.jpg"
        Image.new("RGB", (WIDTH, HEIGHT), "grey").save(root / "coco" / name)
        (root / "labelme" / name).hardlink_to(root / "coco" / name)
        images.append({"id": i, "file_name": name, "width": WIDTH, "height": HEIGHT})
        shapes = []
        for k in range(outlines):
            centre = random.uniform((0, 0), (WIDTH, HEIGHT))
            points = centre + circle * radius * random.uniform(0.7, 1, (20, 1))
            shapes.append({"label": f"class {k % 5}", "points": points.tolist()})
            outline = [points.ravel().tolist()]
            annotations.append({"image_id": i, "category_id": k % 5, "segmentation": outline})
        labelme = {"shapes": shapes, "imagePath": name, "imageWidth": WIDTH, "imageHeight": HEIGHT}
        (root / f"labelme/{i}.json").write_text(json.dumps(labelme))
    categories = [{"id": k, "name": f"class {k}"} for k in range(5)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (root / "coco/labels.json").write_text(json.dumps(coco))


def measure(root: Path) -> float:
    """Returns the CPU seconds of one reading with an empty index."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FILIT_CACHE"] = cache
        start = time.process_time()
        read_dataset(root)
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=10)
    parser.add_argument("--outlines", type=int, default=100, help="on each photo")
    parser.add_argument("--radius", type=int, default=150, help="of an outline, in pixels")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder), options.photos, options.outlines, options.radius)
        for form in ("coco", "labelme"):
            print(f"{form:8} {min(measure(Path(folder, form)) for _ in range(3)):6.2f} s")


if __name__ == "__main__":
    main()
