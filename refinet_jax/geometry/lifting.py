"""Reading a depth map at pixels. NaN marks a missing pixel on the way in and a hole on the way out."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

from refinet_jax.geometry.camera import NEAREST_DEPTH, Intrinsics, camera_from_pixel

Depth = Num[Array, "H W"]
"""Whole millimetres or float metres along z. Zero, NaN and anything from 65.535 m on are holes."""

FARTHEST_DEPTH = 65.5345
_AROUND = 0.015  # radians: 4.5 cm at 3 m


def grid(size: int) -> Float[np.ndarray, "size size 2"]:
    """The (column, row) steps of a square of pixels from its centre."""
    steps = np.arange(size, dtype=np.float32) - (size - 1) / 2
    return np.stack(np.meshgrid(steps, steps), axis=-1)


def in_image(depth: Depth, columns: Float[Array, "*n"], rows: Float[Array, "*n"]) -> Array:
    height, width = depth.shape
    return (columns >= -0.5) & (columns < width - 0.5) & (rows >= -0.5) & (rows < height - 0.5)


def depth_at(depth: Depth, columns: Num[Array, "*n"], rows: Num[Array, "*n"]) -> Float[Array, "*n"]:
    """Metres at the nearest pixels. Outside the image is a hole: nothing wraps or clamps."""
    inside = in_image(depth, columns, rows)
    column, row = (jnp.where(inside, jnp.floor(x + 0.5), 0).astype(jnp.int32) for x in (columns, rows))
    z = jnp.take(depth.ravel(), row * depth.shape[1] + column, mode="clip").astype(jnp.float32)
    if jnp.issubdtype(depth.dtype, jnp.integer):
        z = z * 0.001
    return jnp.where(inside & (z > NEAREST_DEPTH) & (z < FARTHEST_DEPTH), z, jnp.nan)


def depth_around(depth: Depth, pixels: Float[Array, "*n 2"], steps: Float[Array, "S 2"]) -> Float[Array, "*n S"]:
    return depth_at(depth, pixels[..., :1] + steps[:, 0], pixels[..., 1:] + steps[:, 1])


def lift(depth: Depth, pixels: Float[Array, "*n 2"], intrinsics: Intrinsics) -> Float[Array, "*n 3"]:
    """The points behind the pixels, at the median of the valid depths in a 3x3 window."""
    window = depth_around(depth, pixels, jnp.asarray(grid(3).reshape(-1, 2)))
    return camera_from_pixel(pixels, jnp.nanmedian(window, axis=-1), intrinsics)


def nearest_surface(depth: Depth, pixels: Float[Array, "K 2"], intrinsics: Intrinsics) -> Float[Array, "K"]:
    """The least depth within a few centimetres of each pixel, so that one just off a limb does not name the wall."""
    return jnp.nanmin(depth_around(depth, pixels, grid(3).reshape(-1, 2) * _AROUND * intrinsics[:2]), axis=-1)


def body_depth(depth: Depth, pixels: Float[Array, "K 2"], intrinsics: Intrinsics) -> Float[Array, ""]:
    """How far away the person with these keypoints is: one of their depths, never half way to something else."""
    return jnp.nanquantile(nearest_surface(depth, pixels, intrinsics), 0.5, method="lower")
