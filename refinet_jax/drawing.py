"""Pictures of poses: over the depth map, and from the side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Num
from PIL import Image, ImageDraw

from refinet_jax.geometry.camera import Camera, pixel_from_camera
from refinet_jax.geometry.skeletons import Skeleton

_LEFT, _RIGHT, _MIDDLE = (255, 96, 48), (32, 176, 255), (255, 230, 64)
_GRID, _PAPER = (64, 68, 76), (24, 26, 30)


def draw_skeletons(image: Image.Image, pixels: Float[np.ndarray, "people J 2"], skeleton: Skeleton, width: int) -> None:
    """Draws the bones, left in orange and right in blue. A NaN joint is left out."""
    pen, left, right = ImageDraw.Draw(image), skeleton.named("left"), skeleton.named("right")
    for bone in skeleton.bones:
        color = _MIDDLE if left[bone].any() == right[bone].any() else _LEFT if left[bone].any() else _RIGHT
        for ends in pixels[:, bone]:
            if np.isfinite(ends).all():
                pen.line(ends.ravel().tolist(), color, width)


def _shaded(depth: Num[np.ndarray, "H W"]) -> Image.Image:
    """Near is light and holes are black, with the edges darkened."""
    valid = np.isfinite(depth) & (depth > 0)
    if not valid.any():
        return Image.new("RGB", depth.shape[::-1])
    level = np.log(np.where(valid, depth, depth[valid].max()).astype(np.float32))
    near, far = np.percentile(level[valid], [2, 98])
    grey = np.interp(level, [near, far + 1e-3], [215, 60]) / (1 + 12 * np.hypot(*np.gradient(level)))
    return Image.fromarray((grey * valid).astype(np.uint8) & 0xF8).convert("RGB")


def overlay(
    depth: Num[np.ndarray, "H W"],
    camera: Camera,
    xyz: Float[np.ndarray, "people J 3"],
    skeleton: Skeleton,
    zoom: int = 1,
) -> Image.Image:
    """The people drawn over the depth map."""
    image = _shaded(depth).resize((zoom * camera.width, zoom * camera.height), Image.Resampling.NEAREST)
    pixels = np.asarray(pixel_from_camera(xyz, camera.intrinsics))  # type: ignore[arg-type]
    draw_skeletons(image, zoom * (pixels + 0.5), skeleton, max(image.height // 160, 1))
    return image


def side_view(
    xyz: Float[np.ndarray, "people J 3"], skeleton: Skeleton, centre: Float[np.ndarray, "3"], size: int
) -> Image.Image:
    """The people from the camera's right, over three metres around `centre`, with a line at each metre of depth."""
    image, metre = Image.new("RGB", (size, size), _PAPER), size / 3
    pen = ImageDraw.Draw(image)
    for z in range(int(centre[2]) - 1, int(centre[2]) + 3):
        column = (z - centre[2]) * metre + size / 2
        pen.line([column, 0, column, size], _GRID)
        pen.text((column + 4, size - 16), f"{z} m", "white")
    draw_skeletons(image, (xyz - centre)[..., [2, 1]] * metre + size / 2, skeleton, max(size // 160, 1))
    return image


def beside(left: Image.Image, right: Image.Image) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(left), np.asarray(right)]))


def write_animation(path: Path, pictures: Sequence[Image.Image], fps: float) -> None:
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=round(1000 / fps), loop=0)
