"""3D labels: a CSV file with one row for each joint in each frame."""

import csv
import dataclasses
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
from jaxtyping import Float, Int

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.io.text import open_text

COLUMNS = ("frame", "joint", "x", "y", "z")
MAX_BYTES = 500_000_000
MAX_JOINTS = 256
FARTHEST = 65.0
"""Metres: the range of a depth map in millimetres."""

_NO_LABEL = {"", "na", "n/a", "#n/a", "null", "none"}


@dataclasses.dataclass(frozen=True)
class Labels:
    """One person's joints in each labelled frame, by rising frame number."""

    skeleton: skeletons.Skeleton
    frames: Int[np.ndarray, "n"]
    joints: Float[np.ndarray, "n J 3"]
    """Metres in the camera's frame; NaN where there is no label."""


def read_labels(path: Path) -> Labels:
    """Reads `frame,joint,x,y,z` rows. The skeleton is the joints that they name, in order of first appearance."""
    names: dict[str, int] = {}
    frames: dict[int, dict[int, bytes]] = {}
    with open_text(path, "labels file", MAX_BYTES) as file:
        for line, row in _rows(file):
            try:
                frame, joint, point = _parse(*row)
            except ValueError as error:
                raise InputError(f"line {line}: {error}") from error
            index, labelled = names.setdefault(joint, len(names)), frames.setdefault(frame, {})
            if index in labelled:
                raise InputError(f"line {line}: frame {frame} has {joint} twice; label one person a frame")
            if len(names) > MAX_JOINTS:
                raise InputError(f"line {line}: it names more than {MAX_JOINTS} joints")
            labelled[index] = point.tobytes()
        numbers = np.array(sorted(frames), np.int64)
        joints = np.full((len(numbers), len(names), 3), np.nan, np.float32)
        for joints_of_frame, number in zip(joints, numbers, strict=True):
            points = np.frombuffer(b"".join(frames[number].values()), np.float32)
            joints_of_frame[list(frames[number])] = points.reshape(-1, 3)
        labelled_at_all = np.isfinite(joints).any(axis=(1, 2))
        _check_metres(joints)
    return Labels(skeletons.from_joints(names), numbers[labelled_at_all], joints[labelled_at_all])


def _rows(file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and its cells under `COLUMNS`. Blank rows are passed over."""
    first = next((line for line in file if line.strip()), "")
    file.seek(0)
    reader = csv.reader(file, delimiter=max(",;\t", key=first.count), skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader if any(cell.strip() for cell in row))
    try:
        header = [name.lower() for name in next(rows, [])]
        if any(header.count(name) != 1 for name in COLUMNS):
            raise InputError(f"its first row must name the columns {','.join(COLUMNS)}, got {first.strip()[:80]!r}")
        columns = [header.index(name) for name in COLUMNS]
        for row in rows:
            if len(row) <= max(columns) or any(row[len(header) :]):
                raise InputError(f"line {reader.line_num} has {len(row)} cells, but the header has {len(header)}")
            yield reader.line_num, [row[column] for column in columns]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from error


def _parse(frame: str, joint: str, *cells: str) -> tuple[int, str, Float[np.ndarray, "3"]]:
    whole = re.fullmatch(r"([0-9]{1,18})(?:[.,]00?)?", frame)
    if not whole:
        raise ValueError(f"the frame must be a whole number, got {frame!r}")
    if not joint or not joint.isprintable():
        raise ValueError(f"the joint needs a printable name, got {joint!r}")
    try:
        # A comma in a cell can only be a decimal comma: no coordinate in metres has thousands.
        point = [math.nan if cell.lower() in _NO_LABEL else float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        raise ValueError(f"x, y and z must be numbers, or empty where there is no label; got {cells}") from None
    missing = not all(map(math.isfinite, point)) or not any(point)
    return int(whole[1]), _snake_case(joint), np.array([math.nan] * 3 if missing else point, np.float32)


def _snake_case(name: str) -> str:
    """`left_wrist` for `Left Wrist` or `LeftWrist`, so that mirroring and keypoints find the joint."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\w)[\s-]+(?=\w)", "_", unicodedata.normalize("NFC", name)).lower()


def _check_metres(joints: Float[np.ndarray, "n J 3"]) -> None:
    if np.isnan(joints).all():
        raise InputError("it has no labelled joints")
    z = np.nanmedian(joints[..., 2])
    if not 0 < z < FARTHEST:
        raise InputError(f"its median z is {z:g}; labels must be in metres, with z pointing away from the camera")
