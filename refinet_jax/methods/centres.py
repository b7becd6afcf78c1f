"""Where a person is, from their joints or their keypoints."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from refinet_jax.geometry.camera import camera_from_pixel
from refinet_jax.geometry.lifting import body_depth
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.methods.base import Frame, known


def body_centre(skeleton: Skeleton, joints: Float[Array, "*n J 3"]) -> Float[Array, "*n 3"]:
    """The mean of shoulders, hips and knees: near the middle of the body however the arms move."""
    return _weighted_mean(joints, skeleton.named("shoulder", "hip", "knee") + 1e-3)


def _weighted_mean(points: Float[Array, "*n J D"], weights: Float[np.ndarray, "J"]) -> Float[Array, "*n D"]:
    counted = (known(points) * weights)[..., None]
    return (counted * jnp.nan_to_num(points)).sum(axis=-2) / counted.sum(axis=-2)


def keypoint_centre(skeleton: Skeleton, frame: Frame, pixels: Float[Array, "J 2"]) -> Float[Array, "3"]:
    """Where keypoints say that the person is. A few of them may be far off, or on the wall."""
    bones = skeleton.bones[skeleton.limbs[skeleton.bones].any(axis=1)]
    z = body_depth(frame.depth, jnp.concatenate([pixels, pixels[bones].mean(axis=1)]), frame.intrinsics) + 0.1
    middle, reach = jnp.nanmedian(pixels, axis=0), 1.3 * frame.intrinsics[:2] / z
    pixel = _weighted_mean(jnp.clip(pixels, middle - reach, middle + reach), skeleton.limbs + 0.05)
    return camera_from_pixel(pixel, z, frame.intrinsics)
