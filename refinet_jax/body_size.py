"""How tall a person is, judged by their bones."""

import functools

import numpy as np
from jaxtyping import Float, Int, Num

from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.readings import lower_median, metres_at
from refinet_jax.geometry.skeletons import Skeleton

# Lengths between joint centres, as shares of an adult's height.
_SIDE = {("shoulder", "elbow"): 0.16, ("elbow", "wrist"): 0.145, ("hip", "knee"): 0.235, ("knee", "ankle"): 0.24}
_SIDE |= {("shoulder", "hip"): 0.29}
_SHARES = {(f"{side}_{a}", f"{side}_{b}"): share for side in ("left", "right") for (a, b), share in _SIDE.items()}
_SHARES["left_shoulder", "right_shoulder"] = 0.2

_FEWEST_BONES = 3


@functools.cache
def _bones(skeleton: Skeleton) -> tuple[Int[np.ndarray, "B 2"], Float[np.ndarray, "B"]]:
    shares = {bone: share for bone, share in _SHARES.items() if set(bone) <= set(skeleton.joints)}
    return np.array([skeleton.indices(bone) for bone in shares], int).reshape(-1, 2), np.array([*shares.values()])


def _lengths(ends: Float[np.ndarray, "P B 2 D"]) -> Float[np.ndarray, "P B"]:
    return np.sqrt(np.square(ends[:, :, 0] - ends[:, :, 1]).sum(axis=-1))


def height(skeleton: Skeleton, xyz: Float[np.ndarray, "P J 3"]) -> Float[np.ndarray, "P"]:
    """The standing height of each pose, in metres. NaN for a skeleton with no limbs."""
    bones, shares = _bones(skeleton)
    return _lengths(xyz[:, bones]).sum(axis=1) / (shares.sum() or np.nan)


def apparent_height(
    skeleton: Skeleton, pixels: Float[np.ndarray, "P K 2"], depth: Num[np.ndarray, "H W"], camera: Camera
) -> Float[np.ndarray, "P"]:
    """The height that keypoints span at the depth behind them, with no network. NaN for too few bones.

    Bones that point at the camera look short and a stray keypoint makes two long, so the upper middle counts.
    """
    bones, shares = _bones(skeleton)
    if len(bones) < _FEWEST_BONES:
        return np.full(len(pixels), np.nan)
    ends = pixels[:, bones]
    z = lower_median(metres_at(depth, (ends[:, :, 0] + ends[:, :, 1]) / 2))
    heights = np.sort(_lengths(ends / (camera.fx, camera.fy)) / shares, axis=1)
    count = np.isfinite(heights).sum(axis=1)
    return np.where(count >= _FEWEST_BONES, z * heights[np.arange(len(pixels)), count * 3 // 5], np.nan)
