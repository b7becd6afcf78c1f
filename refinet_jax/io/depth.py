"""Depth maps in image files and NumPy files, and their units."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Num, UInt16

from refinet_jax.errors import InputError
from refinet_jax.io import images, numbering, stacks

Depth = UInt16[np.ndarray, "H W"] | Float[np.ndarray, "H W"]
"""Millimetres as uint16 or metres as float32. 0 is a hole."""

MILLIMETRE = 0.001
NO_RETURN = 65535
SUFFIXES = (".png", ".tif", ".tiff", ".pgm", *stacks.SUFFIXES)


def from_counts(counts: Num[np.ndarray, "H W"], unit: float | None = None) -> Depth:
    """Depth from stored values of `unit` metres each: by default, integers are millimetres and floats are metres."""
    whole = counts.dtype.kind in "ui"
    unit = (MILLIMETRE if whole else 1.0) if unit is None else unit
    if not 0 < unit <= 1 or (whole and unit == 1):
        raise InputError(f"the depth unit is the metres in one count, such as 0.001 for millimetres; got {unit:g}")
    if whole and unit == MILLIMETRE:
        return ((counts > 0) & (counts < NO_RETURN)) * counts.astype(np.uint16)
    with np.errstate(over="ignore"):
        values = counts.astype(np.float32)
    values[~np.isfinite(values) | (values < 0) | (values == NO_RETURN)] = 0
    return values * np.float32(unit)


def to_millimetres(depth: Depth) -> UInt16[np.ndarray, "H W"]:
    """Depth as a record holds it. Floats are metres, and those beyond the range become holes."""
    if depth.dtype == np.uint16:
        return depth
    millimetres = np.rint(depth / MILLIMETRE)
    return np.where((millimetres > 0) & (millimetres < NO_RETURN), millimetres, 0).astype(np.uint16)


def find_frames(path: Path) -> dict[int, Path]:
    """The depth files at `path`, a file or a folder of them, by rising frame number."""
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"there is no depth file or folder at {path}")
        return numbering.by_number([path], "depth")
    files = numbering.wanted_series(numbering.files_in(path, SUFFIXES), _may_be_depth, "depth")
    if not files:
        raise InputError(
            f"{path} has no PNG, TIFF, PGM or NumPy files; give the folder that holds them, or {images.HOW_TO_EXPORT}"
        )
    return numbering.by_number(files, "depth")


def _may_be_depth(path: Path) -> bool:
    try:
        with _reading(path):
            if path.suffix.lower() in stacks.SUFFIXES:
                return any(stored.like_depth for stored in stacks.contents(path))
            return images.is_raw(path)
    except InputError:
        return True  # a damaged frame is reported when it is read, not passed over


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (*images.UNREADABLE, *stacks.UNREADABLE) as error:
        raise InputError(f"cannot read the depth file {path}: {error}") from error


def _arrays(path: Path, name: str | None) -> list[stacks.Stored]:
    arrays = stacks.depth_arrays(path, name)
    for stored in arrays:
        if stored.dtype.itemsize == 1:
            raise InputError(f"it has 8-bit values, not raw depth; {images.HOW_TO_EXPORT}")
        if stored.images is None or not stored.images[0]:
            raise InputError(f"its shape is {list(stored.shape)}, but raw depth is [H, W] or [frames, H, W]")
        images.check_pixels(stored.images[2], stored.images[1])
    return arrays


def frames_in(path: Path, array: str | None = None) -> Sequence[int]:
    """The numbers of the frames in one file: its name's, those of an archive's arrays, or from 0 in a stack."""
    with _reading(path):
        if path.suffix.lower() not in stacks.SUFFIXES:
            count = images.count_pages(path)
        elif len(arrays := _arrays(path, array)) > 1:
            return [numbering.frame_number(stored.member) or 0 for stored in arrays]
        else:
            count = (arrays[0].images or [0])[0]
    return range(count) if count > 1 else [numbering.frame_number(path.name) or 0]


def read_stack(path: Path, unit: float | None = None, array: str | None = None) -> Iterator[Depth]:
    """Each depth map in one file. `array` names the one to read from an .npz archive."""
    with _reading(path):
        numpy = path.suffix.lower() in stacks.SUFFIXES
        for counts in stacks.read_images(path, _arrays(path, array)) if numpy else images.read_raw(path):
            yield from_counts(counts, unit)


def read_depth(path: Path, unit: float | None = None, array: str | None = None) -> Depth:
    """The one depth map in a file, whose values are `unit` metres each."""
    stack = read_stack(path, unit, array)
    depth = next(stack)
    if next(stack, None) is not None:
        raise InputError(f"{path} is a stack of frames where one frame is expected; give a stack by itself")
    return depth
