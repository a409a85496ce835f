"""The data of an experiment: a folder or a zip, or a TFDS source."""

from collections.abc import Sequence

from filit_jax.buckets import local_copy
from filit_jax.data.dataset import Dataset
from filit_jax.errors import FilitError
from filit_jax.readers.reading import accept
from filit_jax.readers.survey import Survey


def open_source(
    root: str,
    *,
    tfds: str = "",
    image_feature: str = "image",
    label_feature: str = "label",
    class_names: Sequence[str] = (),
    download: bool = False,
    tfds_dir: str = "",
    prepare: bool = True,
) -> tuple[Dataset, Dataset | None]:
    """Returns the training part and, if there is one, the test part.

    Args:
      root: the data's folder or zip. For another party's TFDS source, its manual downloads.
      tfds: empty to read `root` in place; "ade20k_semantic" or "coco_stuff" for our builders; or
        the name of any other TFDS source.
      image_feature: the feature of another source that holds the photo.
      label_feature: the feature of another source that holds the label map.
      class_names: its classes by pixel value, where the feature does not name them.
      download: whether TFDS may download what is missing.
      tfds_dir: where TFDS keeps prepared data; by default, where it usually does. It may be on gs://.
      prepare: whether TFDS may write there. If not, our builders' data is read in place.
    """
    root = root and str(local_copy(root))
    if tfds:
        # TFDS takes seconds to import.
        from filit_jax.readers import tfds_records

        builder = tfds_records.open_builder(tfds, root, download, tfds_dir, prepare)
        if builder.is_prepared():
            return tfds_records.read(builder, image_feature, label_feature, class_names)
        if not tfds_records.reads_local_files(builder):
            raise FilitError(
                f"{builder.data_dir}: is not prepared yet, and a dry run downloads nothing. "
                "Set --config.data.root to a copy of the data, or run without --dry-run."
            )
    if not root:
        raise FilitError("No data is named. Set --config.data.root to a folder or a zip.")
    survey = Survey.of(root)
    train = accept(survey.check(survey.choose("train")))
    return train, accept(survey.check("test")) if "test" in survey.parts else None
