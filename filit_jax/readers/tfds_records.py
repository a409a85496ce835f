"""Preparing a TFDS source, and reading its records as pairs."""

import contextlib
import dataclasses
import functools
import io
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from filit_jax import buckets
from filit_jax.data.classes import UNLABELLED
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.files import cache_folder, local_path
from filit_jax.locks import lock_folder
from filit_jax.messages import printable, quoted, some
from filit_jax.readers.checks import check_pairs
from filit_jax.readers.formats.listing import Item, Listing
from filit_jax.readers.legends import Entry, Legend
from filit_jax.readers.masks import MaskFile
from filit_jax.readers.reading import accept
from filit_jax.readers.tfds_builders import BUILDERS, PublishedLayout


def open_builder(
    name: str, root: str, download: bool, tfds_dir: str, prepare: bool
) -> tfds.core.DatasetBuilder:
    """Returns the builder `name`, with its data prepared if `prepare`.

    Only `download`, or a `tfds_dir` on gs://, allows network use.
    """
    tfds_dir = str(tfds_dir or tfds.core.constants.DATA_DIR)
    if not buckets.is_bucket(tfds_dir):
        return _open_on_disk(name, root, download, local_path(tfds_dir), prepare)
    url = f"{tfds_dir.rstrip('/')}/{re.split('[/:]', name)[0]}"
    # Bringing the copy up to date would remove what another process of this host is preparing.
    with lock_folder(cache_folder("buckets") / "tfds", wait=True):
        copy = buckets.local_copy(url)
        # TFDS takes any version's folder for whole, even one that an upload left unfinished.
        for version in list(copy.glob("**/[0-9]*.[0-9]*.[0-9]*/")):
            if not (version / "dataset_info.json").exists():
                shutil.rmtree(version)
        found = set(copy.rglob("dataset_info.json"))
        builder = _open_on_disk(name, root, download, copy.parent, prepare)
        for info in set(copy.rglob("dataset_info.json")) - found:
            buckets.upload(info.parent, f"{url}/{info.parent.relative_to(copy).as_posix()}")
    return builder


def _open_on_disk(
    name: str, root: str, download: bool, tfds_dir: Path, prepare: bool
) -> tfds.core.DatasetBuilder:
    data_dir = str(tfds_dir)
    # Left alone, TFDS asks Google's storage about a data set before it looks on the disk.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    folder = Path(root)
    present = bool(root) and (folder.is_file() or any(folder.glob("[!.]*")))
    if name == "scene_parse150":
        raise FilitError('TFDS\'s scene_parse150 holds instance masks. Use "ade20k_semantic".')
    try:
        if ours := BUILDERS.get(name):
            create = functools.partial(ours, root=root if present else "", data_dir=data_dir)
            builder = create()
            # A mistyped root must not fall back on an earlier download.
            if not (present or download or (builder.is_prepared() and not root)):
                where = f"is not at {printable(root)}" if root else "has not been named"
                raise FilitError(f"{ours.TITLE} {where}.\n{ours.directions()}")
        else:
            create = functools.partial(tfds.builder, name, data_dir=data_dir, try_gcs=False)
            builder = create()
            if not (builder.is_prepared() or download):
                raise FilitError(
                    f"{builder.data_dir}: the TFDS source {quoted(name)} is not prepared here. "
                    "Set --config.data.tfds_dir, or --config.data.download=true."
                )
        if prepare and not builder.is_prepared():
            config = tfds.download.DownloadConfig(try_download_gcs=False, manual_dir=root or None)
            # The processes of a job may share this disk. Those that wait then find the work done.
            with lock_folder(tfds_dir, wait=True):
                builder = create()
                if not builder.is_prepared():
                    # TFDS prints its progress, which would mix with a command's results.
                    with contextlib.redirect_stdout(sys.stderr):
                        builder.download_and_prepare(
                            download_config=config, file_format="array_record"
                        )
    except tfds.core.DatasetNotFoundError as error:
        raise FilitError(f"TFDS has no source called {quoted(name)}.") from error
    except (ImportError, OSError, AssertionError, ValueError, tfds.download.DownloadError) as error:
        cause = printable(" ".join(str(error).split())[:300])
        raise FilitError(f"TFDS could not prepare {quoted(name)}: {cause}") from error
    return builder


def reads_local_files(builder: tfds.core.DatasetBuilder) -> bool:
    """Whether preparing `builder` would only copy files that our readers can read in place."""
    return isinstance(builder, PublishedLayout) and builder.is_local


def read(
    builder: tfds.core.DatasetBuilder,
    image_feature: str,
    label_feature: str,
    class_names: Sequence[str],
) -> tuple[Dataset, Dataset | None]:
    """Returns the training split of a prepared source, and its validation or else test split."""
    info = builder.info
    features = (image_feature, label_feature)
    for feature in features:
        if feature not in info.features:
            known = some(list(info.features.keys()), 20)
            raise FilitError(f"{info.name} has no feature {quoted(feature)}. It has {known}.")
    if not isinstance(info.features[image_feature], tfds.features.Image):
        raise FilitError(f"{info.name}: the feature {quoted(image_feature)} is not an image.")
    if "train" not in info.splits:
        raise FilitError(f"{info.name} has no train split, only {some(list(info.splits))}.")
    if (
        info.file_format != tfds.core.FileFormat.ARRAY_RECORD
        and info.file_format != tfds.core.FileFormat.PARQUET
    ):
        raise FilitError(
            f"{builder.data_dir}: only TensorFlow reads this format. "
            f"Prepare it with `tfds build {info.name} --file_format=array_record`."
        )
    legend = _legend(builder, label_feature, class_names)
    listing = Listing("TFDS")
    for name in legend.names:
        listing.table.add(name, legend.source)
    # TFDS's own decoding loses palette indices and 16-bit values.
    images = [key for key, each in info.features.items() if isinstance(each, tfds.features.Image)]
    decoders = {key: tfds.decode.SkipDecoding() for key in images}
    prepared = (Path(builder.data_dir) / "dataset_info.json").stat().st_mtime_ns

    def split(name: str) -> Dataset:
        where = f"{builder.data_dir}/{name}"
        records = _Records(builder.as_data_source(name, decoders=decoders), where, prepared)
        if isinstance(builder, PublishedLayout):
            names = info.metadata[name]
        else:
            names = [f"{name}/{position:06d}" for position in range(len(records.source))]
        items = []
        for position, pair in enumerate(names):
            photo, label = (_Field(records, position, feature, pair) for feature in features)
            labels = MaskFile(label, legend, listing.table)
            items.append(Item(pair, pair, name, Path(str(label)), labels, photo))
        return accept(check_pairs(listing, items, printable(where), f"{where} {features}"))

    # Where a source has both, the test split's labels are usually withheld.
    test = next((name for name in ("validation", "val", "test") if name in info.splits), None)
    return split("train"), split(test) if test else None


def _legend(builder: tfds.core.DatasetBuilder, feature: str, names: Sequence[str]) -> Legend:
    if isinstance(builder, PublishedLayout):
        return builder.legend()
    label = builder.info.features[feature]
    if not names and isinstance(label, tfds.features.LabeledImage) and label.num_classes:
        names = label.names
    if not names:
        raise FilitError(
            f"{builder.name} does not name its classes. Set --config.data.class_names."
        )
    entries = [Entry(name, value) for value, name in enumerate(names)]
    if 2 < len(names) < 256:
        entries.append(Entry(UNLABELLED, 255))
    return Legend.of("class_names", entries, "It must name every pixel value from 0 up.")


@dataclasses.dataclass(frozen=True, eq=False)
class _Records:
    source: Any
    where: str
    prepared: int


@dataclasses.dataclass(frozen=True, slots=True)
class _Field:
    """One feature of one record, as the bytes of a file."""

    records: _Records
    position: int
    feature: str
    name: str

    def __str__(self) -> str:
        return printable(f"{self.records.where} ({self.feature} of {self.name})")

    def stamp(self) -> str:
        return f"{self.records.prepared} {self.position} {self.feature}"

    def read(self) -> bytes:
        value = self.records.source[self.position][self.feature]
        if isinstance(value, bytes):
            return value
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        return buffer.getvalue()
