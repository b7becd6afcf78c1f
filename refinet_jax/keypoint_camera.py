"""Whose pixels a recording's keypoints are in, where it has two cameras and the user has not said."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Num

from refinet_jax.errors import InputError
from refinet_jax.estimator import default_estimator
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.keypoints import to_pixels
from refinet_jax.poses import Poses
from refinet_jax.upright import upright

_MISS = 0.3  # Metres. A keypoint that is farther from its joint, or has none, counts as this far.
_CLOSER = 0.75
_SAME = 0.01  # Metres. Two readings whose poses are as near as this are one.

Sample = tuple[Num[np.ndarray, "H W"], Float[np.ndarray, "P K 3"]]
"""A depth frame and its keypoints."""


def _misfit(poses: Poses, own: Skeleton, camera: Camera, sample: Sample, source: Skeleton) -> Float[np.ndarray, "P"]:
    """How far each person's keypoints lie from the limb joints of the poses found there, in metres."""
    depth, keypoints = sample
    view = upright(camera)
    pixels = view.keypoints(to_pixels(keypoints, camera.color or camera), source, view.depth(depth))
    rays = view.camera.rays(np.asarray(skeletons.convert(pixels, source, own)))  # type: ignore[arg-type]
    gaps = np.linalg.norm(rays[poses.index] * poses.xyz[..., 2:] - poses.xyz, axis=-1)[:, own.limbs]
    misfit = np.full(len(keypoints), _MISS)
    misfit[poses.index] = np.ma.masked_invalid(gaps).clip(max=_MISS).mean(axis=1).filled(_MISS)
    return misfit


def settle(camera: Camera, samples: Iterable[Sample], source: Skeleton) -> Camera:
    """`camera` with its colour camera or without, whichever puts the keypoints of some frames on people."""
    samples = [sample for sample in samples if len(sample[1])]
    if camera.color is None or not samples:
        return camera
    model, choices = default_estimator(False), (camera, camera.without_color())
    poses = [[model(image, each, keypoints, source) for image, keypoints in samples] for each in choices]
    color, depth = (
        np.concatenate([_misfit(p, model.skeleton, each, s, source) for p, s in zip(found, samples, strict=True)])
        for each, found in zip(choices, poses, strict=True)
    )
    seen = np.minimum(color, depth) < _MISS
    if not seen.any() or color[seen].mean() < _CLOSER * depth[seen].mean() or all(map(_agree, *poses)):
        return camera
    if depth[seen].mean() < _CLOSER * color[seen].mean():
        return choices[1]
    raise InputError(
        "the keypoints fit the colour camera's pixels about as well as the depth camera's:"
        " say which with --keypoints_in=color or --keypoints_in=depth"
    )


def _agree(one: Poses, other: Poses) -> bool:
    if one.xyz.shape != other.xyz.shape:
        return False
    return not (one.xyz.size and np.linalg.norm(one.xyz - other.xyz, axis=-1).mean() > _SAME)
