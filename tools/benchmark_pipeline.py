"""Times the input pipeline on one core, from ADE20K-sized JPEGs to 256 x 256 batches.

    python -m filit_jax.tools.benchmark_pipeline [DATA]

Without DATA it draws 683 x 512 scenes, ADE20K's commonest size. Positional maps are included.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.positions import positional_map
from filit_jax.data.scale import Scale, resize_labels, resize_photo
from filit_jax.data.scenes import CLASSES, landscape
from filit_jax.data.views import open_views
from filit_jax.readers.reading import read_dataset
from filit_jax.runtime import tune_process
from filit_jax.sheets import save_png

_BATCH = 30


def _write_scenes(folder: Path) -> None:
    random = np.random.default_rng(0)
    (folder / "images").mkdir()
    (folder / "classes.txt").write_text("".join(f"{v} {name}\n" for v, name in enumerate(CLASSES)))
    for index in range(150):
        photo, labels = landscape(random)
        # Grain, since a smooth picture decodes faster than a real one.
        photo = np.clip(
            resize_photo(photo, (512, 683)) + random.normal(0, 6, (512, 683, 3)), 0, 255
        )
        Image.fromarray(photo.astype(np.uint8)).save(folder / f"images/{index}.jpg")
        save_png(folder / f"labels/{index}.png", resize_labels(labels, (512, 683)))


def main() -> None:
    """Prints pairs for each second of processor time, and positional maps' time on noise."""
    tune_process()  # As the commands do.
    with tempfile.TemporaryDirectory() as scratch:
        if not sys.argv[1:]:
            _write_scenes(Path(scratch))
        dataset = read_dataset(sys.argv[1] if sys.argv[1:] else scratch)
        with open_views(dataset, Scale(256, "squash")) as views:
            crops, steps = Crops(views, 256, 0, flip_table(dataset)), len(dataset) // _BATCH or 1
            for title, epoch in (("the first epoch", 0), ("a later one", 2)):
                start = time.process_time()
                with crops.batches(_BATCH, range(epoch * steps, (epoch + 1) * steps)) as batches:
                    pairs = sum(len(batch["labels"]) for batch in batches)
                print(f"{title}: {pairs / (time.process_time() - start):.0f} pairs a second a core")
    for side in (512, 1024, 2048):
        noise = np.random.default_rng(0).integers(0, 8, (side, side))
        start = time.process_time()
        positional_map(noise)
        print(f"positional map of {side} x {side} noise: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
