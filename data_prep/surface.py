"""Where joints lie against the surface that a depth map shows. In NumPy, so that no worker claims an accelerator."""

import numpy as np
from jaxtyping import Bool, Float, UInt16

from refinet_jax.geometry.camera import NEAREST_DEPTH
from refinet_jax.geometry.readings import flat_index, take
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.depth import MILLIMETRE

_BURIED = {"nose": 0.04, "eye": 0.04, "ear": 0.06, "shoulder": 0.14, "elbow": 0.11, "wrist": 0.09, "hip": 0.21}
_BURIED |= {"knee": 0.14, "ankle": 0.12, "head": 0.17, "neck": 0.19, "pelvis": 0.22, "toe": 0.07, "heel": 0.07}
_BURIED |= {"spine": 0.22}


def burial(skeleton: Skeleton) -> Float[np.ndarray, "J"]:
    """How far below the surface that shows it each joint can lie, in an adult of average build."""
    return np.array([_BURIED[joint.split("_")[-1]] for joint in skeleton.joints])


def project(points: Float[np.ndarray, "*n 3"], intrinsics: Float[np.ndarray, "4"]) -> Float[np.ndarray, "*n 2"]:
    """Each point's column and row; NaN for a point that is not in front of the camera."""
    z = points[..., 2:]
    return points[..., :2] / np.where(z > NEAREST_DEPTH, z, np.nan) * intrinsics[:2] + intrinsics[2:]


def in_frame(pixels: Float[np.ndarray, "*n 2"], shape: tuple[int, ...]) -> Bool[np.ndarray, "*n"]:
    return flat_index(pixels, shape[1], shape[0]) >= 0


def depth_at(depth: UInt16[np.ndarray, "H W"], pixels: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n"]:
    """Metres at the nearest pixels; NaN in a hole or outside the frame. Absurd depths stay, to show a wrong unit."""
    counts = take(depth, flat_index(pixels, depth.shape[1], depth.shape[0]))
    return np.where(counts > 0, counts * MILLIMETRE, np.nan)


def visible(
    depth: UInt16[np.ndarray, "H W"],
    intrinsics: Float[np.ndarray, "4"],
    joints: Float[np.ndarray, "J 3"],
    skeleton: Skeleton,
) -> Bool[np.ndarray, "J"]:
    """Which joints are inside the frame with nothing but their own flesh before them. A hole hides nothing."""
    pixels = project(joints, intrinsics)
    return in_frame(pixels, depth.shape) & ~(joints[:, 2] - depth_at(depth, pixels) > burial(skeleton))
