"""Depth maps saved as 16-bit PNG files."""

import math
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt16
from PIL import Image

from refinet_jax.errors import InputError

MAX_PIXELS = 4096 * 4096
MILLIMETRE = 0.001
NO_RETURN = 65535

_HOW_TO_EXPORT = (
    "save the sensor's raw depth as a 16-bit greyscale PNG, for example with"
    ' cv2.imwrite("000001.png", depth) on the uint16 array, with no colour map or scaling'
)


def frame_number(name: str) -> int | None:
    """The last run of digits in a file's name, its folders and extension apart."""
    digits = re.findall(r"[0-9]+", Path(name).stem)
    return int(digits[-1]) if digits else None


def find_frames(path: Path) -> dict[int, Path]:
    """The depth files at `path`, a PNG or a folder of them, by rising frame number.

    A lone file with no number in its name is frame 0. Beside numbered files, it is not a frame.
    """
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"there is no depth file or folder at {path}")
        return {frame_number(path.name) or 0: path}
    pngs = sorted(file for file in path.iterdir() if file.suffix.lower() == ".png" and not file.name.startswith("."))
    frames: dict[int, Path] = {}
    for file in pngs:
        number = frame_number(file.name)
        if number is not None and (first := frames.setdefault(number, file)) != file:
            raise InputError(f"{first} and {file.name} are both frame {number}; keep one depth file for each number")
    if frames:
        return dict(sorted(frames.items()))
    if len(pngs) == 1:
        return {0: pngs[0]}
    if pngs:
        raise InputError(f"the PNG files in {path} need frame numbers in their names, such as 000001.png")
    raise InputError(f"{path} has no PNG files; give the folder that holds them, or {_HOW_TO_EXPORT}")


def read_depth(path: Path, unit: float = MILLIMETRE) -> UInt16[np.ndarray, "H W"] | Float[np.ndarray, "H W"]:
    """One depth map whose counts are `unit` metres each, as uint16 millimetres or else float metres. 0 is a hole."""
    if not (math.isfinite(unit) and 0 < unit < 1):
        raise InputError(f"the depth unit is the metres in one count, such as 0.001 for millimetres; got {unit:g}")
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{path} is {image.width}x{image.height}; the limit is {MAX_PIXELS:,} pixels")
            if (image.format, image.mode) != ("PNG", "I;16"):
                raise InputError(f"{path} is {_describe(image)}, not raw depth; {_HOW_TO_EXPORT}")
            image.verify()  # decoding alone does not look at the checksums
        with Image.open(path) as image:
            counts = np.array(image, np.uint16)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:  # Pillow's SyntaxError is a broken PNG
        raise InputError(f"cannot read the depth file {path}: {error}") from error
    counts[counts == NO_RETURN] = 0
    return counts if unit == MILLIMETRE else counts * np.float32(unit)


def to_millimetres(depth: UInt16[np.ndarray, "H W"] | Float[np.ndarray, "H W"]) -> UInt16[np.ndarray, "H W"]:
    """Depth as a record holds it. Floats are metres, and those beyond the range become holes."""
    if depth.dtype == np.uint16:
        return depth
    millimetres = np.rint(depth / MILLIMETRE)
    return np.where((millimetres > 0) & (millimetres < NO_RETURN), millimetres, 0).astype(np.uint16)


def _describe(image: Image.Image) -> str:
    if image.format != "PNG":
        return f"a {image.format} image"
    return "an 8-bit grey PNG" if image.mode in ("L", "LA", "1") else "a colour PNG"
