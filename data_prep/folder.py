"""Builds a data set from your own labelled frames.

    python -m data_prep.folder --source=DIR --data_dir=DIR

The source holds depth/NNNNNN.png, camera.json and labels.csv, and may hold COCO results named keypoints*.json.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from absl import flags
from jaxtyping import Float

from data_prep import builder, checked, job
from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import NEAREST_DEPTH, Camera
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import MILLIMETRE, find_frames, read_depth, to_millimetres
from refinet_jax.io.keypoints import Keypoints, check_pairing, read_keypoints
from refinet_jax.io.labels import Labels, read_labels
from refinet_jax.records import Layout, Record

HELD_OUT = 0.1


@dataclasses.dataclass(frozen=True)
class _Frames:
    camera: Camera
    labels: Labels
    files: list[Path]
    depth_unit: float
    keypoints: Keypoints | None

    def record(self, first: int, index: int) -> Record:
        index += first
        frame, joints = int(self.labels.frames[index]), self.labels.joints[index]
        depth = to_millimetres(read_depth(self.files[index], self.depth_unit))
        self.camera.check_size(depth.shape, str(self.files[index]))
        record = Record(
            depth=depth,
            intrinsics=self.camera.intrinsics,
            joints=joints,
            visible=np.isfinite(joints).all(axis=-1),
            frame=frame,
            clip=0,
            subject=0,
        )
        if self.keypoints is not None:
            record["keypoints"] = _labelled_person(self.keypoints.at(frame), joints, self.camera)
        return record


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


def build(
    source: Path,
    data_dir: Path,
    held_out: float = HELD_OUT,
    keypoints: Path | None = None,
    depth_unit: float = MILLIMETRE,
    skeleton: str | None = None,
    check: bool = True,
) -> dict[str, int]:
    """Builds the labelled frames in `source`; the last `held_out` of them become the test split."""
    if not 0 <= held_out <= 1:
        raise InputError(f"--held_out is a share of the frames, from 0 to 1; got {held_out:g}")
    if not source.is_dir():
        raise InputError(f"there is no folder at {source}; --source holds depth/, camera.json and labels.csv")
    camera, labels = read_camera(source / "camera.json"), read_labels(source / "labels.csv")
    found = find_frames(source / "depth")
    if missing := [int(frame) for frame in labels.frames if frame not in found]:
        raise InputError(f"{source / 'depth'} lacks {len(missing)} of the labelled frames, first frame {missing[0]}")
    files = [found[frame] for frame in labels.frames]

    detected, keypoint_skeleton = None, None
    if keypoints is not None:
        detected = read_keypoints(keypoints)
        check_pairing(detected, found, keypoints)
        keypoint_skeleton = skeletons.of_keypoints(detected.people.shape[1], labels.skeleton, skeleton)

    tested = max(round(held_out * len(files)), 1) if held_out and len(files) > 1 else int(held_out) * len(files)
    trained = len(files) - tested
    frames = _Frames(camera, labels, files, depth_unit, detected)
    description = {
        "kind": "folder",
        "labels": _checksum([source / "labels.csv"]),
        "camera": _checksum([source / "camera.json"]),
        "depth": _checksum(files),
        "keypoints": keypoints and _checksum([keypoints]),
        "held_out": held_out,
        "skeleton": skeleton,
        "depth_unit": depth_unit,
    }
    splits = {
        "train": builder.Split(trained, functools.partial(frames.record, 0)),
        "test": builder.Split(tested, functools.partial(frames.record, trained)),
    }
    layout = Layout(labels.skeleton, camera.height, camera.width, keypoint_skeleton)
    notes = checked.dropped(str(source / "depth"), {"no labels": len(found) - len(files)})
    if camera != Camera(camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height):
        notes.append("warning: the camera's distortion, turns, mirroring and colour camera are ignored")
    return checked.build(data_dir, layout, description, splits, notes, check)


def choose_keypoints(source: Path, flag: str | None) -> Path | None:
    """The file that `--keypoints` names, here or in the source; without the flag, its first keypoints*.json."""
    if flag is None:
        return min(source.glob("keypoints*.json"), default=None)
    if flag.lower() in ("", "none"):
        return None
    return source / flag if not Path(flag).exists() and (source / flag).exists() else Path(flag)


def _build_from_flags(source: Path, data_dir: Path, check: bool) -> dict[str, int]:
    given = flags.FLAGS
    keypoints = choose_keypoints(source, given.keypoints)
    counts = build(source, data_dir, given.held_out, keypoints, given.depth_unit, given.skeleton, check)
    print(f"detector keypoints: {keypoints or 'none'}")
    return counts


if __name__ == "__main__":
    flags.DEFINE_float("held_out", HELD_OUT, "The share of the frames, taken from the end, that is the test split.")
    flags.DEFINE_string("keypoints", None, "COCO results to store, or none. Default: the first keypoints*.json.")
    flags.DEFINE_float("depth_unit", MILLIMETRE, "Metres in one count of the depth files.")
    flags.DEFINE_string("skeleton", None, "The keypoints' joints, if their number does not tell: coco17, own, ...")
    job.run(_build_from_flags)
