"""PNG, TIFF, PGM, PPM and JPEG images, through Pillow."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from jaxtyping import Num, UInt8
from PIL import Image, ImageFile, ImageSequence, TiffImagePlugin

from refinet_jax.errors import InputError

MAX_PIXELS = 4096 * 4096
UNREADABLE = (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError)
"""What Pillow raises on a damaged file."""

HOW_TO_EXPORT = (
    "save the sensor's raw depth as a 16-bit greyscale PNG, for example with"
    ' cv2.imwrite("000001.png", depth) on the uint16 array, with no colour map or scaling'
)

# NumPy's default float, which Pillow can decode but does not list among its TIFF layouts.
TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.II, 1, (3,), 1, (64,), ()), ("F", "F;64F"))


def silence_pillow() -> None:
    """For a command, whose own error says what is wrong with an image. This holds for the whole process."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("PIL").setLevel(logging.CRITICAL)


def check_pixels(width: int, height: int) -> None:
    """Refuses an image by the size in its header."""
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"it is {width}x{height}; the limit is {MAX_PIXELS:,} pixels")


def _is_raw(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def is_raw(path: Path) -> bool:
    """Whether an image has one channel of more than 8 bits."""
    with Image.open(path) as image:
        return _is_raw(image)


def count_pages(path: Path) -> int:
    """How many images a file holds: a TIFF may hold a stack."""
    with Image.open(path) as image:
        return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def read_raw(source: Path | IO[bytes]) -> Iterator[Num[np.ndarray, "H W"]]:
    """The stored values of each page. A picture of depth is refused."""
    with Image.open(source) as image:
        _check_raw(image)
        image.verify()  # decoding alone does not look at a PNG's checksums
    with Image.open(source) as image:
        for page in ImageSequence.Iterator(image) if image.format == "TIFF" else [image]:
            _check_raw(page)
            yield _pgm_values(image) if (page.format, page.mode) == ("PPM", "I") else np.asarray(page)


def _check_raw(image: Image.Image) -> None:
    check_pixels(image.width, image.height)
    if not _is_raw(image):
        grey = image.mode in ("L", "LA", "1")
        kind = "a JPEG" if image.format == "JPEG" else "an 8-bit grey" if grey else "a colour"
        raise InputError(f"it is {kind} image, not raw depth; {HOW_TO_EXPORT}")
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.mode in ("I", "F"):
        compressed = image.info["compression"] != "raw"
        if compressed and image.tag_v2.prefix == TiffImagePlugin.MM:  # Pillow swaps their bytes twice
            raise InputError("it is a compressed big-endian TIFF; save it little-endian or uncompressed")


def _pgm_values(image: ImageFile.ImageFile) -> Num[np.ndarray, "H W"]:
    """Pillow parses the header, but would stretch the values from the file's maxval to 65535."""
    decoder, _, offset, _ = image.tile[0]
    if decoder == "ppm_plain":
        raise InputError(f"it is a text PGM, and only binary ones are read; {HOW_TO_EXPORT}")
    assert image.fp is not None
    image.fp.seek(offset)
    size = 2 * image.width * image.height
    if len(data := image.fp.read(size)) < size:
        raise InputError("it is cut off")
    return np.frombuffer(data, ">u2").reshape(image.height, image.width)


def read_rgb(source: Path | IO[bytes]) -> UInt8[np.ndarray, "H W 3"]:
    """A colour or grey picture."""
    with Image.open(source) as image:
        check_pixels(image.width, image.height)
        if _is_raw(image):
            raise InputError("it has one channel of 16 bits or more, like depth; give the colour camera's images")
        return np.asarray(image.convert("RGB"))
