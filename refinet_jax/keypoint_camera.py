"""Whose pixels a recording's keypoints are in, where it has two cameras and the user has not said."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Num

from refinet_jax.errors import InputError
from refinet_jax.estimator import Estimator, load
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.keypoints import to_pixels
from refinet_jax.upright import upright

_MISS = 0.3  # Metres. A keypoint that is farther from its joint, or has none, counts as this far.
_CLOSER = 0.75
_SAME = 0.01  # Metres. Two readings whose poses are as near as this are one.

Sample = tuple[Num[np.ndarray, "H W"], Float[np.ndarray, "P K 3"]]
"""A depth frame and its keypoints."""


def _misfit(model: Estimator, camera: Camera, sample: Sample, source: Skeleton) -> Float[np.ndarray, "P"]:
    """How far each person's keypoints lie from the limb joints that the model finds there, in metres."""
    depth, keypoints = sample
    poses, view = model(depth, camera, keypoints, source), upright(camera)
    pixels = view.keypoints(to_pixels(keypoints, camera.color or camera), source, view.depth(depth))
    rays = view.camera.rays(np.asarray(skeletons.convert(pixels, source, model.skeleton)))  # type: ignore[arg-type]
    gaps = np.linalg.norm(rays[poses.index] * poses.xyz[..., 2:] - poses.xyz, axis=-1)[:, model.skeleton.limbs]
    misfit = np.full(len(keypoints), _MISS)
    misfit[poses.index] = np.ma.masked_invalid(gaps).clip(max=_MISS).mean(axis=1).filled(_MISS)
    return misfit


def settle(camera: Camera, samples: Iterable[Sample], source: Skeleton) -> Camera:
    """`camera` with its colour camera or without, whichever puts the keypoints of some frames on people."""
    samples = [sample for sample in samples if len(sample[1])]
    if camera.color is None or not samples:
        return camera
    model, choices = load(check_scale=False), (camera, camera.without_color())
    color, depth = (np.concatenate([_misfit(model, each, sample, source) for sample in samples]) for each in choices)
    seen = np.minimum(color, depth) < _MISS
    if not seen.any() or color[seen].mean() < _CLOSER * depth[seen].mean() or _agree(model, camera, samples, source):
        return camera
    if depth[seen].mean() < _CLOSER * color[seen].mean():
        return choices[1]
    raise InputError(
        "the keypoints fit the colour camera's pixels about as well as the depth camera's:"
        " say which with --keypoints_in=color or --keypoints_in=depth"
    )


def _agree(model: Estimator, camera: Camera, samples: list[Sample], source: Skeleton) -> bool:
    for depth, keypoints in samples:
        one, other = (model(depth, each, keypoints, source).xyz for each in (camera, camera.without_color()))
        if one.shape != other.shape or (one.size and np.linalg.norm(one - other, axis=-1).mean() > _SAME):
            return False
    return True
