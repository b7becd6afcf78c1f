"""Collects the people that any keypoint format lists, compactly and within the limits."""

import array
import collections
import enum
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.io.numbering import frame_number

MAX_BYTES = 128_000_000
MAX_KEYPOINTS = 20_000_000
MAX_PEOPLE = 100


class Numbering(enum.Enum):
    """What a file's frame numbers mean."""

    NAMES = enum.auto()
    """They are the depth frames' own."""
    VIDEO = enum.auto()
    """They count a video's frames from 0."""
    ROWS = enum.auto()
    """There are none: each row is the next frame."""
    ROWS_OR_PEOPLE = enum.auto()
    """As `ROWS`, but beside a single depth frame each row is a person in it."""
    STILL = enum.auto()
    """There is one image, whatever its number."""


class Detections:
    """People in the order read, as packed numbers, so that a long file never exists as Python objects."""

    def __init__(self) -> None:
        self.frames, self.scores, self.values = array.array("q"), array.array("f"), array.array("f")
        self.joints = 0
        self.listed: collections.Counter[int] = collections.Counter()
        """The people in each frame that the file mentions, who may be none."""
        self.names: list[str] | None = None
        """The joints' names, where the file gives them."""
        self.openpose = False

    def mention(self, frame: int, people: int = 0) -> None:
        """Notes that the file lists a frame, and `people` more in it."""
        if frame >= 2**63:
            raise InputError(f"the frame number {frame} is too large; number the files in order, from 0 or 1")
        self.listed[frame] += people
        if self.listed[frame] > MAX_PEOPLE:
            raise InputError(f"frame {frame} has {self.listed[frame]} people or more, and the limit is {MAX_PEOPLE}")

    def add(self, frame: int, points: Float[np.ndarray, "K 3"], score: float = 0) -> None:
        """One person, who is nobody if K is 0."""
        self.mention(frame, len(points) > 0)
        if not len(points):
            return
        self.joints = self.joints or len(points)
        if len(points) != self.joints:
            raise InputError(f"frame {frame} has a person of {len(points)} keypoints, but the first has {self.joints}")
        check_total(len(self.values) // 3 + self.joints)
        self.frames.append(frame)
        self.scores.append(score)
        self.values.frombytes(points.astype(np.float32).tobytes())

    def renumber(self, numbers: Mapping[int, int]) -> None:
        """Gives each listed frame its new number. Frames may merge."""
        old, self.listed = self.listed, collections.Counter()
        for frame, people in old.items():
            self.mention(numbers[frame], people)
        self.frames = array.array("q", (numbers[frame] for frame in self.frames))


def check_total(keypoints: int) -> None:
    """Refuses more keypoints than one run may hold."""
    if keypoints > MAX_KEYPOINTS:
        raise InputError(f"it has more than {MAX_KEYPOINTS:,} keypoints, which is the limit")


def with_scores(points: Float[np.ndarray, "*n K D"]) -> Float[np.ndarray, "*n K 3"]:
    """x, y and score from those three, from x and y alone, or from MediaPipe's x, y, z and visibility."""
    if points.ndim >= 2:
        if points.shape[-1] == 3:
            return points
        if points.shape[-1] == 2:
            return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
        if points.shape[-2:] == (33, 4):
            return points[..., [0, 1, 3]]
    raise InputError(f"keypoints must be x, y and a score for each joint, got shape {list(points.shape)}")


def parse_frame(value: Any, field: str) -> int:
    """A frame number from a number or from a file name that has one."""
    number = frame_number(value) if isinstance(value, str) else value
    if not isinstance(number, int | float) or not abs(number) < 2**63 or number != int(number):
        raise InputError(f"{field} must be a frame number, or a file name that has one; got {value!r:.80}")
    return int(number)
