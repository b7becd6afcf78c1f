"""Builds run2 of SURREAL (Varol et al., 2017), at 2 frames a second.

python -m data_prep.surreal --source=DIR --data_dir=DIR
"""

import contextlib
import dataclasses
import functools
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import flags
from jaxtyping import Float, UInt8

from data_prep import builder, job, recordings, surface
from refinet_jax.errors import InputError, import_extra
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import VOTING16
from refinet_jax.io.depth import to_millimetres
from refinet_jax.training.shard_format import read_metadata

CAMERA = Camera(fx=600, fy=600, cx=160, cy=120, width=320, height=240)
STRIDE = 15
"""The clips have 30 frames a second."""
DEPTH_KINDS = ("auto", "planar", "ray")

_SPLITS = {"train": "train", "val": "validation", "test": "test"}
_ENDINGS = ("_info.mat", "_depth.mat", ".mp4")
_PAIRS = {"hip": 1, "knee": 4, "ankle": 7, "shoulder": 16, "elbow": 18, "wrist": 20}
# SMPL lists left before right, but the renders are mirror images: its left limb is the pictured person's right.
_SMPL = {"pelvis": 0, "spine": 6, "neck": 12, "head": 15}
_SMPL |= {f"{side}_{part}": first + k for part, first in _PAIRS.items() for k, side in enumerate(("right", "left"))}
_CAMERA_FROM_WORLD = np.array([[0, 0, -1], [0, 1, 0], [-1, 0, 0]])

_PROBED_CLIPS = 200
_FEWEST_WITNESSES, _ENOUGH_WITNESSES = 8, 200
_RADII = {"wrist": 0.04, "elbow": 0.06, "ankle": 0.06, "knee": 0.08}
"""Bounds on the flesh over the thin joints, in metres."""


def _ray_length(pixels: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n"]:
    """The distance along each pixel's ray to the plane z = 1."""
    return np.sqrt(1 + np.square((pixels - CAMERA.intrinsics[2:]) / CAMERA.intrinsics[:2]).sum(axis=-1))


_RAY_LENGTHS = _ray_length(np.stack(np.meshgrid(np.arange(CAMERA.width), np.arange(CAMERA.height)), axis=-1))


def _read_mat(path: Path, names: Sequence[str]) -> list[Float[np.ndarray, "..."]]:
    io = import_extra("scipy.io")
    try:
        with path.open("rb") as file:
            stored = io.loadmat(file, variable_names=names)
        return [np.asarray(stored[name], np.float64) for name in names]
    except KeyError as error:
        raise InputError(f"{path} has no {error.args[0]}") from error
    except (OSError, ValueError, TypeError, IndexError, zlib.error, io.matlab.MatReadError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _read_video(path: Path, frames: Sequence[int]) -> list[UInt8[np.ndarray, "H W 3"]]:
    av = import_extra("av")
    try:
        with path.open("rb") as file, av.open(file, format="mp4") as video:
            decoded = zip(range(frames[-1] + 1), video.decode(video=0), strict=False)
            pictures = [picture.to_ndarray(format="rgb24") for frame, picture in decoded if frame in frames]
    except (OSError, IndexError, av.FFmpegError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if len(pictures) < len(frames):
        raise InputError(f"{path} ends before frame {frames[len(pictures)]}, which is labelled")
    CAMERA.check_size(pictures[0].shape, str(path))
    return pictures


@dataclasses.dataclass(frozen=True)
class _Files:
    """One clip's files, and how to read them."""

    stem: Path
    color: bool = False
    along_rays: bool = False

    def path(self, ending: str) -> Path:
        return self.stem.with_name(self.stem.name + ending)

    def images(self, frames: tuple[int, ...], frame: int) -> recordings.Images:
        return _decode(self, frames)[frames.index(frame)]

    def load(self, number: int = 0) -> recordings.Clip:
        _decode.cache_clear()  # The files may have changed since an earlier build in this process.
        for path in map(self.path, _ENDINGS[: 2 + self.color]):
            if not path.exists():
                raise InputError(f"{path} is missing")
        info = self.path("_info.mat")
        world, position = _read_mat(info, ["joints3D", "camLoc"])
        if world.shape == (3, 24):
            raise InputError(f"joints3D in {info} has no time axis")
        if world.ndim != 3 or world.shape[:2] != (3, 24) or position.size != 3:
            raise InputError(f"{info} needs joints3D of shape (3, 24, T) and one camLoc, got {world.shape}")
        world = world.T[::STRIDE]
        labelled = world.any(axis=(1, 2)) & np.isfinite(world).all(axis=(1, 2))
        joints = (world[:, [_SMPL[joint] for joint in VOTING16.joints]] - position.ravel()) @ _CAMERA_FROM_WORLD.T
        shown = surface.in_frame(surface.project(joints, CAMERA.intrinsics), _RAY_LENGTHS.shape).any(axis=1)
        kept = np.flatnonzero(labelled & shown)
        actor = re.match(r"(?:ung_)?([0-9]+)_", self.stem.name)
        return recordings.Clip(
            number=number,
            subject=int(actor[1]) if actor else 0,
            camera=CAMERA,
            frames=STRIDE * kept,
            joints=joints[kept].astype(np.float32),
            images=functools.partial(self.images, tuple((STRIDE * kept).tolist())),
            dropped={
                "joints all zero or not finite": int(np.sum(~labelled)),
                "every joint outside the picture": int(np.sum(labelled & ~shown)),
            },
        )


@functools.lru_cache(2)
def _decode(files: _Files, frames: tuple[int, ...]) -> list[recordings.Images]:
    """All the frames of a clip at once, as a video is read from its start."""
    path = files.path("_depth.mat")
    maps = _read_mat(path, [f"depth_{frame + 1}" for frame in frames])
    if odd := {metres.shape for metres in maps} - {_RAY_LENGTHS.shape}:
        raise InputError(f"{path} holds depth of shape {min(odd)}, not {_RAY_LENGTHS.shape}")
    # The background, at 1e10, is out of range and so becomes a hole.
    depths = [to_millimetres(metres / _RAY_LENGTHS if files.along_rays else metres) for metres in maps]
    colors = _read_video(files.path(".mp4"), frames) if files.color else [None] * len(frames)
    return list(zip(depths, colors, strict=True))


def _runs_along_rays(stems: Sequence[Path]) -> tuple[bool, str]:
    """Whether the stored depth is the distance along each pixel's ray, and a note of the evidence.

    Read as z, such a distance puts the skin behind the joint wherever the difference exceeds the limb's thickness.
    """
    radii = np.array([_RADII.get(joint.split("_")[-1], np.inf) for joint in VOTING16.joints])
    behind: list[bool] = []
    for index in np.random.default_rng(0).permutation(len(stems))[:_PROBED_CLIPS]:
        with contextlib.suppress(InputError):  # The survey reports the clip.
            clip = _Files(stems[index]).load()
            for record in map(clip.record, range(len(clip.frames))):
                z, pixels = record["joints"][:, 2], surface.project(record["joints"], CAMERA.intrinsics)
                excess, gaps = z * (_ray_length(pixels) - 1), surface.depth_at(record["depth"], pixels) - z
                behind += list(gaps[(excess > radii) & (gaps > -radii) & (gaps < excess)] > 0)
        if len(behind) >= _ENOUGH_WITNESSES:
            break
    if len(behind) < _FEWEST_WITNESSES:
        return False, "depth is taken as planar, but too few limbs lie far from the centre to tell; see --depth"
    rays = 2 * sum(behind) > len(behind)
    evidence = f"as stored, the skin lies behind {sum(behind)} of {len(behind)} joints far from the centre"
    return rays, f"depth {'runs along the rays, and is converted to z' if rays else 'is planar'}: {evidence}"


def _stems(folder: Path) -> list[Path]:
    """The clips of which a split's folder has any file."""
    return sorted(
        {
            file.with_name(file.name.removesuffix(ending))
            for ending in _ENDINGS
            for file in folder.glob(f"run2/*/[!.]*{ending}")
        }
    )


def build(source: Path, data_dir: Path, color: bool = True, depth: str = "auto", check: bool = True) -> dict[str, int]:
    """Builds the run2 clips in `source`, in SURREAL's own splits. `depth` is one of `DEPTH_KINDS`."""
    if depth not in DEPTH_KINDS:
        raise InputError(f"--depth is one of {', '.join(DEPTH_KINDS)}; got {depth}")
    root = recordings.find_root(source, "SURREAL/data/cmu", lambda at: any((at / s / "run2").is_dir() for s in _SPLITS))
    splits = {stem: split for name, split in _SPLITS.items() for stem in _stems(root / name)} if root else {}
    if not (root and splits):
        raise InputError(f"{source} has no clips in train/run2, val/run2 or test/run2; --source is SURREAL/data/cmu")
    files = [_Files(stem).path(ending) for stem in splits for ending in _ENDINGS]
    description = {"kind": "surreal", "color": color, "depth": depth, "files": recordings.fingerprint(root, files)}
    if builder.is_built(data_dir, description):
        return read_metadata(data_dir).counts
    along_rays, notes = depth == "ray", []
    if depth == "auto":
        along_rays, evidence = _runs_along_rays(list(splits))
        notes.append(evidence)
    entries = [
        recordings.Entry(
            stem.relative_to(root).as_posix(), split, functools.partial(_Files(stem, color, along_rays).load, number)
        )
        for number, (stem, split) in enumerate(splits.items())
    ]
    return recordings.build(data_dir, CAMERA, description, entries, notes, check)


if __name__ == "__main__":
    flags.DEFINE_boolean("color", True, "Whether to store the colour images.")
    flags.DEFINE_enum("depth", "auto", DEPTH_KINDS, "Whether the files hold z (planar) or the distance along the ray.")
    job.run(lambda source, data_dir, check: build(source, data_dir, flags.FLAGS.color, flags.FLAGS.depth, check))
