"""Joints as motion-capture markers, in OpenSim's axes: TRC and C3D."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.outputs.base import as_text
from refinet_jax.outputs.motion import MotionFormat, Track, one_word

C3D_FRAMES = 65_534
"""The header counts frames in 16 bits. Its highest value stands for "more", which readers take in different ways."""


def _markers(track: Track) -> Iterator[Float[np.ndarray, "J 3"]]:
    """X towards the camera, Y up, and Z to the right of someone who faces the camera."""
    return (pose[:, ::-1] * (1, 1, -1) for pose in track.rows())


class Trc(MotionFormat):
    def write_track(self, path: Path, track: Track) -> None:
        rate, count, markers = f"{track.rate:.9g}", len(track.ticks), len(track.joints)
        facts = {"DataRate": rate, "CameraRate": rate, "NumFrames": count, "NumMarkers": markers, "Units": "m"}
        facts |= {"OrigDataRate": rate, "OrigDataStartFrame": track.ticks.start + 1, "OrigNumFrames": count}
        header = [
            ["PathFileType", 4, "(X/Y/Z)", as_text(one_word(self.path.name))],
            facts.keys(),
            facts.values(),
            ["Frame#", "Time", *(cell for joint in track.joints for cell in (as_text(one_word(joint)), "", ""))],
            ["", "", *(f"{axis}{marker + 1}" for marker in range(markers) for axis in "XYZ")],
            [],
        ]
        cells = "\t%.5f" * (3 * markers)
        with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
            file.writelines("\t".join(map(str, line)) + "\n" for line in header)
            for tick, pose in zip(track.ticks, _markers(track), strict=True):
                numbers = (cells % tuple(pose.ravel().tolist())).replace("nan", "NaN")
                file.write(f"{tick + 1}\t{tick / track.rate:.6f}{numbers}\n")


class _C3dFrames:
    """Stands in for the list of frames that `c3d.Writer` would hold in memory."""

    def __init__(self, track: Track) -> None:
        self._track = track

    def __len__(self) -> int:
        return len(self._track.ticks)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The writer looks at one frame, for its shape."""
        return next(iter(self))

    def __iter__(self) -> Iterator[tuple[Float[np.ndarray, "J 5"], Float[np.ndarray, "0 0"]]]:
        for pose in _markers(self._track):
            residual = np.where(np.isnan(pose[:, 0]), -1.0, 0.0)
            yield np.column_stack([1000 * pose, residual, np.zeros(len(pose))]), np.zeros((0, 0))


class C3d(MotionFormat):
    def check_length(self, length: int | None) -> None:
        super().check_length(length)
        if length is not None and length > C3D_FRAMES:
            raise InputError(f"a C3D file holds at most {C3D_FRAMES:,} frames, not {length:,}: write a .trc file")

    def write_track(self, path: Path, track: Track) -> None:
        import c3d

        writer = c3d.Writer(point_rate=track.rate, point_units="mm")
        writer._frames = _C3dFrames(track)
        # The format measures labels in bytes, and the library's own `set_point_labels` in characters.
        labels = [joint.encode() for joint in track.joints]
        width = max(map(len, labels))
        padded = b"".join(label.ljust(width) for label in labels).decode()
        writer.point_group.add_str("LABELS", "Joint names", padded, width, len(labels))
        writer.set_screen_axis("+X", "+Y")
        writer.set_start_frame(track.ticks.start + 1)
        with path.open("wb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No analog data")
            writer.write(file)
