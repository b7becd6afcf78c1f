"""Square depth patches around keypoints."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from refinet_jax.geometry.lifting import Depth, depth_at, grid


def crop_patches(
    depth: Depth, pixels: Float[Array, "J 2"], axes: Float[Array, "2 2"], size: int
) -> Float[Array, "J size size"]:
    """Metres around each pixel, NaN at holes. The rows of `axes` are one patch step right and down, in pixels."""
    across, down = np.moveaxis(grid(size), -1, 0)
    return depth_at(depth, *(pixels[:, i, None, None] + (across * axes[0, i] + down * axes[1, i]) for i in range(2)))


def standardise(
    patches: Float[Array, "J size size"], body: Float[Array, ""], reach: float
) -> Float[Array, "J size size"]:
    """Zero mean and unit variance per patch; a flat patch is all zero.

    Holes and whatever lies over `reach` behind the `body` become one background, so a wall changes nothing.
    """
    relative = jnp.nan_to_num(jnp.clip(patches - body, -reach, reach), nan=reach)
    centred = relative - relative.mean(axis=(1, 2), keepdims=True)
    return centred / jnp.sqrt(jnp.square(centred).mean(axis=(1, 2), keepdims=True) + 1e-8)
