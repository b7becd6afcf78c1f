"""Reads BVH motion capture."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError

_CHANNELS = {axis + kind for axis in "xyz" for kind in ("position", "rotation")}


@dataclasses.dataclass(frozen=True)
class Motion:
    """A BVH file's skeleton and frames, in the file's own unit and axes. Parents come before their children."""

    joints: tuple[str, ...]
    parents: tuple[int, ...]
    """-1 for a root."""
    offsets: Float[np.ndarray, "J 3"]
    channels: tuple[tuple[str, ...], ...]
    """Each joint's channels, in lower case."""
    values: Float[np.ndarray, "frames channels"]
    frame_time: float

    def forward_kinematics(self) -> tuple[Float[np.ndarray, "frames J 3"], Float[np.ndarray, "frames J 3 3"]]:
        """Every joint's global position and rotation. A position channel replaces that axis of the joint's offset."""
        frames = len(self.values)
        positions = np.tile(self.offsets, (frames, 1, 1))
        rotations = np.tile(np.eye(3), (frames, len(self.joints), 1, 1))
        columns = iter(self.values.T)
        for joint, parent in enumerate(self.parents):
            for channel in self.channels[joint]:
                axis = "xyz".index(channel[0])
                if channel.endswith("position"):
                    positions[:, joint, axis] = next(columns)
                else:
                    rotations[:, joint] = rotations[:, joint] @ _about(axis, np.radians(next(columns)))
            if parent >= 0:
                offset = np.einsum("fij,fj->fi", rotations[:, parent], positions[:, joint])
                positions[:, joint] = positions[:, parent] + offset
                rotations[:, joint] = rotations[:, parent] @ rotations[:, joint]
        return positions, rotations


def _about(axis: int, angles: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n 3 3"]:
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.tile(np.eye(3), (len(angles), 1, 1))
    matrices[:, i, i] = matrices[:, j, j] = np.cos(angles)
    matrices[:, j, i] = np.sin(angles)
    matrices[:, i, j] = -np.sin(angles)
    return matrices


def _expect(words: Iterator[str], *expected: str) -> None:
    for wanted in expected:
        if (word := next(words)).lower() != wanted.lower():
            raise ValueError(f"expected {wanted!r}, found {word[:20]!r}")


def _offset(words: Iterator[str]) -> list[float]:
    _expect(words, "{", "OFFSET")
    return [float(next(words)) for _ in range(3)]


def _parse(words: Iterator[str]) -> Motion:
    joints: list[str] = []
    parents, offsets, channels, open_joints = [], [], [], [-1]
    _expect(words, "HIERARCHY")
    while (word := next(words).upper()) != "MOTION":
        if word in ("ROOT", "JOINT"):
            parents.append(open_joints[-1])
            open_joints.append(len(joints))
            joints.append(next(words))
            offsets.append(_offset(words))
            _expect(words, "CHANNELS")
            channels.append(tuple([next(words).lower() for _ in range(int(next(words)))]))
            if unknown := set(channels[-1]) - _CHANNELS:
                raise ValueError(f"{joints[-1]} has the unknown channel {min(unknown)!r}")
        elif word == "END":
            _expect(words, "Site")
            _offset(words)
            _expect(words, "}")
        elif word == "}" and len(open_joints) > 1:
            open_joints.pop()
        else:
            raise ValueError(f"unexpected {word[:20]!r} in the hierarchy")
    if not joints or len(open_joints) > 1:
        raise ValueError("the hierarchy is empty or a brace is not closed")
    _expect(words, "Frames:")
    frames, width = int(next(words)), sum(map(len, channels))
    _expect(words, "Frame", "Time:")
    frame_time = float(next(words))
    values = np.fromiter(map(float, words), float)
    if len(values) != frames * width:
        raise ValueError(f"{frames} frames of {width} channels need {frames * width} numbers, found {len(values)}")
    if not (np.isfinite(values).all() and np.isfinite(offsets).all() and 0 < frame_time < np.inf):
        raise ValueError("its numbers must be finite and its frame time positive")
    table = values.reshape(frames, width)
    return Motion(tuple(joints), tuple(parents), np.array(offsets), tuple(channels), table, frame_time)


def read_bvh(path: Path) -> Motion:
    """Reads a BVH file. End sites carry no motion and are left out."""
    try:
        return _parse(iter(Path(path).read_text(encoding="utf-8-sig", errors="replace").split()))
    except StopIteration:
        raise InputError(f"{path} is not a whole BVH file: it ends before its frames") from None
    except ValueError as error:
        raise InputError(f"{path} is not a valid BVH file: {error}") from None
