"""3D labels: a CSV file with one row for each joint in each frame."""

import dataclasses
import math
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.io import tables
from refinet_jax.io.text import open_text

COLUMNS = ("frame", "joint", "x", "y", "z")
MAX_BYTES = 500_000_000
MAX_JOINTS = 256
FARTHEST = 65.0
"""Metres: the range of a depth map in millimetres."""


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
        columns, rows = tables.read_table(file, _columns, ",".join(COLUMNS))
        for line, row in rows:
            try:
                frame, joint, point = _parse(*(row[column] for column in columns))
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


def _columns(header: list[str]) -> list[int] | None:
    names = [name.lower() for name in header]
    return [names.index(name) for name in COLUMNS] if all(names.count(name) == 1 for name in COLUMNS) else None


def _parse(frame: str, joint: str, *cells: str) -> tuple[int, str, Float[np.ndarray, "3"]]:
    number = tables.whole_number(frame)
    if number is None:
        raise ValueError(f"the frame must be a whole number, got {frame!r}")
    if not joint or not joint.isprintable():
        raise ValueError(f"the joint needs a printable name, got {joint!r}")
    try:
        point = [tables.number(cell) for cell in cells]
    except ValueError:
        raise ValueError(f"x, y and z must be numbers, or empty where there is no label; got {cells}") from None
    missing = not all(map(math.isfinite, point)) or not any(point)
    return number, skeletons.snake_case(joint), np.array([math.nan] * 3 if missing else point, np.float32)


def _check_metres(joints: Float[np.ndarray, "n J 3"]) -> None:
    if np.isnan(joints).all():
        raise InputError("it has no labelled joints")
    z = np.nanmedian(joints[..., 2])
    if not 0 < z < FARTHEST:
        raise InputError(f"its median z is {z:g}; labels must be in metres, with z pointing away from the camera")
