"""Cameras as users describe them, and the pinhole projection of compiled code. Pixel centres lie at whole numbers."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from refinet_jax.errors import InputError
from refinet_jax.geometry import lenses

Intrinsics = Float[Array, "4"]
"""fx, fy, cx, cy in pixels: the part of a camera that compiled code traces."""

NEAREST_DEPTH = 0.05
"""Points nearer than this, in metres, project as if they were this far, so that pixels stay finite."""

_LONGEST_BASELINE = 3.0  # Metres between a depth camera and its colour camera. More means millimetres.


@dataclasses.dataclass(frozen=True)
class Camera:
    """A depth camera: its intrinsics in pixels and the image size that they hold for, as the images are stored."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    distortion: tuple[float, ...] = ()
    """The lens's coefficients, as its maker orders them. OpenCV's are k1, k2, p1, p2, k3, k4, k5, k6."""
    lens: str = "opencv"
    """`opencv`, `realsense`, `rational_6kt` or `fisheye`. ROS's and RealSense's names for them do as well."""
    color: "Camera | None" = None
    """The colour camera, where depth is not aligned to it. With one, keypoints are in its pixels."""
    color_from_depth: tuple[tuple[float, ...], ...] | None = None
    """The 4x4 matrix that takes a point from the depth camera's frame to the colour camera's, in metres."""
    turns: int = 0
    """How many clockwise quarter turns stand the images upright."""
    mirrored: bool = False
    """Whether the upright images show the scene as a mirror does."""

    def __post_init__(self) -> None:
        distortion = np.asarray(self.distortion, float).ravel().tolist()
        numbers = (self.fx, self.fy, self.cx, self.cy, self.width, self.height, *distortion)
        if not all(map(math.isfinite, numbers)):
            raise InputError(f"a camera needs finite numbers, got {', '.join(map(str, numbers))}")
        if min(self.fx, self.fy, self.width, self.height) <= 0:
            raise InputError(f"a camera's focal lengths and size must be positive, got {self}")
        if self.width % 1 or self.height % 1:
            raise InputError(f"a camera's width and height must be whole numbers, got {self.width:g}x{self.height:g}")
        if self.turns not in range(-3, 4):
            raise InputError(f"turns counts clockwise quarter turns, from 0 to 3, got {self.turns}")
        lens, coefficients = lenses.canonical(self.lens, distortion)
        tidy = {name: float(getattr(self, name)) for name in ("fx", "fy", "cx", "cy")} | {
            "width": int(self.width),
            "height": int(self.height),
            "distortion": coefficients,
            "lens": lens,
            "color_from_depth": self._checked_extrinsics(),
            "turns": int(self.turns) % 4,
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)

    def __str__(self) -> str:
        return f"fx={self.fx:g}, fy={self.fy:g}, cx={self.cx:g}, cy={self.cy:g} at {self.width}x{self.height}"

    def _checked_extrinsics(self) -> tuple[tuple[float, ...], ...] | None:
        if (self.color is None) != (self.color_from_depth is None):
            raise InputError("a colour camera and color_from_depth, its extrinsics, must be given together")
        if self.color is None:
            return None
        if self.color.color or self.color.turns or self.color.mirrored:
            raise InputError("a colour camera has no colour camera, turns or mirroring of its own")
        matrix = np.asarray(self.color_from_depth, float)
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or matrix[3].tolist() != [0, 0, 0, 1]:
            raise InputError("color_from_depth must be 4x4, row by row, with 0, 0, 0, 1 as its last row")
        rotation, baseline = matrix[:3, :3], np.linalg.norm(matrix[:3, 3])
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
            raise InputError("the first three rows and columns of color_from_depth are not a rotation")
        if baseline > _LONGEST_BASELINE:
            raise InputError(f"color_from_depth puts the cameras {baseline:.0f} m apart: is it in millimetres?")
        return tuple(map(tuple, matrix.tolist()))

    @property
    def intrinsics(self) -> Float[np.ndarray, "4"]:
        return np.array([self.fx, self.fy, self.cx, self.cy], np.float32)

    def without_color(self) -> "Camera":
        """The same camera, for keypoints that are in the depth map's pixels."""
        return dataclasses.replace(self, color=None, color_from_depth=None)

    def check_size(self, shape: tuple[int, ...], what: str = "the depth map") -> None:
        """Refuses an image of `shape` (rows, columns, ...) that these intrinsics were not made for."""
        if shape[:2] != (self.height, self.width):
            raise InputError(f"{what} is {shape[1]}x{shape[0]} but the camera is for {self.width}x{self.height}")

    def project(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 2"]:
        """The pixels of points in the stored image's own frame, through the lens. NaN behind the camera."""
        z = np.where(points[..., 2] > 0, points[..., 2], np.nan)
        x, y = lenses.distort(points[..., 0] / z, points[..., 1] / z, self.lens, self.distortion)
        return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], axis=-1)

    def rays(self, pixels: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 3"]:
        """The points at z = 1 that `project` takes to the pixels."""
        u, v = (pixels[..., 0] - self.cx) / self.fx, (pixels[..., 1] - self.cy) / self.fy
        x, y = lenses.undistort(u, v, self.lens, self.distortion)
        return np.stack([x, y, np.ones_like(x)], axis=-1)


def pixel_from_camera(points: Float[Array, "*n 3"], intrinsics: Intrinsics) -> Float[Array, "*n 2"]:
    """Projects points to (column, row)."""
    return points[..., :2] / jnp.maximum(points[..., 2:], NEAREST_DEPTH) * intrinsics[:2] + intrinsics[2:]


def camera_from_pixel(
    pixels: Float[Array, "*n 2"], z: Float[Array, "*n"], intrinsics: Intrinsics
) -> Float[Array, "*n 3"]:
    """The points that lie at depth `z` behind the pixels."""
    z = z[..., None]
    return jnp.concatenate([(pixels - intrinsics[2:]) / intrinsics[:2] * z, z], axis=-1)
