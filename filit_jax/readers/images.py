"""Opening image files safely, and decoding photos of any mode to upright RGB."""

import contextlib
import io
import struct
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile

from filit_jax.data.limits import MAX_PIXELS, check_size
from filit_jax.errors import FilitError
from filit_jax.readers.tree import Blob

# A width and a height.
Size = tuple[int, int]

LOSSY_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".avif", ".heic", ".heif"}
IMAGE_SUFFIXES = LOSSY_SUFFIXES | {".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}
# Only these are opened, because Pillow would run an outside program for some others, such as EPS.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_DECODER_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    TypeError,
    EOFError,
    RuntimeError,
    struct.error,
)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Header(NamedTuple):
    """A photo's width and height as it is stored, and its EXIF orientation from 1 to 8."""

    stored: Size
    orientation: int

    @property
    def upright(self) -> Size:
        return self.stored[::-1] if self.orientation > 4 else self.stored


@contextlib.contextmanager
def open_image(content: bytes, source: object) -> Iterator[ImageFile.ImageFile]:
    """Opens an image within the pixel limit. A failure to decode it names `source`."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_formats_for(content))
        check_size(source, *image.size)
        yield image
    except Image.DecompressionBombError as error:
        limit = MAX_PIXELS // 10**6
        raise FilitError(f"{source}: is over the limit of {limit} megapixels.") from error
    except Image.UnidentifiedImageError as error:
        raise FilitError(
            f"{source}: is not an image in a known format "
            "(JPEG, PNG, HEIC, TIFF, WebP, BMP, GIF, AVIF)."
        ) from error
    except _DECODER_ERRORS as error:
        raise FilitError(f"{source}: the image is damaged or cut short.") from error


def _formats_for(content: bytes) -> tuple[str, ...]:
    """Loads the HEIC decoder only for a file that may need it."""
    if content[4:8] != b"ftyp":
        return _FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener()
    return (*_FORMATS, "HEIF")


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """Turns an image as an EXIF orientation says."""
    turn = _TURNS.get(orientation)
    return image if turn is None else image.transpose(turn)


def upright(image: Image.Image) -> Image.Image:
    """Turns an image as its EXIF tag says.

    Pillow's `exif_transpose` also writes the other tags anew, and fails on malformed ones.
    """
    # Loading turns a TIFF and removes its tag, so the tag is read afterwards.
    image.load()
    return turned(image, _orientation(image.getexif()))


def _orientation(exif: Image.Exif) -> int:
    tag = exif.get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(1, 9) else 1


def read_photo(blob: Blob, least_side: int = 0) -> np.ndarray:
    """Returns uint8 [H, W, 3], turned as its EXIF tag says. `least_side` is as for `Pair.photo`."""
    with open_image(blob.read(), blob) as image:
        if least_side and image.format in ("JPEG", "MPO"):
            image.draft(None, (least_side, least_side))
        return np.asarray(_to_rgb(upright(image), blob))


def read_header(blob: Blob) -> Header:
    """Reads a photo's size and orientation without decoding it."""
    with open_image(blob.read(), blob) as image:
        if image.format == "TIFF":
            # Pillow gives a TIFF's upright size, and never shows its stored pixels.
            return Header(image.size, 1)
        # A PNG's own `getexif` would decode the whole image, in search of a misplaced tag.
        return Header(image.size, _orientation(Image.Image.getexif(image)))


def probe_photo(blob: Blob) -> tuple[int, int, int]:
    """Proves that a photo decodes. Returns its upright height and width, and its EXIF tag."""
    with open_image(blob.read(), blob) as image:
        size = image.size
        # A JPEG decodes several times as fast at an eighth of its size.
        drafted = image.format in ("JPEG", "MPO") and image.draft(None, (1, 1))
        _to_rgb(image, blob).load()
        header = Header(size if drafted else image.size, _orientation(image.getexif()))
    width, height = header.upright
    return height, width, header.orientation


def _to_rgb(image: Image.Image, source: Blob) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255.
        values = np.asarray(image)
        low = values.min()
        high = values.max()
        white = 65535 if image.mode != "F" else 1 if high <= 1 else 255
        if not 0 <= low <= high <= white:
            raise FilitError(
                f"{source}: values from {low} to {high} have no known white level. "
                "Save the photo with 8 or 16 bits a channel."
            )
        image = Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    elif image.has_transparency_data:
        # Transparent pixels still hold colours, which may show something that the owner erased.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
