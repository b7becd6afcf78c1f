"""NumPy's .npy and .npz files, read one image at a time. Nothing is unpickled."""

import contextlib
import dataclasses
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from jaxtyping import Num

from refinet_jax.errors import InputError
from refinet_jax.io.numbering import frame_number

SUFFIXES = (".npy", ".npz")
MAX_FORTRAN_BYTES = 256_000_000
UNREADABLE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)
"""What reading a damaged file raises."""


@dataclasses.dataclass(frozen=True)
class Stored:
    """An array's header."""

    member: str
    """Its name in an .npz archive; empty in an .npy file."""
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype

    @property
    def name(self) -> str:
        return self.member.removesuffix(".npy")

    @property
    def images(self) -> tuple[int, int, int] | None:
        """The count, height and width of its one-channel images. A last axis of 2 to 4 is channels or coordinates."""
        shape = self.shape
        if len(shape) > 2 and shape[-1] == 1:
            shape = shape[:-1]
        elif len(shape) == 4 and shape[1] == 1:
            shape = (shape[0], *shape[2:])
        if len(shape) == 2:
            return 1, shape[0], shape[1]
        return (shape[0], shape[1], shape[2]) if len(shape) == 3 and shape[2] > 4 else None

    @property
    def like_depth(self) -> bool:
        """Whether it could be depth, and not a mask, a picture, a camera matrix or keypoints."""
        numbers = self.dtype.kind in "uif" and self.dtype.itemsize > 1
        return numbers and self.images is not None and min(self.images[1:]) > 4


@contextlib.contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile | None]:
    with zipfile.ZipFile(path) if path.suffix.lower() == ".npz" else contextlib.nullcontext() as archive:
        yield archive


@contextlib.contextmanager
def _array(path: Path, archive: zipfile.ZipFile | None, member: str) -> Iterator[tuple[Stored, IO[bytes]]]:
    with archive.open(member) if archive else path.open("rb") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        yield Stored(member, *header(file)), file


def contents(path: Path) -> list[Stored]:
    """The headers of a file's arrays."""
    found = []
    with _archive(path) as archive:
        for member in [name for name in archive.namelist() if name.endswith(".npy")] if archive else [""]:
            with _array(path, archive, member) as (stored, _):
                found.append(stored)
    return found


def depth_arrays(path: Path, name: str | None = None) -> list[Stored]:
    """The array that holds a file's depth, or its numbered arrays of one frame each, in the order of their numbers."""
    arrays = contents(path)
    if name is not None:
        chosen = [stored for stored in arrays if stored.name == name]
    else:
        chosen = arrays if len(arrays) == 1 else [stored for stored in arrays if stored.like_depth]
        chosen = [stored for stored in chosen if "depth" in stored.name.lower()] or chosen
    numbers = {frame_number(stored.member) for stored in chosen if stored.images and stored.images[0] == 1} - {None}
    if len(chosen) == 1 or len(numbers) == len(chosen) > 1:
        return sorted(chosen, key=lambda stored: frame_number(stored.member) or 0)
    listed = ", ".join(f"{stored.name} {list(stored.shape)}" for stored in arrays[:8])
    raise InputError(f"its arrays are {listed or 'none'}; save the depth under the name depth, or name it with --topic")


def _values(file: IO[bytes], stored: Stored, shape: tuple[int, ...]) -> Num[np.ndarray, "..."]:
    if stored.dtype.kind not in "uif":
        raise InputError(f"it holds {stored.dtype} values; save a plain array of numbers, since pickles are not loaded")
    size = math.prod(shape) * stored.dtype.itemsize
    if len(data := file.read(size)) < size:
        raise InputError("it is cut off")
    return np.frombuffer(data, stored.dtype).reshape(shape, order="F" if stored.fortran else "C")


def read_whole(path: Path, stored: Stored) -> Num[np.ndarray, "..."]:
    """One of a file's arrays, read-only."""
    with _archive(path) as archive, _array(path, archive, stored.member) as (_, file):
        return _values(file, stored, stored.shape)


def read_images(path: Path, arrays: list[Stored]) -> Iterator[Num[np.ndarray, "H W"]]:
    """Every image of these arrays, read-only."""
    with _archive(path) as archive:
        for stored in arrays:
            assert stored.images is not None
            with _array(path, archive, stored.member) as (_, file):
                if not stored.fortran:
                    yield from (_values(file, stored, stored.images[1:]) for _ in range(stored.images[0]))
                elif math.prod(stored.shape) * stored.dtype.itemsize <= MAX_FORTRAN_BYTES:
                    yield from _values(file, stored, stored.images)
                else:
                    raise InputError("its Fortran order cannot be read frame by frame; save np.ascontiguousarray(it)")
