"""TFDS builders for the paper's data sets. They need no TensorFlow.

The stock `scene_parse150` holds ADE20K's instance masks, and TFDS has no COCO-Stuff. Both builders
keep the published files byte for byte, so the label values are the published ones.
"""

import dataclasses
import hashlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from filit_jax.errors import FilitError
from filit_jax.messages import printable
from filit_jax.readers.formats.folders import read_masks
from filit_jax.readers.formats.listing import Item, Request
from filit_jax.readers.formats.path_roles import place_of
from filit_jax.readers.legends import Legend, standard_legend
from filit_jax.readers.masks import MaskFile
from filit_jax.readers.survey import Survey
from filit_jax.readers.tree import Tree, open_tree


class PublishedLayout(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Photos and label maps from the published layout under `root`, or else downloaded."""

    VERSION = tfds.core.Version("1.0.0")
    TITLE: ClassVar[str]
    LEGEND: ClassVar[str]
    HOMEPAGE: ClassVar[str]
    URLS: ClassVar[tuple[str, ...]]
    LAYOUT: ClassVar[str]

    def __init__(self, *, root: str = "", **options: Any) -> None:
        try:
            self._survey = Survey.of(root) if root else None
        except FilitError as error:
            raise FilitError(f"{error}\n{self.directions()}") from error
        name = "downloaded"
        if self._survey:
            first = self._survey.listing.items[0].labels
            if not isinstance(first, MaskFile) or first.legend is not self.legend():
                raise FilitError(f"{printable(root)}: is not {self.TITLE}.\n{self.directions()}")
            if self._survey.listing.errors:
                raise FilitError(self._survey.listing.errors[0])
            # Named after the files, so that a copy prepared from other files is never reused.
            stamps = hashlib.sha256()
            for item in self._survey.listing.items:
                stamps.update(
                    ascii((item.labels.stamp(), item.photo and item.photo.stamp())).encode()
                )
            name = f"files_{stamps.hexdigest()[:16]}"
        options.setdefault("config", tfds.core.BuilderConfig(name=name))
        options.setdefault("file_format", "array_record")
        super().__init__(**options)

    @property
    def is_local(self) -> bool:
        """Whether its files lie under a `root`, and need no download."""
        return self._survey is not None

    @classmethod
    def legend(cls) -> Legend:
        """Returns the names of the label values."""
        return standard_legend(cls.LEGEND)

    @classmethod
    def directions(cls) -> str:
        """Says where to get the data and how to lay it out."""
        return (
            f"Get {' and '.join(cls.URLS)}, or set --config.data.download=true. "
            f"Then set --config.data.root to the folder with {cls.LAYOUT}."
        )

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=f"{self.TITLE}: photos with maps of their classes.",
            homepage=self.HOMEPAGE,
            features=tfds.features.FeaturesDict(
                {
                    "image": tfds.features.Image(encoding_format="jpeg"),
                    "label": tfds.features.Image(shape=(None, None, 1), encoding_format="png"),
                }
            ),
            supervised_keys=("label", "image"),
            # With the order fixed, the names can be listed without reading every record.
            disable_shuffling=True,
            metadata=tfds.core.MetadataDict(),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        survey = self._survey or self._downloaded(dl_manager)
        splits = {
            "validation" if part == "test" else "train": survey.items(part) for part in survey.parts
        }
        self.info.metadata.update({split: [i.name for i in each] for split, each in splits.items()})
        return {split: self._generate_examples(each) for split, each in splits.items()}

    def _downloaded(self, dl_manager: tfds.download.DownloadManager) -> Survey:
        """Reads the archives in place, as one layout, which saves unpacking 20 GB for COCO."""
        archives = [Path(path) for path in dl_manager.download(list(self.URLS))]
        files = {}
        for path in archives:
            for file in open_tree(path):
                # In COCO's archives of photos, the one top folder names the part.
                if place_of(file.root.name).part:
                    file = dataclasses.replace(file, root=path, name=file.entry)
                files[file.name] = file
        request = Request(Tree(archives[0].parent, files))
        return Survey.from_listing(
            request.tree.path, read_masks(request, self.TITLE, self.legend())
        )

    def _generate_examples(self, items: Sequence[Item]) -> Iterator[tuple[int, dict[str, Any]]]:
        for key, item in enumerate(items):
            assert item.photo and isinstance(item.labels, MaskFile)
            yield (
                key,
                {
                    "image": io.BytesIO(item.photo.read()),
                    "label": io.BytesIO(item.labels.blob.read()),
                },
            )


class Ade20kSemantic(PublishedLayout):
    """ADE20K's 2016 challenge: 0 is unlabelled and 1 to 150 are the classes."""

    TITLE = "ADE20K"
    LEGEND = "ade20k"
    HOMEPAGE = "https://github.com/CSAILVision/sceneparsing"
    URLS: ClassVar[tuple[str, ...]] = (
        "http://data.csail.mit.edu/places/ADEchallenge/ADEChallengeData2016.zip",
    )
    LAYOUT = "images/{training,validation}/*.jpg and annotations/{training,validation}/*.png"


class CocoStuff(PublishedLayout):
    """COCO-Stuff 2017: 0 to 181 are the classes and 255 is unlabelled."""

    TITLE = "COCO-Stuff"
    LEGEND = "coco_stuff"
    HOMEPAGE = "https://github.com/nightrome/cocostuff"
    URLS: ClassVar[tuple[str, ...]] = (
        "http://images.cocodataset.org/zips/train2017.zip",
        "http://images.cocodataset.org/zips/val2017.zip",
        "http://calvin.inf.ed.ac.uk/wp-content/uploads/data/cocostuffdataset/stuffthingmaps_trainval2017.zip",
    )
    LAYOUT = "images/{train2017,val2017}/*.jpg and annotations/{train2017,val2017}/*.png"


BUILDERS: dict[str, type[PublishedLayout]] = {
    each.name: each for each in (Ade20kSemantic, CocoStuff)
}
