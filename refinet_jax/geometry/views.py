"""A virtual camera aimed at a person, which takes focal length, distance and image position out of the problem.

A point's view coordinates are metres from the target: right and down where its ray crosses the plane through the
target, and away along the line of sight.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from refinet_jax.geometry.camera import NEAREST_DEPTH, Intrinsics, camera_from_pixel
from refinet_jax.geometry.lifting import Depth, depth_at, grid, in_image


def transform(matrix: Float[Array, "M N"], points: Float[Array, "*n N"]) -> Float[Array, "*n M"]:
    """`matrix` times each point, at full precision on accelerators too."""
    # Written out, since a CPU is slow to sum over a short axis.
    return sum((points[..., i, None] * column for i, column in enumerate(matrix.T)), jnp.zeros(()))


class View(NamedTuple):
    axes: Float[Array, "3 3"]
    """Rows: the view's right, down and forward in the camera's frame. Orthonormal, and perhaps mirrored."""
    distance: Float[Array, ""]

    @classmethod
    def aimed_at(cls, target: Float[Array, "3"]) -> "View":
        distance = jnp.linalg.norm(target)
        forward = target / distance
        right = jnp.stack([forward[2], 0, -forward[0]]) / jnp.hypot(forward[0], forward[2])
        return cls(jnp.stack([right, jnp.cross(forward, right), forward]), distance)

    def from_camera(self, points: Float[Array, "*n 3"]) -> Float[Array, "*n 3"]:
        local = transform(self.axes, points)
        z = jnp.maximum(local[..., 2:], NEAREST_DEPTH)
        return jnp.concatenate([local[..., :2] * self.distance / z, z - self.distance], axis=-1)

    def to_camera(self, points: Float[Array, "*n 3"]) -> Float[Array, "*n 3"]:
        z = points[..., 2:] + self.distance
        return transform(self.axes.T, jnp.concatenate([points[..., :2] * z / self.distance, z], axis=-1))

    def from_pixels(self, pixels: Float[Array, "*n 2"], intrinsics: Intrinsics) -> Float[Array, "*n 2"]:
        return self.from_camera(camera_from_pixel(pixels, jnp.ones(pixels.shape[:-1]), intrinsics))[..., :2]

    def crop(
        self, depth: Depth, intrinsics: Intrinsics, size: int, span: float
    ) -> tuple[Float[Array, "size size"], Bool[Array, "size size"]]:
        """The depth behind the target over a square `span` metres wide, and where the real camera sees it."""
        steps = grid(size) * (span / size)
        x, y, z = (steps[..., 0] * right + steps[..., 1] * down + self.distance * on for right, down, on in self.axes.T)
        z = jnp.where(z > 0, z, jnp.nan)
        columns, rows = x / z * intrinsics[0] + intrinsics[2], y / z * intrinsics[1] + intrinsics[3]
        return (depth_at(depth, columns, rows) / z - 1) * self.distance, in_image(depth, columns, rows)
