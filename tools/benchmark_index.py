"""Measures how indexing grows with the number of pairs, and what a second run saves.

    python -m filit_jax.tools.benchmark_index [--pairs 2000 20000] [--size 683 512]

Each figure comes from a fresh process. Times are CPU seconds, without the imports.
"""

import argparse
import io
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from filit_jax.readers.reading import read_dataset


def made_up_pair(seed: int, size: tuple[int, int]) -> tuple[bytes, bytes]:
    """Returns a textured JPEG and a PNG with 12 of 150 classes."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (4, 5), np.uint8))
    bands = np.asarray(coarse.resize(size, Image.Resampling.BICUBIC)) // 22
    labels = (1 + random.permutation(150)).astype(np.uint8)[bands]
    texture = Image.fromarray(random.integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8))
    photo, label_map = io.BytesIO(), io.BytesIO()
    texture.resize(size).save(photo, "JPEG")
    Image.fromarray(labels).save(label_map, "PNG")
    return photo.getvalue(), label_map.getvalue()


def write_data(root: Path, pairs: int, size: tuple[int, int]) -> None:
    """Writes 50 different pairs, and links to them under other names to spare the disk."""
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True)
    (root / "classes.txt").write_text("".join(f"{i} class {i}\n" for i in range(1, 151)))
    for i in range(pairs):
        for kind, pattern in enumerate(("images/{}.jpg", "labels/{}.png")):
            if i < 50:
                (root / pattern.format(i)).write_bytes(made_up_pair(i, size)[kind])
            else:
                (root / pattern.format(i)).hardlink_to(root / pattern.format(i % 50))


def measure(root: Path) -> tuple[int, float, float]:
    """Returns the number of pairs read, the CPU seconds, and the peak memory in MB."""
    logging.disable(logging.WARNING)
    start = time.process_time()
    pairs = len(read_dataset(root))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return pairs, time.process_time() - start, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--size", type=int, nargs=2, default=[683, 512], metavar=("W", "H"))
    options = parser.parse_args()
    firsts = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FILIT_CACHE"] = f"{folder}/cache"
        for count in options.pairs:
            root = Path(folder, str(count))
            write_data(root, count, tuple(options.size))
            for run in ("first", "second"):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    pairs, seconds, memory = pool.apply(measure, (root,))
                print(f"{pairs:7,} pairs, {run:6} run: {seconds:6.2f} s, {memory:4.0f} MB")
                if run == "first":
                    firsts.append(seconds)
    print(f"The largest first run took {firsts[-1] / firsts[0]:.1f} times the smallest.")


if __name__ == "__main__":
    main()
