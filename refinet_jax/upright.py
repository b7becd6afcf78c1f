"""The upright, unmirrored pinhole camera that the networks see, standing where the user's depth camera stands."""

import functools

import numpy as np
from jaxtyping import Float, Int, Num, Shaped

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.readings import flat_index, lower_median, metres, metres_at, take
from refinet_jax.geometry.skeletons import Skeleton

_WIDEST = 1.88  # The tangent of 62 degrees, the farthest to a side, up or down that a straightened frame reaches.
_NEAREST_PERSON = 0.3
# How far before and behind the body's depth, in metres, a surface at a keypoint still belongs to the body.
_BEFORE, _BEHIND = 1.0, 0.5


def _pixel_grid(width: int, height: int) -> Float[np.ndarray, "H W 2"]:
    return np.stack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)), axis=-1)


def _corners(camera: Camera) -> Float[np.ndarray, "2 3"]:
    """The least and greatest rays of a pinhole image that holds all that the camera sees."""
    if not camera.distortion:
        return camera.rays(np.array([[0.0, 0.0], [camera.width - 1, camera.height - 1]]))
    rays = camera.rays(_pixel_grid(129, 129).reshape(-1, 2) / 128 * (camera.width - 1, camera.height - 1))
    rays = rays[np.isfinite(rays).all(axis=1)]
    if len(rays) < 129 * 129 / 4:
        raise InputError(
            f"the distortion {', '.join(f'{k:g}' for k in camera.distortion)} folds most of the image over itself:"
            f" check the order of the coefficients, and that {camera} is in pixels"
        )
    return np.clip([rays.min(axis=0), rays.max(axis=0)], -_WIDEST, _WIDEST)


class Upright:
    """Takes a camera's images and keypoints to the pinhole `camera`, and points back. Get one from `upright`."""

    def __init__(self, stored: Camera) -> None:
        self.stored = stored
        quarter = np.linalg.matrix_power(np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), stored.turns)
        self.from_stored: Float[np.ndarray, "3 3"] = np.diag([-1 if stored.mirrored else 1, 1, 1]) @ quarter
        """Takes a point from the stored image's axes to the upright ones, in which poses are given."""
        self._moved = bool(stored.distortion or stored.turns or stored.mirrored)
        self.camera = self._pinhole() if self._moved else stored.without_color()

    def _pinhole(self) -> Camera:
        """Keeps the focal lengths and the grid of pixels, so that turning and mirroring lose nothing."""
        turn, stored = self.from_stored[:2, :2], self.stored
        focal, principal = np.abs(turn) @ (stored.fx, stored.fy), turn @ (stored.cx, stored.cy)
        low, high = np.sort(np.rint(_corners(stored)[:, :2] @ turn.T * focal + principal), axis=0)
        (fx, fy), (cx, cy), (width, height) = focal, principal - low, high - low + 1
        return Camera(fx, fy, cx, cy, width, height)

    @functools.cached_property
    def _rays(self) -> Float[np.ndarray, "H W 3"]:
        return self.camera.rays(_pixel_grid(self.camera.width, self.camera.height))

    @functools.cached_property
    def _index(self) -> Int[np.ndarray, "H W"]:
        return flat_index(self.depth_pixels(self._rays), self.stored.width, self.stored.height)

    def depth(self, image: Num[np.ndarray, "h w"]) -> Num[np.ndarray, "H W"]:
        """Each pixel copies one of `image`: a blend would hang between a limb and the wall."""
        return take(image, self._index) if self._moved else image

    def color(self, image: Shaped[np.ndarray, "h w *c"], depth: Num[np.ndarray, "H W"]) -> Shaped[np.ndarray, "H W *c"]:
        """A colour image registered to the upright `depth`. Holes are taken to lie at the median depth."""
        (self.stored.color or self.stored).check_size(image.shape, "the colour image")
        if self.stored.color is None:
            return self.depth(image)
        z = metres(depth)
        z = np.nan_to_num(z, nan=np.nan_to_num(lower_median(z[::8, ::8].ravel()), nan=3.0))
        return take(image, flat_index(self.color_pixels(self._rays * z[..., None]), *image.shape[1::-1]))

    def keypoints(
        self, pixels: Float[np.ndarray, "P K 2"], skeleton: Skeleton, depth: Num[np.ndarray, "H W"]
    ) -> Float[np.ndarray, "P K 2"]:
        """Keypoints of the colour image if there is a colour camera, or else the depth map, on the upright `depth`."""
        if self.stored.mirrored:
            # A detector takes a mirror image for a person, and so calls the left arm right.
            if skeleton.mirror is None:
                raise InputError(f"a mirrored camera needs keypoints with both sides of each joint: {skeleton.joints}")
            pixels = pixels[:, skeleton.mirror]
        if self.stored.color is not None:
            return self._from_color(self.stored.color.rays(pixels), depth)
        return self.camera.project(self.stored.rays(pixels) @ self.from_stored.T) if self._moved else pixels

    def _from_color(
        self, rays: Float[np.ndarray, "P K 3"], depth: Num[np.ndarray, "H W"]
    ) -> Float[np.ndarray, "P K 2"]:
        """Follows each ray to the first surface. One that meets none on the body is stopped at the body's depth."""
        to_upright = self.from_stored @ np.linalg.inv(np.array(self.stored.color_from_depth))[:3]
        origin, rays = to_upright[:, 3], rays @ to_upright[:, :3].T
        # A ray is a straight line in the depth map, along which the pixel is linear in inverse depth.
        far = self.camera.project(rays)
        slope = origin[:2] * self.camera.intrinsics[:2] - origin[2] * (far - self.camera.intrinsics[2:])
        count = int(np.clip(np.linalg.norm(origin) * self.camera.fx / _NEAREST_PERSON, 16, 256))
        inverse, step = np.linspace(1 / _NEAREST_PERSON, 0, count, retstep=True)
        surface = metres_at(depth, far[:, :, None] + slope[:, :, None] * inverse[:, None])
        met = np.abs(1 / surface - inverse) <= -step
        z = np.fmin.reduce(np.where(met, surface, np.nan), axis=-1)
        body = lower_median(z)[:, None]
        z = np.where((z > body - _BEFORE) & (z < body + _BEHIND), z, body)
        return far + slope / z[..., None]

    def depth_pixels(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 2"]:
        """Where points of the upright frame, such as joints, are in the depth map as it is stored."""
        return self.stored.project(points @ self.from_stored)

    def color_pixels(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 2"]:
        """Where they are in the colour image as it is stored."""
        if self.stored.color is None:
            return self.depth_pixels(points)
        matrix = np.array(self.stored.color_from_depth, np.float32)
        return self.stored.color.project(
            points @ (self.from_stored.astype(np.float32) @ matrix[:3, :3].T) + matrix[:3, 3]
        )


@functools.lru_cache(8)
def upright(camera: Camera) -> Upright:
    """The camera's `Upright`, whose pixel map is built once."""
    return Upright(camera)
