"""What TRC, C3D and BVH share: a file a person, a row a frame period, and the floor's frame."""

import abc
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from refinet_jax.errors import InputError
from refinet_jax.geometry import floor
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.outputs.base import Frame, NewFile, SpooledFormat, pose_dtype
from refinet_jax.outputs.spool import Spool

OTHER_PERSON = r"\.person-?\d+(\.from\d+)?"
"""What is added to the output's name for each person but the most seen."""

_BLOCK = 512
_FLOOR_VIEWS, _FLOOR_POSES = 8, 2000
_STILL_RATE = 30.0


@dataclasses.dataclass
class _Stay:
    """When a person was there, and where in the spool they first are."""

    first: int
    last: int
    start: int = 0
    poses: int = 0


@dataclasses.dataclass(frozen=True)
class Track:
    """One person's motion in metres: x to the camera's right, y up from the floor and z towards the camera."""

    joints: tuple[str, ...]
    rate: float
    ticks: range
    """The frame periods that the file covers, counted from the run's first frame."""
    _person: int
    _stay: _Stay
    _spool: Spool
    _floor: floor.Floor

    def _poses(self) -> Iterator[tuple[int, Float[np.ndarray, "J 3"]]]:
        dtype = pose_dtype(len(self.joints))
        for entry in itertools.takewhile(lambda e: e.tick <= self._stay.last, self._spool.read(self._stay.start)):
            rows = np.frombuffer(entry.data, dtype)
            for xyz in rows["xyz"][rows["person"] == self._person][:1]:
                yield entry.tick, xyz

    def blocks(self) -> Iterator[tuple[Int[np.ndarray, "n"], Float[np.ndarray, "n J 3"]]]:
        """The ticks at which the person was seen and their poses, some hundreds at a time."""
        poses = self._poses()
        while block := list(itertools.islice(poses, _BLOCK)):
            ticks, xyz = map(np.array, zip(*block, strict=True))
            yield ticks, self._floor.from_camera(xyz)

    def rows(self) -> Iterator[Float[np.ndarray, "J 3"]]:
        """A pose for each of `ticks`, which is NaN where the person was not seen."""
        absent, due = np.full((len(self.joints), 3), np.nan), self.ticks.start
        for ticks, poses in self.blocks():
            for tick, pose in zip(ticks.tolist(), poses, strict=True):
                yield from itertools.repeat(absent, tick - due)
                yield pose
                due = tick + 1
        yield from itertools.repeat(absent, self.ticks.stop - due)


class MotionFormat(SpooledFormat):
    """Gives the most seen person the output's name and the whole run, and each other a file for their own stay."""

    uses_depth = True

    def __init__(self, path: Path, fps: float | None, length: int | None) -> None:
        super().__init__(path, fps, length)
        self._has_rate = fps is not None
        self.check_length(length)
        self._views: list[floor.Surface] = []
        self._offered, self._stride = 0, 1

    def check_length(self, length: int | None) -> None:
        if not self._has_rate and length != 1:
            raise InputError(f"{self.path} needs the frame rate: give --fps, or write a .csv, .jsonl or .npz file")

    def tick(self, frame: Frame) -> int:
        tick = super().tick(frame)
        self.check_length(tick + 1)
        return tick

    def encode(self, frame: Frame) -> bytes:
        if frame.depth is not None:
            # Views stay evenly spread over a run of unknown length: when there are too many, every other one goes.
            if self._offered % self._stride == 0:
                self._views.append(floor.surface(*frame.view(), frame.xyz))
                if len(self._views) > _FLOOR_VIEWS:
                    self._views, self._stride = self._views[::2], 2 * self._stride
            self._offered += 1
        return frame.rows()

    def export(self, spool: Spool, joints: tuple[str, ...], new_file: NewFile) -> None:
        dtype, stays, end = pose_dtype(len(joints)), dict[int, _Stay](), 0
        sample, stride = [np.empty(0, dtype)], -(-spool.frames // _FLOOR_POSES)
        for place, (end, data, start) in enumerate(spool.read()):
            rows = np.frombuffer(data, dtype)
            for person in rows["person"].tolist():
                stay = stays.setdefault(person, _Stay(end, end, start))
                stay.last, stay.poses = end, stay.poses + 1
            if place % stride == 0:
                sample.append(rows)
        poses = np.frombuffer(b"".join(rows.tobytes() for rows in sample), dtype)
        ground = floor.find(Skeleton("output", joints), poses["xyz"], poses["sigma"], poses["person"], self._views)

        by_time_seen = sorted(stays.items(), key=lambda item: -item[1].poses) or [(0, _Stay(0, -1))]
        for rank, (person, stay) in enumerate(by_time_seen):
            ticks = range(stay.first, stay.last + 1) if rank else range(end + 1)
            tag = (f".person{person}" if rank else "") + (f".from{ticks.start + 1}" if ticks.start else "")
            track = Track(joints, self.clock.rate(_STILL_RATE), ticks, person, stay, spool, ground)
            self.write_track(new_file(tag), track)

    @abc.abstractmethod
    def write_track(self, path: Path, track: Track) -> None: ...


def one_word(name: str) -> str:
    """A joint's name for formats whose readers split at white space."""
    return "_".join(name.split()) or "_"
