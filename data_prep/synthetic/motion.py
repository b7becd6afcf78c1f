"""Motion capture: retargets CMU's BVH files to the rig, and draws frames from them, rare poses most often."""

import dataclasses
import math
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from data_prep.synthetic import rig
from data_prep.synthetic.bodies import wardrobe
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.rig import ARM, HEAD, LIMB_STARTS, THIGH
from refinet_jax.errors import InputError
from refinet_jax.io.bvh import read_bvh

FPS = 30
_JUMP = math.radians(60)

# What each bone is called in the MotionBuilder and Daz releases.
_NAMES = {"pelvis": ("Hips", "hip"), "chest": ("Spine1", "chest"), "head": ("Head", "head")} | {
    f"{side.lower()}_{bone}": (side + builder, side[0].lower() + daz)
    for side in ("Left", "Right")
    for bone, builder, daz in (
        ("arm", "Arm", "Shldr"),
        ("forearm", "ForeArm", "ForeArm"),
        ("hand", "Hand", "Hand"),
        ("thigh", "UpLeg", "Thigh"),
        ("shin", "Leg", "Shin"),
        ("foot", "Foot", "Foot"),
    )
}


@dataclasses.dataclass(frozen=True)
class Take:
    """One file's motion, at about `FPS` frames a second."""

    poses: Float[np.ndarray, "frames 22 3"]
    headings: Float[np.ndarray, "frames"]
    """The yaw that was taken out of each pose."""
    path: Float[np.ndarray, "frames 3"]
    """The pelvis, in leg lengths."""
    sound: Bool[np.ndarray, "frames"]
    """False next to a jump in the capture."""


def read_take(path: Path) -> Take:
    """Retargets a BVH file. Its first frame is left out: in CMU's releases it is a T-pose and not motion."""
    motion = read_bvh(path)
    lookup = {name.lower(): i for i, name in enumerate(motion.joints)}
    columns = np.zeros(len(rig.BONES), int)
    for bone, names in _NAMES.items():
        if not (found := [lookup[name.lower()] for name in names if name.lower() in lookup]):
            raise InputError(f"{path} does not have CMU's skeleton: it has no joint named {' or '.join(names)}")
        columns[rig.BONES.index(bone)] = found[0]
    step = max(1, round(1 / (FPS * motion.frame_time)))
    values = np.concatenate([np.zeros((1, motion.values.shape[1])), motion.values[:1], motion.values[1::step]])
    positions, rotations = (a[:, columns] for a in dataclasses.replace(motion, values=values).forward_kinematics())
    first = min(1, len(values) - 1)
    t_pose = first if rig.unit(positions[first, ARM + 2] - positions[first, ARM])[0] > 0.9 else 0
    rotations = rotations[2:] @ rotations[t_pose].swapaxes(-1, -2)
    leg = np.linalg.norm(np.diff(positions[0, THIGH : THIGH + 3], axis=0), axis=1).sum()
    poses, headings = rig.retarget(np.ascontiguousarray(positions[2:]), np.ascontiguousarray(rotations))
    limbs = np.concatenate([positions[2:, LIMB_STARTS + k + 1] - positions[2:, LIMB_STARTS + k] for k in (0, 1)], 1)
    limbs /= np.maximum(np.linalg.norm(limbs, axis=-1, keepdims=True), 1e-9)
    jumps = ((limbs[1:] * limbs[:-1]).sum(axis=-1) < math.cos(_JUMP)).any(axis=1)
    sound = ~(np.r_[jumps, False] | np.r_[False, jumps])[: len(poses)]
    return Take(poses, headings, positions[2:, 0] / leg, sound)


class MotionLibrary:
    """The sound frames of one BVH file, or of every one below a folder.

    With `skip_bad`, a file that cannot be read is left out. `skipped` says why for each file that gave no frame.
    """

    def __init__(self, source: Path, skip_bad: bool = False) -> None:
        source = Path(source)
        if not source.exists():
            raise InputError(f"the motion folder {source} does not exist")
        paths = [source] if source.is_file() else sorted(p for p in source.rglob("*") if p.suffix.lower() == ".bvh")
        takes: dict[int, Float[np.ndarray, "frames 22 3"]] = {}
        self.skipped: list[str] = []
        for number, path in enumerate(paths):
            try:
                take = read_take(path)
            except InputError as error:
                if not skip_bad:
                    raise
                self.skipped.append(str(error))
                continue
            takes[number] = take.poses[take.sound].astype(np.float32)
            if not len(takes[number]):
                self.skipped.append(f"{path} has no frame after its first that is clear of jumps")
        if not sum(map(len, takes.values())):
            raise InputError("; ".join([f"found no BVH motion in {source}", *self.skipped[:1]]))
        self.poses = np.concatenate(list(takes.values()))
        self.clips = np.repeat(list(takes), list(map(len, takes.values())))
        self._cumulative = np.cumsum(_rarity(self.poses))

    def draw(self, dice: Dice, favour_rare: bool = True) -> tuple[rig.Pose, int]:
        """A pose, and the number of its file."""
        if favour_rare:
            index = int(self._cumulative.searchsorted(dice.random() * self._cumulative[-1]))
        else:
            index = dice.randrange(len(self.poses))
        return self.poses[index].astype(float), int(self.clips[index])


def _rarity(poses: Float[np.ndarray, "frames 22 3"]) -> Float[np.ndarray, "frames"]:
    """Grows with a pose's distance from its nearest neighbours among an even sample of all poses."""
    offsets = wardrobe().body(0).offsets
    ends = np.r_[HEAD, LIMB_STARTS + 1, LIMB_STARTS + 2]
    shapes = np.stack([rig.forward(pose.astype(float), offsets)[1][ends].ravel() for pose in poses])
    sample = shapes[:: max(1, len(shapes) // 600)]
    rank, squares = min(5, len(sample) - 1), []
    for chunk in np.array_split(shapes, 1 + len(shapes) // 4096):
        distances = (chunk**2).sum(axis=1)[:, None] - 2 * chunk @ sample.T + (sample**2).sum(axis=1)
        squares.append(np.partition(distances, rank, axis=1)[:, rank])
    # Rounded, so that the last bits of a matrix product cannot change what a seed draws.
    return np.concatenate(squares).clip(0.02, 1.0).round(3) ** 1.5
