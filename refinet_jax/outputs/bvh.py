"""BVH: centimetres, y up, and rotations only below the root, which every reader takes the same way."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from refinet_jax.outputs.motion import MotionFormat, Track, one_word

if TYPE_CHECKING:
    from refinet_jax.outputs.rig import Bone

_CENTIMETRES = 100
_TIP = 0.05
"""Metres of bone after a last joint, which gives it a direction."""

Pose = tuple[Float[np.ndarray, "3"], Float[np.ndarray, "bones 4"]]
"""The root's position and each bone's quaternion."""


class Bvh(MotionFormat):
    def write_track(self, path: Path, track: Track) -> None:
        from refinet_jax.outputs.rig import Bone, Rig  # SciPy is slow to import

        seen = next(track.blocks(), None) is not None
        rig = Rig(track.joints, lambda: (poses for _, poses in track.blocks())) if seen else None
        bones = rig.bones if rig else [Bone("nobody", -1, np.zeros(3))]
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(line + "\n" for line in ("HIERARCHY", *_hierarchy(bones, 0), "MOTION"))
            file.write(f"Frames: {len(track.ticks) if rig else 0}\nFrame Time: {1 / track.rate:.9f}\n")
            if rig:
                ticks = (tick for block, _ in track.blocks() for tick in block.tolist())
                poses = (pose for block in rig.motion() for pose in zip(*block, strict=True))
                for row in _channels(_every_tick(zip(ticks, poses, strict=True), track.ticks), bones):
                    file.write(" ".join(["%.4f"] * len(row)) % tuple(row.tolist()) + "\n")


def _order(bone: "Bone") -> str:
    """An order of rotations whose middle axis the joint seldom turns a right angle about, where angles break down."""
    if bone.parent < 0:
        return "YXZ"
    return "XZY" if bone.name.endswith(("_hip", "_knee")) and not bone.name.startswith("link") else "ZXY"


def _hierarchy(bones: Sequence["Bone"], place: int) -> Iterator[str]:
    bone = bones[place]
    channels = [f"{axis}position" for axis in "XYZ" if bone.parent < 0] + [f"{axis}rotation" for axis in _order(bone)]
    inside = [_offset(bone.offset), f"CHANNELS {len(channels)} {' '.join(channels)}"]
    children = [child for child, other in enumerate(bones) if other.parent == place]
    inside += [line for child in children for line in _hierarchy(bones, child)]
    if not children:
        length = np.linalg.norm(bone.offset)
        tip = _TIP * (bone.offset / length if length > 1e-6 else np.array([0, 1, 0]))
        inside += ["End Site", "{", "\t" + _offset(tip), "}"]
    yield from (f"{'ROOT' if bone.parent < 0 else 'JOINT'} {one_word(bone.name)}", "{")
    yield from ("\t" + line for line in inside)
    yield "}"


def _offset(metres: Float[np.ndarray, "3"]) -> str:
    return "OFFSET " + " ".join(f"{value:z.4f}" for value in _CENTIMETRES * metres)


def _every_tick(seen: Iterable[tuple[int, Pose]], ticks: range) -> Iterator[Pose]:
    """Blends across gaps, and holds the first and last pose out to the ends."""
    previous: Pose | None = None
    done = ticks.start - 1
    for tick, pose in seen:
        (root, turns), (new_root, new_turns) = previous or pose, pose
        for missing in range(done + 1, tick):
            share = (missing - done) / (tick - done)
            same_sign = np.where((turns * new_turns).sum(axis=-1, keepdims=True) < 0, -new_turns, new_turns)
            yield root + share * (new_root - root), turns + share * (same_sign - turns)
        yield pose
        previous, done = pose, tick
    if previous:
        yield from itertools.repeat(previous, ticks.stop - done - 1)


def _channels(poses: Iterator[Pose], bones: Sequence["Bone"]) -> Iterator[Float[np.ndarray, "channels"]]:
    """Rows of the file. Of the angles that give a rotation, each row has those nearest to the row before."""
    from scipy.spatial.transform import Rotation

    last = np.zeros((len(bones), 3))
    while block := list(itertools.islice(poses, 256)):
        roots, turns = map(np.array, zip(*block, strict=True))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Gimbal lock")  # the angles still give the right rotation
            angles = [Rotation.from_quat(turns[:, b]).as_euler(_order(bone), True) for b, bone in enumerate(bones)]
        for root, usual in zip(roots, np.stack(angles, axis=1), strict=True):
            steps = (np.stack([usual, 180 + usual * (1, -1, 1)]) - last + 180) % 360 - 180
            last = last + steps[np.abs(steps).sum(axis=-1).argmin(axis=0), np.arange(len(bones))]
            yield np.concatenate([_CENTIMETRES * root, last.ravel()])
