"""Public data sets whose maps are image files with fixed values."""

import dataclasses
import re

from filit_jax.errors import FilitError
from filit_jax.readers.formats.folders import read_masks
from filit_jax.readers.formats.list_search import lists_in
from filit_jax.readers.formats.listing import Listing, Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.legends import read_legend, standard_legend
from filit_jax.readers.tree import File

_ADE = re.compile(r"ADE_(?:train|val)_\d{8}\.png")
_CITYSCAPES = re.compile(r".*_gt(?:Fine|Coarse)_\w+\.png")
_QUALITIES = ("Fine", "Coarse")
_USE_CHALLENGE = "Use the annotations folder of ADEChallengeData2016.zip."


def find_ade20k(request: Request) -> Listing | None:
    """Reads ADEChallengeData2016, and refuses the editions whose PNGs mean something else."""
    tree = request.tree
    if lists_in(tree) or request.legend:
        return None
    pngs = [file for file in tree if file.suffix == ".png"]
    wrong = {file: cause for file in pngs if (cause := _other_edition(file))}
    maps = [file for file in pngs if file not in wrong]
    if wrong and not maps:
        file, cause = next(iter(wrong.items()))
        raise FilitError(f"{file}: {cause}, not a map of the 150 classes. {_USE_CHALLENGE}")
    listed = any(file.base == "objectInfo150.txt" for file in tree)
    if not any(
        listed or _ADE.fullmatch(f.base) or "ADEChallengeData2016" in _steps(f) for f in maps
    ):
        return None
    tree = tree.where(lambda file: file not in wrong)
    request = dataclasses.replace(request, tree=tree)
    return read_masks(request, "ADE20K", standard_legend("ade20k"))


def find_coco_stuff(request: Request) -> Listing | None:
    """Reads COCO-Stuff's PNG maps, where 0 is a person and 255 is unlabelled."""
    if lists_in(request.tree) or request.legend:
        return None
    tree = request.tree.where(lambda file: "panoptic" not in file.name)
    # Beside a COCO JSON file, PNGs in train2017 are photos, unless a folder of labels holds them.
    has_json = any(file.suffix == ".json" for file in tree)
    places = (_steps(file)[-3:-1] for file in tree if re.fullmatch(r"\d{12}\.png", file.base))
    if not any(
        steps[-1] in ("train2017", "val2017")
        and (place_of(steps[0]).role == "label" or not has_json)
        for steps in places
    ):
        labels = [file for file in tree if file.base in ("labels.txt", "cocostuff-labels.txt")]
        if not any(re.search(rb"182:\s*wood", file.read()) for file in labels):
            return None
    request = dataclasses.replace(request, tree=tree)
    return read_masks(request, "COCO-Stuff", standard_legend("coco_stuff"))


def find_cityscapes(request: Request) -> Listing | None:
    """Reads Cityscapes' label ids or train ids, or the colours of CVAT's export in that layout."""
    tree = request.tree
    maps = {file for file in tree if _CITYSCAPES.fullmatch(file.base)}
    if not maps:
        return None
    endings = [f"_gt{q}_{kind}.png" for kind in _cityscapes_kinds(request) for q in _QUALITIES]
    for ending in endings:
        if chosen := {file for file in maps if file.base.endswith(ending)}:
            break
    else:
        if request.legend or lists_in(tree):
            return None
        raise FilitError(
            f"{tree}: has Cityscapes files, but none that ends in _gtFine_labelIds.png "
            "or _gtFine_labelTrainIds.png."
        )
    # The published test part is unlabelled, so it is dropped where `val` can take its place.
    drop_test = "color" not in ending and any(place_of(f.folder).part == "val" for f in chosen)
    kept = tree.where(
        lambda file: (
            (file in chosen or file not in maps)
            and not (drop_test and place_of(file.folder).part == "test")
        )
    )
    names = {file: file.name.rpartition("_")[0] + "_instanceIds.png" for file in chosen}
    instances = {file: tree.files[name] for file, name in names.items() if name in tree.files}
    standard = standard_legend("cityscapes_train_ids" if "Train" in ending else "cityscapes")
    return read_masks(dataclasses.replace(request, tree=kept), "Cityscapes", standard, instances)


def _cityscapes_kinds(request: Request) -> list[str]:
    """Returns the kinds of map that suit the class list, the best first."""
    lists = list(lists_in(request.tree).values())
    if any(file.base == "label_colors.txt" for file in lists):
        return ["color"]
    legend = request.legend or (read_legend(lists[0]) if lists else None)
    # Train ids end at 18 and mark what is ignored as 255. Label ids run to 33.
    if legend and 255 in legend.values and legend.values.keys() <= {*range(19), 255}:
        return ["labelTrainIds", "labelIds"]
    return ["labelIds", "labelTrainIds"]


def find_deepfashion(request: Request) -> Listing | None:
    """Reads the parsing maps of DeepFashion-MultiModal."""
    pattern = re.compile(r"(?:WO)?MEN-.*_segm\.png")
    if not any(pattern.fullmatch(file.base) for file in request.tree):
        return None
    tree = request.tree.where(lambda file: "densepose" not in file.name.lower())
    request = dataclasses.replace(request, tree=tree)
    return read_masks(request, "DeepFashion", standard_legend("deepfashion"))


def _other_edition(file: File) -> str:
    if "annotations_instance" in _steps(file):
        return "is one of ADE20K's instance masks"
    if file.base.startswith("ADE_") and re.search(r"_(?:seg|parts_\d+)$", file.stem):
        return "is from the full release of ADE20K"
    # The full release also keeps one mask for each object.
    return "is one object's mask" if re.fullmatch(r"instance_\d+_ADE_.*", file.base) else ""


def _steps(file: File) -> list[str]:
    """Returns the last few steps of the file's whole path, which may begin above the tree."""
    return [*file.root.absolute().parts[-3:], *file.name.split("/")]
