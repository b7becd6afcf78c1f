"""A Rerun recording of the point cloud and the skeletons. It goes to a file: no viewer starts and no port opens."""

import importlib.util
import struct
from pathlib import Path
from typing import Any

import numpy as np

from refinet_jax import drawing
from refinet_jax.errors import InputError
from refinet_jax.geometry import floor
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.outputs.base import Frame, NewFile, SpooledFormat, pose_dtype
from refinet_jax.outputs.spool import Spool

_CLOUD_POINTS = 20_000
_HEAD = struct.Struct("<dq")
"""A spooled frame starts with its time and its number of people. Their poses and the cloud follow."""


class Rrd(SpooledFormat):
    uses_depth = True

    def __init__(self, path: Path, fps: float | None, length: int | None) -> None:
        super().__init__(path, fps, length)
        if importlib.util.find_spec("rerun") is None:
            raise InputError(f"{path} needs the rerun extra: pip install 'refinet-jax[rerun]'")
        self._first_time: float | None = None

    def tick(self, frame: Frame) -> int:
        return frame.number

    def encode(self, frame: Frame) -> bytes:
        cloud = floor.point_grid(*frame.view(), _CLOUD_POINTS).reshape(-1, 3)
        if self._first_time is None:
            self._first_time = frame.time
        time = np.nan if frame.time is None or self._first_time is None else frame.time - self._first_time
        return _HEAD.pack(time, len(frame.ids)) + frame.rows() + cloud[np.isfinite(cloud[:, 2])].astype("<f4").tobytes()

    def export(self, spool: Spool, joints: tuple[str, ...], new_file: NewFile) -> None:
        import rerun

        stream = rerun.RecordingStream("refinet")
        try:
            stream.set_log_time_enabled(False)
            stream.save(new_file(""))
            stream.log("/", rerun.ViewCoordinates.RDF, static=True)
            _log_frames(stream, spool, Skeleton("output", joints))
        except RuntimeError as error:  # how Rerun reports a file that it cannot write
            raise OSError(str(error)) from error
        finally:
            stream.disconnect()


def _log_frames(stream: Any, spool: Spool, skeleton: Skeleton) -> None:
    import rerun

    dtype, bones, shown = pose_dtype(len(skeleton)), skeleton.bones, set[int]()
    for number, data, _ in spool.read():
        time, count = _HEAD.unpack_from(data)
        people = np.frombuffer(data, dtype, count, _HEAD.size)
        cloud = np.frombuffer(data, "<f4", offset=_HEAD.size + people.nbytes).reshape(-1, 3)
        stream.set_time("frame", sequence=number)
        if np.isfinite(time):
            stream.set_time("time", duration=time)
        stream.log("cloud", rerun.Points3D(cloud, colors=(150, 150, 150), radii=0.006))
        present = set(people["person"].tolist())
        for gone in shown - present:
            for part in ("joints", "bones"):
                stream.log(f"people/{gone}/{part}", rerun.Clear(recursive=False))
        for person, xyz in zip(people["person"].tolist(), people["xyz"], strict=True):
            placed, color = np.isfinite(xyz[:, 0]), drawing.person_color(person)
            names = [joint for joint, known in zip(skeleton.joints, placed, strict=True) if known]
            dots = rerun.Points3D(xyz[placed], colors=color, radii=0.02, labels=names, show_labels=False)
            stream.log(f"people/{person}/joints", dots)
            lines = xyz[bones[placed[bones].all(axis=1)]]
            stream.log(f"people/{person}/bones", rerun.LineStrips3D(list(lines), colors=color, radii=0.01))
        shown = present
        stream.flush()  # keeps the queue to the file short, and finds a full disk
