"""Random changes of a person's shape and surroundings."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation
from jaxtyping import Array, Float, Int, PRNGKeyArray

from refinet_jax.geometry.skeletons import Skeleton


class Variation(NamedTuple):
    """A person mirrored, turned and rescaled."""

    order: Int[Array, "J"]
    """Which joint takes each joint's place: its twin, in a mirror image."""
    in_plane: Float[Array, "3 3"]
    """The mirror and a roll about the line of sight, which an image can follow."""
    turn: Float[Array, "3 3"]
    """A turn out of the image plane."""
    scale: Float[Array, ""]


def _rotation(*degrees: Array | float) -> Float[Array, "3 3"]:
    return Rotation.from_rotvec(jnp.radians(jnp.array(degrees))).as_matrix()


def draw_variation(key: PRNGKeyArray, skeleton: Skeleton, strength: float) -> Variation:
    """At strength 1: up to 20 degrees of roll, 10 of pitch and 30 of yaw, and 15 % in size. At 0: no change."""
    mirror, roll, pitch, yaw, size = jax.random.uniform(key, (5,), minval=-strength, maxval=strength)
    same = np.arange(len(skeleton))
    mirrored = (mirror < 0) & (skeleton.mirror is not None)
    return Variation(
        order=jnp.where(mirrored, same if skeleton.mirror is None else skeleton.mirror, same),
        in_plane=_rotation(0, 0, 20 * roll).at[0].multiply(jnp.where(mirrored, -1, 1)),
        turn=_rotation(10 * pitch, 30 * yaw, 0),
        scale=1.15**size,
    )


def sometimes_walled(key: PRNGKeyArray, depth: Float[Array, "H W"], body: Float[Array, ""]) -> Float[Array, "H W"]:
    """In a quarter of the draws, fills the holes with a wall up to a metre behind `body`."""
    chance, gap, across, down = jax.random.uniform(key, (4,))
    columns, rows = (np.linspace(-0.5, 0.5, size, dtype=np.float32) for size in depth.shape[::-1])
    wall = body + 0.15 + gap * (0.85 + (across - 0.5) * columns + (down - 0.5) * rows[:, None])
    return jnp.where(jnp.isnan(depth) & (chance < 0.25), wall, depth)
