"""Pictures of poses: over the depth map, and from the side."""

import math

import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageDraw

from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton

Color = tuple[int, int, int]

_PEOPLE = ((255, 96, 32), (0, 160, 255), (32, 208, 64), (240, 64, 224), (255, 208, 0), (0, 216, 200), (144, 96, 255))
_LEFT, _RIGHT, _MIDDLE = (255, 96, 48), (32, 176, 255), (255, 230, 64)
_GRID, _PAPER = (64, 64, 64), (24, 24, 24)
_LEAST_HEIGHT, _MOST_HEIGHT = 480, 1080


def person_color(person: int, left: bool = False) -> Color:
    """A colour that depends on the id alone. The left side is paler."""
    red, green, blue = ((value + 255) // 2 if left else value for value in _PEOPLE[person % len(_PEOPLE)])
    return red, green, blue


PALETTE: tuple[Color, ...] = (
    *((grey, grey, grey) for grey in range(0, 256, 8)),
    *(person_color(person, left) for person in range(len(_PEOPLE)) for left in (False, True)),
)
"""The colours that the pictures are made of."""


def draw_skeletons(
    image: Image.Image,
    pixels: Float[np.ndarray, "people J 2"],
    skeleton: Skeleton,
    width: int,
    colors: tuple[Color, Color, Color] = (_LEFT, _RIGHT, _MIDDLE),
) -> None:
    """Draws the bones, by default left in orange, right in blue and the rest in yellow. A NaN joint is left out."""
    pen, left, right = ImageDraw.Draw(image), skeleton.named("left"), skeleton.named("right")
    for bone in skeleton.bones:
        color = colors[2 if left[bone].any() == right[bone].any() else 0 if left[bone].any() else 1]
        for ends in pixels[:, bone]:
            if np.isfinite(ends).all():
                pen.line(ends.ravel().tolist(), color, width)


def _draw_people(
    image: Image.Image, pixels: Float[np.ndarray, "people J 2"], ids: Int[np.ndarray, "people"], skeleton: Skeleton
) -> None:
    """Draws each person's bones, joints and id in their own colour."""
    pen, width, left = ImageDraw.Draw(image), max(image.height // 160, 1), skeleton.named("left")
    for person, points in zip(ids.tolist(), pixels.clip(-1e4, 1e4), strict=True):
        pale, full = person_color(person, left=True), person_color(person)
        draw_skeletons(image, points[None], skeleton, width, (pale, full, full))
        placed = np.isfinite(points).all(axis=-1)
        for (x, y), on_left in zip(points[placed].tolist(), left[placed], strict=True):
            pen.ellipse([x - width, y - width, x + width, y + width], pale if on_left else full)
        if placed.any():
            x, y = points[np.nanargmin(points[:, 1])].tolist()
            pen.text((x, max(y - 14 * width, 0)), str(person), full, anchor="ma", font_size=6 * width)


def _shaded(depth: Float[np.ndarray, "H W"]) -> Image.Image:
    """Near is light and holes are black, with the edges darkened."""
    valid = np.isfinite(depth)
    if not valid.any():
        return Image.new("RGB", depth.shape[::-1])
    known = depth[valid]
    level = np.log(np.where(valid, depth, known.max()))
    near, far = np.log(np.percentile(known[:: 1 + len(known) // 4096], [2, 98])).tolist()
    down, across = np.gradient(np.pad(level, 1, "edge"))
    slope = np.sqrt(down * down + across * across)[1:-1, 1:-1]
    grey = (215 - 155 * ((level - near) / (far - near + 1e-3)).clip(0, 1)) / (1 + 12 * slope)
    return Image.fromarray((grey * valid).astype(np.uint8) & 0xF8).convert("RGB")


def overlay(
    depth: Float[np.ndarray, "H W"],
    camera: Camera,
    xyz: Float[np.ndarray, "people J 3"],
    ids: Int[np.ndarray, "people"],
    skeleton: Skeleton,
) -> Image.Image:
    """The people drawn over the depth map, whose holes are NaN. The picture's sides are even, as video needs."""
    zoom = min(math.ceil(_LEAST_HEIGHT / camera.height), _MOST_HEIGHT / camera.height, 2 * _MOST_HEIGHT / camera.width)
    size = np.maximum(np.rint(zoom * np.array([camera.width, camera.height]) / 2).astype(int) * 2, 2)
    image = _shaded(depth).resize(size.tolist(), Image.Resampling.NEAREST)
    _draw_people(image, (camera.project(xyz) + 0.5) * size / (camera.width, camera.height) - 0.5, ids, skeleton)
    return image


class SideView:
    """The people from the camera's right, with a line at each metre of depth. It moves only to keep everyone in."""

    _LEAST_SPAN, _MARGIN = 3.0, 0.3

    def __init__(self) -> None:
        self._centre: Float[np.ndarray, "2"] | None = None
        self._span = self._LEAST_SPAN

    def _follow(self, points: Float[np.ndarray, "n 2"]) -> None:
        low, high = points.min(axis=0) - self._MARGIN, points.max(axis=0) + self._MARGIN
        self._span = max(float((high - low).max()), 0.995 * self._span, self._LEAST_SPAN)
        centre = (low + high) / 2 if self._centre is None else self._centre
        self._centre = centre.clip(high - self._span / 2, low + self._span / 2)

    def draw(
        self, xyz: Float[np.ndarray, "people J 3"], ids: Int[np.ndarray, "people"], skeleton: Skeleton, size: int
    ) -> Image.Image:
        points = xyz[..., [2, 1]]
        if len(placed := points[np.isfinite(points).all(axis=-1)]):
            self._follow(placed)
        image, metre = Image.new("RGB", (size, size), _PAPER), size / self._span
        if self._centre is not None:
            pen, nearest = ImageDraw.Draw(image), self._centre[0] - self._span / 2
            for z in range(math.ceil(nearest), math.ceil(nearest + self._span), math.ceil(self._span / 10)):
                column = (z - nearest) * metre
                pen.line([column, 0, column, size], _GRID)
                pen.text((column + 4, size - 16), f"{z} m", "white")
            _draw_people(image, (points - self._centre) * metre + size / 2, ids, skeleton)
        return image


def beside(left: Image.Image, right: Image.Image) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(left), np.asarray(right)]))
