"""Colour frames in image files, paired with the depth frames by number."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from refinet_jax.errors import InputError
from refinet_jax.io import images, numbering

SUFFIXES = (".png", ".jpg", ".jpeg", ".ppm", ".bmp", ".tif", ".tiff")


def find_color(path: Path, frames: Collection[int]) -> dict[int, Path]:
    """The colour files at `path`, a file or a folder, by frame number. One file goes with one depth frame."""
    if not path.exists():
        raise InputError(f"there is no colour file or folder at {path}")
    files = [path]
    if path.is_dir():
        files = numbering.wanted_series(numbering.files_in(path, SUFFIXES), _may_be_color, "colou?r(?![im])|rgb")
        if not files:
            raise InputError(f"{path} has no PNG, JPEG or PPM files; give the folder that holds the colour frames")
    elif len(frames) == 1:
        return dict.fromkeys(frames, path)
    found = numbering.by_number(files, "colour")
    numbering.check_numbers(found, frames, f"{path} has colour frames")
    return found


def _may_be_color(path: Path) -> bool:
    try:
        return not images.is_raw(path)
    except images.UNREADABLE:
        return True  # a damaged frame is reported when it is read, not passed over


def read_color(path: Path) -> UInt8[np.ndarray, "H W 3"]:
    """One colour frame, as RGB."""
    try:
        return images.read_rgb(path)
    except images.UNREADABLE as error:
        raise InputError(f"cannot read the colour file {path}: {error}") from error
