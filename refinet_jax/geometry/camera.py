"""The pinhole camera. Pixel centres lie at whole numbers."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from refinet_jax.errors import InputError

Intrinsics = Float[Array, "4"]
"""fx, fy, cx, cy in pixels: the part of a camera that compiled code traces."""

NEAREST_DEPTH = 0.05
"""Points nearer than this, in metres, project as if they were this far, so that pixels stay finite."""


@dataclasses.dataclass(frozen=True)
class Camera:
    """A depth camera's intrinsics, in pixels, and the image size that they hold for."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    def __post_init__(self) -> None:
        if not all(math.isfinite(value) for value in dataclasses.astuple(self)):
            raise InputError(f"a camera needs finite numbers, got {self}")
        if min(self.fx, self.fy, self.width, self.height) <= 0:
            raise InputError(f"a camera's focal lengths and size must be positive, got {self}")

    @property
    def intrinsics(self) -> Float[np.ndarray, "4"]:
        return np.array([self.fx, self.fy, self.cx, self.cy], np.float32)

    def check_size(self, shape: tuple[int, ...], what: str = "the depth map") -> None:
        """Refuses an image of `shape` (rows, columns, ...) that these intrinsics were not made for."""
        if shape[:2] != (self.height, self.width):
            raise InputError(f"{what} is {shape[1]}x{shape[0]} but the camera is for {self.width}x{self.height}")


def pixel_from_camera(points: Float[Array, "*n 3"], intrinsics: Intrinsics) -> Float[Array, "*n 2"]:
    """Projects points to (column, row)."""
    return points[..., :2] / jnp.maximum(points[..., 2:], NEAREST_DEPTH) * intrinsics[:2] + intrinsics[2:]


def camera_from_pixel(
    pixels: Float[Array, "*n 2"], z: Float[Array, "*n"], intrinsics: Intrinsics
) -> Float[Array, "*n 3"]:
    """The points that lie at depth `z` behind the pixels."""
    z = z[..., None]
    return jnp.concatenate([(pixels - intrinsics[2:]) / intrinsics[:2] * z, z], axis=-1)
