"""Measures whether drawn pictures help a segmenter, against copying and pasting real objects.

    python -m filit_jax.tools.benchmark_synthetic BASE SHOTS TEST [--flat] [--seeds 0 1 2]

SHOTS and TEST are photos with outlines of one class. Each recipe fits the same segmenter, that of
`filit evaluate`, to equally many random crops, and is scored by the class's IoU on TEST.
The segmenter reads Inception's features, which no loss of the generator uses.
"""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from scipy import ndimage

import filit_jax
from filit_jax import runtime
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import Scale, resize_labels, resize_photo
from filit_jax.data.views import View
from filit_jax.evaluation.features import Embedder
from filit_jax.evaluation.segmenter import SegmenterOptions, TrainedSegmenter, train_segmenter
from filit_jax.model.model import Model
from filit_jax.readers.reading import Photo, read_label_maps, read_photos
from filit_jax.synthesis.layouts import Layouts
from filit_jax.synthesis.matching import ClassMatch
from filit_jax.synthesis.scenes import Scenes

_SCALE = Scale(256, "shorter")
_CROPS = 240
_VARIATIONS = 10
_SEGMENTER = SegmenterOptions(photos=_CROPS, steps=1000, width=128)
# The segmenter ignores "unlabelled", so the background needs a class.
_CLASSES = ("unlabelled", "background", "object")


def _examples(data: Dataset) -> dict[str, View]:
    """Maps each photo's stem to the photo and to bool [H, W], true on the objects."""
    examples = {}
    for pair in data.pairs:
        photo = pair.photo()
        mask = resize_labels(pair.labels(), photo.shape[:2]) > 0
        examples[PurePosixPath(pair.name).name] = View(photo, mask)
    return examples


def pasted(source: View, target: View, random: np.random.Generator) -> View:
    """Copies each object of `source` to a random place in `target`, at half to 1.5 times its size.

    This is the augmentation of Ghiasi et al. (2021).
    """
    photo, mask = target.photo.astype(np.float32), target.labels.copy()
    regions, _ = ndimage.label(source.labels)
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        region = regions[box] == number
        zoom = min(random.uniform(0.5, 1.5), *np.divide(mask.shape, region.shape))
        height, width = (max(1, int(zoom * side)) for side in region.shape)
        mirror = np.s_[:, :: random.choice([-1, 1])]
        patch = resize_photo(source.photo[box], (height, width))[mirror]
        region = resize_labels(region, (height, width))[mirror]
        top, left = random.integers(np.subtract(mask.shape, (height, width)), endpoint=True)
        place = np.s_[top : top + height, left : left + width]
        opacity = ndimage.uniform_filter(region.astype(np.float32), 3)[..., None]
        photo[place] += opacity * (patch - photo[place])
        mask[place] |= region
    return View(photo.round().astype(np.uint8), mask)


def drawn(model: Model, folder: Path, shots: dict[str, View], seed: int, flat: bool) -> list[View]:
    """Returns what `filit generate MODEL SHOTS --onto SHOTS` draws, with the real objects too."""
    listed = read_label_maps(folder)
    # The folder may hold the test part too, whose photos and outlines must stay out of training.
    maps = [one for one in listed.maps if PurePosixPath(one.name).name in shots]
    photos: list[Photo] = [p for p in read_photos(folder) if PurePosixPath(p.name).name in shots]
    match = ClassMatch(model, listed.classes)
    scenes = Scenes(model, photos, flat=flat)
    layouts = Layouts(maps, match, model.base_rows, seed * _VARIATIONS, _VARIATIONS, scenes)
    return [
        View(
            layout.draw(model, native=False),
            (layout.labels > 0) | shots[PurePosixPath(layout.origin["onto"]).name].labels,
        )
        for index in range(len(maps))
        for layout in layouts.of(index)
    ]


def _crop(view: View, random: np.random.Generator) -> View:
    side = round(min(view.labels.shape) * random.uniform(0.6, 1))
    top, left = random.integers(np.subtract(view.labels.shape, side), endpoint=True)
    window = np.s_[top : top + side, left : left + side]
    mirror = np.s_[:, :: random.choice([-1, 1])]
    return View(view.photo[window][mirror], 1 + view.labels[window][mirror].astype(np.uint8))


def _fitted(pools: Sequence[Sequence[View]], embedder: Embedder, seed: int) -> TrainedSegmenter:
    """Takes an equal number of crops from each pool."""
    random = np.random.default_rng(seed)
    crops = [
        _crop(pool[index], random)
        for pool in pools
        for index in np.resize(random.permutation(len(pool)), _CROPS // len(pools)).tolist()
    ]
    data = Dataset.from_arrays(_CLASSES, [c.photo for c in crops], [c.labels for c in crops])
    with tempfile.TemporaryDirectory() as folder:
        return train_segmenter(data, _SCALE, embedder, _SEGMENTER, Path(folder), seed)


def iou(found: Sequence[np.ndarray], true: Sequence[np.ndarray]) -> float:
    """The intersection over the union of bool masks, over all their pixels together."""
    pairs = list(zip(found, true, strict=True))
    return float(sum((a & b).sum() for a, b in pairs) / sum((a | b).sum() for a, b in pairs))


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("shots", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--flat", action="store_true", help="as for `filit generate`")
    options = parser.parse_args()
    runtime.tune_process()
    data = filit_jax.read_dataset(options.shots)
    by_stem = _examples(data)
    shots = list(by_stem.values())
    tests = _examples(filit_jax.read_dataset(options.test, part="test")).values()
    embedder = Embedder("", 299)

    scores: dict[str, list[float]] = {}
    for seed in options.seeds:
        random = np.random.default_rng(seed)
        targets = random.integers(len(shots), size=(len(shots), _VARIATIONS))
        copies = [pasted(shots[i], shots[j], random) for (i, _), j in np.ndenumerate(targets)]
        model = filit_jax.learn(options.base, data, seed=seed)
        ours = drawn(model, options.shots, by_stem, seed, options.flat)
        recipes = {
            "The shots alone": [shots],
            "With copy-and-paste": [shots, copies],
            "With drawn pictures": [shots, ours],
            "With both": [shots, copies + ours],
        }
        for name, pools in recipes.items():
            segmenter = _fitted(pools, embedder, seed)
            found = [np.asarray(segmenter.segment("", "", view.photo)) == 2 for view in tests]
            scores.setdefault(name, []).append(100 * iou(found, [v.labels for v in tests]))

    print("| Trained on | IoU | By seed |\n| --- | --- | --- |")
    for name, values in scores.items():
        each = ", ".join(f"{value:.1f}" for value in values)
        print(f"| {name} | {statistics.mean(values):.1f} | {each} |")


if __name__ == "__main__":
    main()
