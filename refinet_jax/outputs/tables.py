"""Poses as they are, in the camera's frame: CSV, JSON Lines and NPZ."""

import csv
import io
import json
import math
import zipfile
from collections.abc import Iterable, Iterator

import numpy as np

from refinet_jax.outputs.base import Format, Frame, NewFile, SpooledFormat, as_text, pose_dtype
from refinet_jax.outputs.spool import Spool

COLUMNS = ("frame", "person", "joint", "x", "y", "z", "sigma")


class Csv(Format):
    """A row a joint. The first frame decides whether there is a `time` column."""

    _timed: bool | None = None

    def encode(self, frame: Frame) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if self._timed is None:
            self._timed = frame.time is not None
            writer.writerow(COLUMNS + ("time",) * self._timed)
        names = [as_text(joint) for joint in frame.joints]
        time = ["" if frame.time is None else f"{frame.time:z.6f}"] * self._timed
        writer.writerows(
            [frame.number, person, name, *map(_cell, (*point, doubt)), *time]
            for person, points, doubts in _people(frame)
            for name, point, doubt in zip(names, points, doubts, strict=True)
            if math.isfinite(point[0])
        )
        return text.getvalue().encode()

    def empty(self) -> bytes:
        return (",".join(COLUMNS) + "\n").encode()


class JsonLines(Format):
    """A line a frame, with `null` for what is not known."""

    def encode(self, frame: Frame) -> bytes:
        people = [
            {
                "person": person,
                "xyz": [list(map(_number, point)) if math.isfinite(point[0]) else None for point in points],
                "sigma": list(map(_number, doubts)),
            }
            for person, points, doubts in _people(frame)
        ]
        time = {} if frame.time is None else {"time": round(frame.time, 6)}
        line = {"frame": frame.number, **time, "joints": frame.joints, "people": people}
        return (json.dumps(line, allow_nan=False, separators=(",", ":")) + "\n").encode()


class Npz(SpooledFormat):
    """A row a pose, in arrays that are streamed into the archive one at a time."""

    _timed = False

    def tick(self, frame: Frame) -> int:
        return frame.number

    def encode(self, frame: Frame) -> bytes:
        self._timed |= frame.time is not None
        return np.array(frame.time, "<f8").tobytes() + frame.rows()

    def export(self, spool: Spool, joints: tuple[str, ...], new_file: NewFile) -> None:
        pose = pose_dtype(len(joints))

        def column(key: str) -> Iterator[np.ndarray]:
            for number, data, _ in spool.read():
                rows = np.frombuffer(data, pose, offset=8)
                if key in ("frame", "time"):
                    yield np.full(len(rows), np.int64(number) if key == "frame" else np.frombuffer(data, "<f8", 1))
                else:
                    yield rows[key]

        count = sum(map(len, column("person")))
        with zipfile.ZipFile(new_file(""), "w") as archive:
            for key in ("frame", "person", "xyz", "sigma") + ("time",) * self._timed:
                _add_array(archive, key, count, column(key))
            _add_array(archive, "joints", len(joints), [np.array(joints)])
            _add_array(archive, "frames", spool.frames, (np.array([entry.tick], np.int64) for entry in spool.read()))


def _add_array(archive: zipfile.ZipFile, key: str, length: int, pieces: Iterable[np.ndarray]) -> None:
    with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as file:
        for place, piece in enumerate(pieces):
            if not place:
                header = {"descr": piece.dtype.str, "fortran_order": False, "shape": (length, *piece.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(piece.tobytes())


def _people(frame: Frame) -> Iterator[tuple[int, list[list[float]], list[float]]]:
    return zip(frame.ids.tolist(), frame.xyz.tolist(), frame.sigma.tolist(), strict=True)


def _cell(metres: float) -> str:
    return f"{metres:z.4f}" if math.isfinite(metres) else ""


def _number(metres: float) -> float | None:
    return round(metres, 4) if math.isfinite(metres) else None
