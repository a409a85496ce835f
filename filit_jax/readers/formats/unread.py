"""Recognising the exports that are not read, to tell their owners what to bring instead."""

import re

from filit_jax.errors import FilitError
from filit_jax.readers.tree import Tree

_COCO = "Export polygons or masks as COCO JSON."
_CVAT = 'Export as "CVAT for images" or as COCO JSON.'
_PNG = "Save the label maps as PNG, one for each photo."
# A file's suffix, a pattern in its first bytes, what it then is, and what to do.
_UNREAD = (
    ("xml", "<bndbox", "Pascal VOC's XML of boxes", _COCO),
    ("xml", "<annotation>", "LabelMe's XML", _CVAT),
    ("csv", "region_shape_attributes", "VIA's CSV", "Export the annotations as JSON."),
    ("[ct]sv", "annotation_id", "Label Studio's CSV", "Export the project as JSON."),
    ("csv", "xmin", "a CSV of boxes", _COCO),
    ("json", '"vid_list"', "a VIA 3 project", "Annotate in VIA 2, and export as JSON."),
    ("json", r'"dm_format_version"|"categories":\s*\{', "Datumaro's JSON", _CVAT),
    ("json", '"imgHeight"', "Cityscapes' JSON", "Use the _gtFine_labelIds.png maps."),
    ("json", '"framesCount"', "a Supervisely video", "Export its frames as an image project."),
    ("json", "darwin-json|darwin.v7labs", "V7 Darwin's JSON", _COCO),
    ("json", r'"asset":\s*\{', "VoTT's JSON", _COCO),
    ("json", r'"coordinates":\s*\{', "CreateML's JSON of boxes", _COCO),
    ("(nd)?json", '"data_row"|"Labeled Data"', "Labelbox's JSON", "Convert it to COCO JSON."),
    ("(geo)?json", '"FeatureCollection"', "GeoJSON", _PNG),
    ("tfrecords?", "", "a TFRecord", _COCO),
    ("nii|nrrd|dcm|mha", "", "a medical image", "Save its slices and their maps as PNG."),
    ("psd|xcf|kra|svg|mat|npz", "", "another program's own file", _PNG),
    ("tar|tgz|gz|bz2|xz|7z|rar|zip", "", "an archive", "Unpack it first."),
)
_SAMPLES = 5
_FIRST_BYTES = 2**16


def refuse_unread(tree: Tree) -> None:
    """Raises a message that names the format, if the data is in a known one that is not read."""
    for suffix, pattern, form, advice in _UNREAD:
        for file in [file for file in tree if re.fullmatch(suffix, file.suffix[1:])][:_SAMPLES]:
            if not pattern or re.search(pattern.encode(), file.read()[:_FIRST_BYTES]):
                raise FilitError(f"{file}: is {form}, which is not read. {advice}")
