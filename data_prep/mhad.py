"""Builds the front Kinect of Berkeley MHAD (Ofli et al., 2013), at 10 frames a second.

python -m data_prep.mhad --source=DIR --data_dir=DIR
"""

import contextlib
import dataclasses
import functools
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import flags
from jaxtyping import Float, Int
from PIL import Image, ImageFile

from data_prep import builder, job, recordings
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import VOTING16
from refinet_jax.io.bvh import read_bvh
from refinet_jax.io.depth import MILLIMETRE
from refinet_jax.io.yaml_files import read_yaml
from refinet_jax.training.shard_format import read_metadata

TEST_PEOPLE = (8, 11)
VALIDATION_PEOPLE, VALIDATION_REPEAT = (1, 6, 12), 5
STRIDE = 3
"""The Kinect records 30 frames a second."""

_CENTIMETRE = 0.01
_LIMBS = {"shoulder": "arm", "elbow": "forearm", "wrist": "hand", "hip": "upleg", "knee": "leg", "ankle": "foot"}
_BVH_NAMES = {"head": "head", "neck": "neck", "spine": "spine1", "pelvis": "hips"}
_BVH_NAMES |= {f"{side}_{ours}": side + theirs for ours, theirs in _LIMBS.items() for side in ("left", "right")}
_PNM = {"depth": ("pgm", "I", 2, "a 16-bit PGM"), "color": ("ppm", "RGB", 3, "an 8-bit PPM")}
"""Extension, Pillow's mode, bytes a pixel, and description."""


class _Take(NamedTuple):
    person: int
    action: int
    repeat: int

    @property
    def name(self) -> str:
        return f"s{self.person:02}_a{self.action:02}_r{self.repeat:02}"

    def folder(self, root: Path) -> Path:
        return root.joinpath("Kinect", "Kin01", *self.name.upper().split("_"))

    def table(self, root: Path) -> Path:
        return root / "Kinect" / "Correspondences" / f"corr_moc_kin01_{self.name}.txt"

    def skeleton(self, root: Path) -> Path:
        return root / "Mocap" / "SkeletalData" / f"skl_{self.name}.bvh"


_ALL = {_Take(*numbers) for numbers in itertools.product(range(1, 13), range(1, 12), range(1, 6))}
_NEVER_RELEASED = _Take(4, 8, 5)


def _read_camera(path: Path) -> Camera:
    document = read_yaml(path)
    try:
        lens = document["Camera_1"]
        (fx, _, cx), (_, fy, cy), _ = np.reshape(lens["K"], (3, 3)).astype(float).tolist()
        return Camera(fx, fy, cx, cy, int(lens["imgWidth"]), int(lens["imgHeight"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} needs Camera_1 with imgWidth, imgHeight and a 3x3 K ({error})") from error


def _read_extrinsics(path: Path) -> Float[np.ndarray, "3 4"]:
    """From the world to the camera, in metres."""
    try:
        rows = dict(re.findall(r"([RT]w)\s*=([^RT]*)", path.read_text()))
        rotation, shift = (np.array(rows[name].split(), float) for name in ("Rw", "Tw"))
        return np.hstack([rotation.reshape(3, 3), MILLIMETRE * shift.reshape(3, 1)])
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} needs Rw= with 9 numbers and Tw= with 3") from error


def _read_table(path: Path) -> Int[np.ndarray, "frames"]:
    """The motion-capture frame of each Kinect frame. Both count from 0."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file
            return np.loadtxt(path, usecols=2, ndmin=1).astype(int)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the third column of {path}: {error}") from error


@dataclasses.dataclass(frozen=True)
class _Kinect:
    """The source, and how its front camera saw it."""

    root: Path
    camera: Camera
    camera_from_world: Float[np.ndarray, "3 4"]
    kinds: tuple[str, ...]

    def _path(self, take: _Take, kind: str, frame: int) -> Path:
        return take.folder(self.root) / f"kin_k01_{take.name}_{kind}_{frame:05}.{_PNM[kind][0]}"

    @contextlib.contextmanager
    def _open(self, take: _Take, kind: str, frame: int) -> Iterator[ImageFile.ImageFile]:
        """An image of which only the header has been read."""
        path, (_, mode, pixel_bytes, description) = self._path(take, kind, frame), _PNM[kind]
        try:
            with Image.open(path, formats=["PPM"]) as image:
                if image.mode != mode or image.tile[0][0] == "ppm_plain":
                    raise InputError(f"it is not {description} in binary")
                self.camera.check_size(image.size[::-1], "it")
                if path.stat().st_size < image.tile[0][2] + pixel_bytes * image.width * image.height:
                    raise InputError("it is cut off")
                yield image
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read {path}: {error}") from error

    def images(self, take: _Take, frame: int) -> recordings.Images:
        with self._open(take, "depth", frame) as image:
            # Pillow's own decoder would stretch the millimetres by 65535 over the header's maximum.
            counts = np.fromfile(image.filename, ">u2", image.width * image.height, offset=image.tile[0][2])
            depth = counts.astype(np.uint16).reshape(image.height, image.width)
        if "color" not in self.kinds:
            return depth, None
        with self._open(take, "color", frame) as image:
            return depth, np.asarray(image)

    def load(self, take: _Take) -> recordings.Clip:
        table, skeleton = take.table(self.root), take.skeleton(self.root)
        for path in (take.folder(self.root), table, skeleton):
            if not path.exists():
                raise InputError(f"{path} is missing")
        rows, motion = _read_table(table), read_bvh(skeleton)
        names = [name.lower() for name in motion.joints]
        if lacking := [name for name in _BVH_NAMES.values() if name not in names]:
            raise InputError(f"{skeleton} has no joint named {lacking[0]}")

        wanted = np.arange(0, len(rows), STRIDE)
        captured = wanted[(rows[wanted] >= 0) & (rows[wanted] < len(motion.values))]
        dropped = {"outside the motion capture": len(wanted) - len(captured)}
        frames = captured.tolist()
        for kind in self.kinds:
            present = [frame for frame in frames if self._path(take, kind, frame).exists()]
            dropped[f"no {kind} file"], frames = len(frames) - len(present), present
        for kind, frame in itertools.product(self.kinds, frames):
            with self._open(take, kind, frame):
                pass  # A damaged file found now costs its clip; found later, it would cost the build.

        positions, _ = dataclasses.replace(motion, values=motion.values[rows[frames]]).forward_kinematics()
        world = _CENTIMETRE * positions[:, [names.index(_BVH_NAMES[joint]) for joint in VOTING16.joints]]
        return recordings.Clip(
            number=10_000 * take.person + 100 * take.action + take.repeat,
            subject=take.person,
            camera=self.camera,
            frames=np.array(frames, int),
            joints=(world @ self.camera_from_world[:, :3].T + self.camera_from_world[:, 3]).astype(np.float32),
            images=functools.partial(self.images, take),
            dropped=dropped,
        )


def _split(take: _Take, validation: bool) -> str:
    if take.person in TEST_PEOPLE:
        return "test"
    held_out = validation and take.person in VALIDATION_PEOPLE and take.repeat == VALIDATION_REPEAT
    return "validation" if held_out else "train"


def _absences(takes: list[_Take]) -> list[str]:
    absent, notes = _ALL - set(takes), []
    if _NEVER_RELEASED in absent:
        notes.append(f"skipped {_NEVER_RELEASED.name}: MHAD was released without it")
    if others := sorted(absent - {_NEVER_RELEASED}):
        notes.append(f"the source lacks {len(others)} of MHAD's {len(_ALL) - 1} clips, first {others[0].name}")
    return notes


def build(
    source: Path, data_dir: Path, color: bool = True, validation: bool = True, check: bool = True
) -> dict[str, int]:
    """Builds the clips in `source`. People 8 and 11 are the test split."""
    root = recordings.find_root(source, "BerkeleyMHAD", lambda folder: (folder / "Kinect" / "Kin01").is_dir())
    if root is None:
        raise InputError(f"{source} has no Kinect/Kin01; --source is the BerkeleyMHAD folder")
    lens, placement = root / "Calibration" / "camcfg_k01.yml", root / "Calibration" / "RwTw_k01.txt"
    for path in (lens, placement):
        if not path.is_file():
            raise InputError(f"{path} is missing; MHAD's calibration files are needed")
    kinect = _Kinect(root, _read_camera(lens), _read_extrinsics(placement), ("depth", "color")[: 1 + color])
    takes = [
        take
        for take in sorted(_ALL)
        if take.folder(root).is_dir() or (take != _NEVER_RELEASED and take.table(root).exists())
    ]
    if not takes:
        raise InputError(f"{root / 'Kinect' / 'Kin01'} has no clips, such as S01/A01/R01")
    files = [
        file for take in takes for file in (take.table(root), take.skeleton(root), *take.folder(root).glob("kin_*"))
    ]
    description = {
        "kind": "mhad",
        "color": color,
        "validation": validation,
        "calibration": [*kinect.camera.intrinsics.tolist(), *kinect.camera_from_world.ravel().tolist()],
        "files": recordings.fingerprint(root, files),
    }
    if builder.is_built(data_dir, description):
        return read_metadata(data_dir).counts
    entries = [
        recordings.Entry(take.name, _split(take, validation), functools.partial(kinect.load, take)) for take in takes
    ]
    return recordings.build(data_dir, kinect.camera, description, entries, _absences(takes), check)


if __name__ == "__main__":
    flags.DEFINE_boolean("color", True, "Whether to store the colour images.")
    flags.DEFINE_boolean("validation", True, "Whether to hold out the fifth repeats of people 1, 6 and 12.")
    job.run(lambda source, data_dir, check: build(source, data_dir, flags.FLAGS.color, flags.FLAGS.validation, check))
