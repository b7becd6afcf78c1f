"""What every output format is given, and what it must provide."""

import abc
import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, Num

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.readings import metres
from refinet_jax.outputs.clock import Clock
from refinet_jax.outputs.spool import Spool
from refinet_jax.upright import upright

NewFile = Callable[[str], Path]
"""The path to write to, given what to add to the output's name: nothing for the output itself."""


@dataclasses.dataclass(frozen=True)
class Frame:
    """One frame's people. Each has at least one joint, and what is not known is NaN."""

    number: int
    time: float | None
    joints: tuple[str, ...]
    ids: Int[np.ndarray, "people"]
    xyz: Float[np.ndarray, "people J 3"]
    sigma: Float[np.ndarray, "people J"]
    depth: Num[np.ndarray, "H W"] | None
    camera: Camera | None

    def view(self) -> tuple[Float[np.ndarray, "H W"], Camera]:
        """The depth map as the poses see it, upright and straightened, in metres with NaN for holes; and its camera."""
        if self.depth is None or self.camera is None:
            raise InputError("this output shows the depth map, so each frame needs its depth and camera")
        depth = self.depth.reshape(self.depth.shape[:2])
        self.camera.check_size(depth.shape)
        view = upright(self.camera)
        return metres(view.depth(depth)), view.camera

    def rows(self) -> bytes:
        """The people, as an array of `pose_dtype`."""
        rows = np.empty(len(self.ids), pose_dtype(len(self.joints)))
        rows["person"], rows["xyz"], rows["sigma"] = self.ids, self.xyz, self.sigma
        return rows.tobytes()


def pose_dtype(joints: int) -> np.dtype:
    return np.dtype([("person", "<i8"), ("xyz", "<f4", (joints, 3)), ("sigma", "<f4", (joints,))])


class Format(abc.ABC):
    """A format whose file is its encoded frames, one after another.

    Args:
        path: The output, for messages.
        fps: Frames a second, if known.
        length: Frame periods that the run covers, missing frames included, if known.
    """

    uses_depth = False

    def __init__(self, path: Path, fps: float | None, length: int | None) -> None:
        self.path = path
        self.clock = Clock(fps)

    @abc.abstractmethod
    def encode(self, frame: Frame) -> bytes: ...

    def empty(self) -> bytes:
        """The file of a run with no frames."""
        return b""


class SpooledFormat(Format):
    """A format that can only be put together at the end, from the encoded frames."""

    def tick(self, frame: Frame) -> int:
        """The number to spool beside the frame."""
        return self.clock.tick(frame.number, frame.time)

    @abc.abstractmethod
    def export(self, spool: Spool, joints: tuple[str, ...], new_file: NewFile) -> None:
        """Writes whole files. It is called again, with fewer frames, if it raises `OSError`."""


def as_text(name: str) -> str:
    """Keeps a spreadsheet from taking a joint's name for a formula."""
    return "'" + name if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
