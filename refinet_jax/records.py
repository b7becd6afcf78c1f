"""The one record layout that every data set gives, and what training reads it from."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NotRequired, Protocol, TypedDict

import numpy as np
from jaxtyping import Bool, Float, UInt8, UInt16

from refinet_jax.geometry.skeletons import Skeleton

MAX_OTHERS = 3
ALL = slice(None)


class Record(TypedDict):
    """One person in one frame. All records of a set have the same fields and shapes."""

    depth: UInt16[np.ndarray, "H W"]
    """Millimetres along z; 0 is a hole."""
    intrinsics: Float[np.ndarray, "4"]
    """fx, fy, cx, cy."""
    joints: Float[np.ndarray, "J 3"]
    """Metres in the camera's frame; NaN where there is no label."""
    visible: Bool[np.ndarray, "J"]
    """False where the joint is hidden from the camera or has no label."""
    frame: int
    clip: int
    subject: int
    color: NotRequired[UInt8[np.ndarray, "H W 3"]]
    """RGB, registered to the depth map."""
    keypoints: NotRequired[Float[np.ndarray, "K 3"]]
    """A 2D detector's x, y and score, in the set's keypoint skeleton; all zero where it found none."""
    others: NotRequired[Float[np.ndarray, "MAX_OTHERS J 3"]]
    """The joints of everybody else in the frame, padded with NaN."""
    tags: NotRequired[Sequence[str]]
    """Groups that evaluation reports apart, such as `pose: sitting`."""


Batch = dict[str, Any]
"""Records stacked along a first axis, as NumPy arrays."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a set's records hold."""

    skeleton: Skeleton
    height: int
    width: int
    keypoint_skeleton: Skeleton | None = None


class Source(Protocol):
    """Records to train on: shards, a list in memory, or people rendered on the fly."""

    @property
    def layout(self) -> Layout: ...

    def __len__(self) -> int:
        """The number of records in an epoch."""

    def batches(self, size: int, seed: int, start: int = 0, rows: slice = ALL) -> Iterator[Batch]:
        """Shuffled batches without end, from number `start` on. The same arguments give the same batches.

        Only the `rows` of each are read and given.
        """


def stack(records: Sequence[Record]) -> Batch:
    return {key: np.stack([dict(record)[key] for record in records]) for key in records[0]}  # type: ignore[misc]
