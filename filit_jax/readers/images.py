"""Opening image files safely, and decoding photos of any mode to upright RGB."""

import contextlib
import io
import struct
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image, ImageFile

from filit_jax.data.limits import MAX_PIXELS, check_size
from filit_jax.errors import FilitError
from filit_jax.readers.tree import Blob

LOSSY_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".avif", ".heic", ".heif"}
IMAGE_SUFFIXES = LOSSY_SUFFIXES | {".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}
# Pillow tells formats by content, and would hand some others to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextlib.contextmanager
def open_image(content: bytes, source: object) -> Iterator[ImageFile.ImageFile]:
    """Opens an image within the pixel limit. A failure to decode it names `source`."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        check_size(source, *image.size)
        yield image
    except Image.DecompressionBombError as error:
        limit = MAX_PIXELS // 10**6
        raise FilitError(f"{source}: is over the limit of {limit} megapixels.") from error
    except Image.UnidentifiedImageError as error:
        raise FilitError(
            f"{source}: is not an image in a known format (JPEG, PNG, TIFF, WebP, BMP, GIF, AVIF)."
        ) from error
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error) as error:
        raise FilitError(f"{source}: the image is damaged or cut short.") from error


def upright(image: Image.Image) -> Image.Image:
    """Turns an image as its EXIF tag says.

    Pillow's `exif_transpose` also writes the other tags anew, and fails on malformed ones.
    """
    image.load()  # This turns a TIFF, and takes its tag away.
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def read_photo(blob: Blob) -> np.ndarray:
    """Returns uint8 [H, W, 3], turned as its EXIF tag says."""
    with open_image(blob.read(), blob) as image:
        return np.asarray(_to_rgb(upright(image), blob))


def probe_photo(blob: Blob) -> tuple[int, int, int]:
    """Proves that a photo decodes. Returns its upright height and width, and its EXIF tag."""
    with open_image(blob.read(), blob) as image:
        width, height = image.size
        # A JPEG decodes several times as fast at an eighth of its size.
        drafted = image.draft(None, (1, 1))
        _to_rgb(image, blob).load()
        if not drafted:
            width, height = image.size
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation not in range(1, 9):
        return height, width, 1
    return (
        (width, height, int(orientation)) if orientation > 4 else (height, width, int(orientation))
    )


def _to_rgb(image: Image.Image, source: Blob) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these at 255.
        values = np.asarray(image)
        low, high = values.min(), values.max()
        white = 65535 if image.mode != "F" else 1 if high <= 1 else 255
        if not 0 <= low <= high <= white:
            raise FilitError(
                f"{source}: values from {low} to {high} have no known white level. "
                "Save the photo with 8 or 16 bits a channel."
            )
        image = Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    elif image.has_transparency_data:
        # What lies under transparent pixels is arbitrary, and may be what the owner erased.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
