"""Builds a data set from your own labelled frames.

    python -m data_prep.folder --source=DIR --data_dir=DIR

The source holds depth/NNNNNN.png, camera.json and labels.csv, and may hold detections named keypoints*.json. Depth,
camera and keypoints may be in any format that `refinet predict` reads, with a depth file for each frame.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from jaxtyping import Float, UInt16

from data_prep import builder, checked, job
from refinet_jax.cli import SETUP_FLAGS
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import NEAREST_DEPTH, Camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.depth import find_frames, read_depth, to_millimetres
from refinet_jax.io.images import silence_pillow
from refinet_jax.io.keypoints import Keypoints, to_pixels
from refinet_jax.io.labels import Labels, read_labels
from refinet_jax.recording import Setup, open_recording
from refinet_jax.records import Layout, Record
from refinet_jax.upright import upright

HELD_OUT = 0.1


@dataclasses.dataclass(frozen=True)
class _Frames:
    camera: Camera
    labels: Labels
    files: list[Path]
    depth_unit: float
    keypoints: Keypoints | None
    keypoint_skeleton: Skeleton | None

    def record(self, first: int, index: int) -> Record:
        index += first
        frame, joints = int(self.labels.frames[index]), self.labels.joints[index]
        depth = to_millimetres(read_depth(self.files[index], self.depth_unit))
        self.camera.check_size(depth.shape, str(self.files[index]))
        view = upright(self.camera)
        record = Record(
            depth=view.depth(depth),
            intrinsics=view.camera.intrinsics,
            joints=joints,
            visible=np.isfinite(joints).all(axis=-1),
            frame=frame,
            clip=0,
            subject=0,
        )
        if self.keypoints is not None and self.keypoint_skeleton is not None:
            people = _upright(self.keypoints.at(frame), self.keypoint_skeleton, record["depth"], self.camera)
            record["keypoints"] = _labelled_person(people, joints, view.camera)
        return record


def _upright(
    people: Float[np.ndarray, "people K 3"], skeleton: Skeleton, depth: UInt16[np.ndarray, "H W"], camera: Camera
) -> Float[np.ndarray, "people K 3"]:
    """A detector's keypoints on the upright `depth`, with zeros for those that are missing."""
    pixels = upright(camera).keypoints(to_pixels(people, camera.color or camera), skeleton, depth)
    scores = (people[:, skeleton.mirror] if camera.mirrored else people)[..., 2:]
    points = np.concatenate([pixels, scores], axis=-1, dtype=np.float32)
    return np.where(np.isfinite(points).all(axis=-1, keepdims=True), points, 0)


def _labelled_person(
    people: Float[np.ndarray, "people K 3"], joints: Float[np.ndarray, "J 3"], camera: Camera
) -> Float[np.ndarray, "K 3"]:
    """The detection that covers the labels best, or zeros where the detector found nobody."""
    if len(people) <= 1:
        return people.sum(axis=0)
    joints = joints[np.isfinite(joints).all(axis=-1)]
    pixels = joints[:, :2] / np.maximum(joints[:, 2:], NEAREST_DEPTH) * camera.intrinsics[:2] + camera.intrinsics[2:]
    distances = np.linalg.norm(people[:, None, :, :2] - pixels[None, :, None], axis=-1)
    return people[np.where(people[:, None, :, 2] > 0, distances, np.inf).min(axis=-1).mean(axis=-1).argmin()]


def _checksum(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _identity(value: Any) -> Any:
    """A flag's value as JSON. A file counts by its contents, so that a source can be moved."""
    if isinstance(value, Path):
        return _checksum([value]) if value.is_file() else str(value)
    return list(value) if isinstance(value, tuple) else value


def build(
    source: Path,
    data_dir: Path,
    held_out: float = HELD_OUT,
    keypoints: Path | None = None,
    depth_unit: float | None = None,
    skeleton: str | None = None,
    check: bool = True,
    camera: Path | None = None,
    **setup: Any,
) -> dict[str, int]:
    """Builds the labelled frames in `source`; the last `held_out` of them become the test split.

    Frames and keypoints are stored as the upright pinhole camera sees them, in whose frame the labels are. `setup`
    takes the fields of a `Setup`.
    """
    if not 0 <= held_out <= 1:
        raise InputError(f"--held_out is a share of the frames, from 0 to 1; got {held_out:g}")
    if not source.is_dir():
        raise InputError(f"there is no folder at {source}; --source holds depth/, camera.json and labels.csv")
    camera, labels = camera or source / "camera.json", read_labels(source / "labels.csv")
    found = find_frames(source / "depth")
    recording = open_recording(
        source / "depth", camera, keypoints, depth_unit=depth_unit, skeleton=skeleton, setup=Setup(**setup)
    ).settled(labels.skeleton)
    if len(recording.source) != len(found):
        raise InputError(f"{source / 'depth'} holds a stack; a data set is built from a depth file for each frame")
    if missing := [int(frame) for frame in labels.frames if frame not in found]:
        raise InputError(f"{source / 'depth'} lacks {len(missing)} of the labelled frames, first frame {missing[0]}")
    files = [found[frame] for frame in labels.frames]

    detected, keypoint_skeleton = recording.keypoints, recording.keypoint_skeleton(labels.skeleton)
    tested = max(round(held_out * len(files)), 1) if held_out and len(files) > 1 else int(held_out) * len(files)
    trained = len(files) - tested
    frames = _Frames(recording.camera, labels, files, recording.unit, detected, keypoint_skeleton)
    description = {
        "kind": "folder",
        "labels": _checksum([source / "labels.csv"]),
        "camera": _identity(camera),
        "depth": _checksum(files),
        "keypoints": detected and _checksum(detected.paths),
        "held_out": held_out,
        "skeleton": skeleton,
        "depth_unit": recording.unit,
    } | {name: _identity(value) for name, value in setup.items() if value != getattr(Setup, name)}
    splits = {
        "train": builder.Split(trained, functools.partial(frames.record, 0)),
        "test": builder.Split(tested, functools.partial(frames.record, trained)),
    }
    pinhole = upright(recording.camera).camera
    layout = Layout(labels.skeleton, pinhole.height, pinhole.width, keypoint_skeleton)
    notes = checked.dropped(str(source / "depth"), {"no labels": len(found) - len(files)})
    return checked.build(data_dir, layout, description, splits, notes, check)


def choose_keypoints(source: Path, flag: str | None) -> Path | None:
    """The file that `--keypoints` names, here or in the source; without the flag, its first keypoints*.json."""
    if flag is None:
        return min(source.glob("keypoints*.json"), default=None)
    if flag.lower() in ("", "none"):
        return None
    return _here_or_in(source, Path(flag))


def _here_or_in(source: Path, path: Path) -> Path:
    return source / path if not path.exists() and (source / path).exists() else path


def _setup_from_flags(source: Path) -> dict[str, Any]:
    setup = {}
    for name, flag in SETUP_FLAGS.items():
        if (text := flags.FLAGS[name].value) is not None:
            try:
                value = flag.parse(text) if flag.parse else text
            except InputError as error:
                raise InputError(f"--{name}: {error}") from error
            setup[name] = _here_or_in(source, value) if isinstance(value, Path) else value
    return setup


def _build_from_flags(source: Path, data_dir: Path, check: bool) -> dict[str, int]:
    given = flags.FLAGS
    keypoints = choose_keypoints(source, given.keypoints)
    camera, setup = _here_or_in(source, Path(given.camera)) if given.camera else None, _setup_from_flags(source)
    counts = build(
        source, data_dir, given.held_out, keypoints, given.depth_unit, given.skeleton, check, camera, **setup
    )
    print(f"detector keypoints: {keypoints or 'none'}")
    return counts


if __name__ == "__main__":
    flags.DEFINE_float("held_out", HELD_OUT, "The share of the frames, taken from the end, that is the test split.")
    flags.DEFINE_string("keypoints", None, "Detections to store, or none. Default: the first keypoints*.json.")
    flags.DEFINE_float("depth_unit", None, "Metres in one depth value. Default: as for refinet predict.")
    flags.DEFINE_string("camera", None, "A camera file, or fx,fy,cx,cy. Default: camera.json.")
    flags.DEFINE_string("skeleton", None, "The keypoints' joints, if their number does not tell: coco17, own, ...")
    for name, flag in SETUP_FLAGS.items():
        if flag.parse is None:
            flags.DEFINE_boolean(name, False, flag.help)
        else:
            flags.DEFINE_string(name, None, f"{flag.metavar}: {flag.help}")
    silence_pillow()
    job.run(_build_from_flags)
