"""The mistakes of 2D detectors, drawn on the device. Lengths are metres at the person's distance; NaN is a miss."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from refinet_jax.geometry.camera import Intrinsics, pixel_from_camera
from refinet_jax.geometry.skeletons import COCO17, FACE, FOOT, Skeleton, convert, from_joints, reachable
from refinet_jax.geometry.views import transform


def _limbs(skeleton: Skeleton) -> Bool[np.ndarray, "2 2 J"]:
    """Arms and legs, left and right, without shoulders and hips."""
    parts = (skeleton.named("elbow", "wrist"), skeleton.named("knee", "ankle", *FOOT))
    return np.array([[part & skeleton.named(side) for side in ("left", "right")] for part in parts])


def _some_groups(key: PRNGKeyArray, groups: np.ndarray, chances: Array | np.ndarray | float) -> Bool[Array, "J"]:
    """The joints of the groups, one a row, that come up."""
    return ((jax.random.uniform(key, (len(groups),)) < chances)[:, None] & groups).any(axis=0)


def draw_misses(key: PRNGKeyArray, skeleton: Skeleton) -> Bool[Array, "J"]:
    """Joints that a detector leaves out, singly or as parts of the body. Never all of them."""
    parts = (
        (skeleton.named(*FACE), 0.45),
        (skeleton.named("hip", "pelvis", "torso", "spine"), 0.4),
        (skeleton.lower_body, 0.06),
        (skeleton.named("left"), 0.02),
        (skeleton.named("right"), 0.02),
        *((limb, 0.03) for limb in _limbs(skeleton).reshape(4, -1)),
    )
    groups, chances = map(np.array, zip(*parts, strict=True))
    group_key, rate_key, single_key = jax.random.split(key, 3)
    rate = 0.7 * jax.random.uniform(rate_key) ** 8
    missed = _some_groups(group_key, groups, chances) | (jax.random.uniform(single_key, (len(skeleton),)) < rate)
    return missed & ~missed.all()


def _jitter(key: PRNGKeyArray, skeleton: Skeleton, visible: Bool[Array, "J"], size: Array) -> Float[Array, "J 2"]:
    """Heavy-tailed errors: larger where a joint is hidden, shared within the face, and partly by the whole body."""
    normal = jax.random.normal(key, (len(skeleton) + 2, 3))
    errors = normal[:, :2] * jnp.exp(0.45 * normal[:, 2:]) * size
    own = errors[2:] * jnp.where(visible, 1, 1.5)[:, None]
    return 0.3 * errors[0] + jnp.where(skeleton.named(*FACE)[:, None], 0.7 * errors[1] + 0.3 * own, own)


def _confuse_sides(key: PRNGKeyArray, skeleton: Skeleton, points: Array, sloppiness: Array) -> Float[Array, "J 2"]:
    """Exchanges left and right in the whole body or in a pair of limbs, or lays one limb on its twin."""
    if skeleton.mirror is None:
        return points
    limbs = _limbs(skeleton)
    body_key, pair_key, limb_key = jax.random.split(key, 3)
    twin = jax.random.bernoulli(body_key, 0.03 + 0.3 * sloppiness)
    twin ^= _some_groups(pair_key, limbs[:, 0] | limbs[:, 1], 0.01 + 0.1 * sloppiness)
    twin ^= _some_groups(limb_key, limbs.reshape(4, -1), 0.005 + 0.05 * sloppiness)
    return jnp.where(twin[:, None], points[skeleton.mirror], points)


def _blunder(key: PRNGKeyArray, skeleton: Skeleton, points: Array, visible: Array, sloppiness: Array) -> Array:
    """Confident wrong guesses: a joint, a limb, or the whole figure turned about its middle."""
    keys = jax.random.split(key, 5)
    count = len(skeleton)
    stray = jax.random.uniform(keys[0], (count,)) < (0.01 + 0.05 * sloppiness) * jnp.where(visible, 1, 4)
    limbs = _limbs(skeleton).reshape(4, -1)
    reach = np.where(skeleton.named("elbow", "knee"), 0.5, 1)
    moved = (jax.random.uniform(keys[1], (4,)) < 0.1 * sloppiness)[:, None] * limbs * reach
    shifts = jax.random.normal(keys[2], (count + 4, 2))
    points += 0.18 * stray[:, None] * shifts[4:] + 0.3 * transform(shifts[:4].T, moved.T)
    lost = jax.random.bernoulli(keys[3], 0.1 * sloppiness)
    angle = jax.random.uniform(keys[4], maxval=2 * np.pi) * lost
    turn = jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])
    middle = jnp.nanmean(points, axis=0)
    return middle + transform(turn, points - middle) + 0.08 * lost * shifts[:3:-1]


def _beyond_coco(skeleton: Skeleton) -> Bool[np.ndarray, "J"]:
    """The joints that most detectors lack, or give only by way of the skeleton's other joints."""
    common = [joint for joint in skeleton.joints if joint in COCO17.joints]
    if len(common) < 4:  # Such a skeleton has a detector of its own.
        return np.zeros(len(skeleton), bool)
    derived = reachable(from_joints(common), skeleton) & ~np.isin(skeleton.joints, common)
    return derived | ~reachable(COCO17, skeleton)


def detect(
    key: PRNGKeyArray,
    skeleton: Skeleton,
    joints: Float[Array, "J 3"],
    visible: Bool[Array, "J"],
    intrinsics: Intrinsics,
) -> Float[Array, "J 2"]:
    """The pixels that some detector, from a very good one to a poor one, might report for these joints."""
    metre = intrinsics[:2] / jnp.nanmean(joints[:, 2])
    points = pixel_from_camera(joints, intrinsics) / metre
    keys = jax.random.split(key, 6)
    quality, temper, hides, plain = jax.random.uniform(keys[0], (4,))
    # Imprecise detectors are the ones that blunder, by and large.
    size = 0.01 * 7**quality
    sloppiness = jnp.clip(2 * quality + temper - 1.3, 0, 1)
    points += _jitter(keys[1], skeleton, visible, size)
    points = _blunder(keys[2], skeleton, points, visible, sloppiness)
    points = _confuse_sides(keys[3], skeleton, points, sloppiness)
    missed = draw_misses(keys[4], skeleton)
    missed |= ~visible & (jax.random.uniform(keys[5], visible.shape) < 2 * hides - 1.1)
    missed |= (plain < 0.8) & _beyond_coco(skeleton)
    return metre * convert(jnp.where(missed[:, None], jnp.nan, points), skeleton, skeleton)
