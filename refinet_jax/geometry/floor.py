"""Which way is up and where the floor is, for a camera that stands still. NumPy, run once for a recording.

The people give a first answer: they stand upright, and stay at one height as they walk. A plane in the depth maps
replaces it if it faces that way and has nothing beneath it, which rules out walls, tables and seats.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton

Vector = Float[np.ndarray, "3"]
Points = Float[np.ndarray, "n 3"]

_LEVEL = np.array([0.0, -1.0, 0.0])
_ANKLE_HEIGHT = 0.075
_NECK_HEIGHT = 1.42
"""Metres above the floor, for someone whose hips and legs are unknown."""
_LEG_PER_TRUNK = 1.65
_SURE = 0.12
"""The sigma in metres past which a joint is more likely guessed than seen."""
_STRIDE = 0.2
"""Metres of spread at which the path that people walk counts as much as their posture."""
_GRID_POINTS = 5000


@dataclasses.dataclass(frozen=True)
class Floor:
    up: Vector
    """A unit vector in the camera's frame."""
    camera_height: float

    def heights(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n"]:
        return points @ self.up + self.camera_height

    def from_camera(self, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        """From the floor under the camera: x to its right, y up, and z backwards, the way that its subjects face."""
        right, back = _across(self.up)
        return np.stack([points @ right, self.heights(points), points @ back], axis=-1)


class Surface(NamedTuple):
    """Points of one depth map, each with the unit normal that faces the camera."""

    points: Points
    normals: Points


def unit(vectors: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _across(up: Vector) -> Float[np.ndarray, "2 3"]:
    right = unit(np.array([1.0, 0.0, 0.0]) - up[0] * up)
    return np.stack([right, np.cross(right, up)])


def _cos(degrees: float) -> float:
    return math.cos(math.radians(degrees))


def point_grid(depth: Float[np.ndarray, "H W"], camera: Camera, most: int) -> Float[np.ndarray, "h w 3"]:
    """About `most` evenly spaced pixels as points, at the most. Depth is in metres, and holes are NaN."""
    step = math.ceil(math.sqrt(depth.size / most))
    rows, columns = np.mgrid[: depth.shape[0] : step, : depth.shape[1] : step]
    return camera.rays(np.stack([columns, rows], axis=-1)) * depth[::step, ::step, None]


def surface(depth: Float[np.ndarray, "H W"], camera: Camera, people: Float[np.ndarray, "people J 3"]) -> Surface:
    """A sparse sample of the scene, without the people in it."""
    grid = point_grid(depth, camera, _GRID_POINTS)
    normals = unit(np.cross(grid[4:, 2:-2] - grid[:-4, 2:-2], grid[2:-2, 4:] - grid[2:-2, :-4])).reshape(-1, 3)
    points = grid[2:-2, 2:-2].reshape(-1, 3)
    keep = np.isfinite(points + normals).all(axis=-1)
    for person in people:
        keep &= ~(np.linalg.norm(points[:, None] - person, axis=-1) < 0.25).any(axis=1)
    return Surface(points[keep], normals[keep])


class _People:
    """The points of each pose that tell of the floor. Those that the skeleton or the pose lacks are NaN."""

    def __init__(self, skeleton: Skeleton, xyz: Float[np.ndarray, "n J 3"], sigma: Float[np.ndarray, "n J"]) -> None:
        def pair(part: str, points: np.ndarray) -> Float[np.ndarray, "n 2 3"]:
            found = skeleton.indices((f"left_{part}", f"right_{part}"))
            return points[:, found] if len(found) == 2 else np.full((len(xyz), 2, 3), np.nan)

        sure = np.where((sigma > _SURE)[..., None], np.nan, xyz)
        self.xyz, self.ankles, self.sure_ankles = xyz, pair("ankle", xyz), pair("ankle", sure)
        self.neck, self.hips, self.knees = (pair(part, xyz).mean(axis=1) for part in ("shoulder", "hip", "knee"))
        heads = skeleton.indices(("head",))
        self.head = xyz[:, heads[0]] if len(heads) else pair("ear", xyz).mean(axis=1)

    def posture(self) -> tuple[Vector, Bool[np.ndarray, "n"], float]:
        """Up by how the people stand, which poses show it, and by how many degrees it could be wrong."""
        feet, trunk = self.sure_ankles.mean(axis=1), unit(self.neck - self.hips)
        thighs, shins = unit(self.hips - self.knees), unit(self.knees - feet)
        straight = ((thighs * trunk).sum(axis=-1) > _cos(30)) & ((thighs * shins).sum(axis=-1) > _cos(40))
        whole = np.where(straight[:, None], unit(self.neck - feet), np.nan)
        for axes, doubt in ((whole, 20), (trunk, 35), (unit(self.head - self.neck), 45)):
            # A camera looks level, somewhat up or anywhere down, and is not on its side: other bodies are lying.
            pitch = np.degrees(np.arctan2(-axes[:, 2], -axes[:, 1]))
            upright = (np.abs(axes[:, 0]) < 0.6) & (pitch > -45) & (pitch < 110)
            if upright.sum() > 0.1 * len(axes):
                up = unit(np.median(axes[upright], axis=0))
                return up, upright & (axes @ up >= min(_cos(15), np.median(axes[upright] @ up))), doubt
        return _LEVEL, np.zeros(len(trunk), bool), 50

    def soles(self, up: Vector) -> tuple[float, bool]:
        """How far along `up` the floor usually is, by the people, and whether their feet were seen."""
        trunk = np.linalg.norm(self.neck - self.hips, axis=-1)
        guesses = (
            np.fmin.reduce(self.sure_ankles @ up, axis=1) - _ANKLE_HEIGHT,
            np.fmin.reduce(self.ankles @ up, axis=1) - _ANKLE_HEIGHT,
            self.hips @ up - _LEG_PER_TRUNK * trunk - _ANKLE_HEIGHT,
            self.neck @ up - _NECK_HEIGHT,
        )
        lowest = np.fmin.reduce(self.xyz @ up, axis=1)
        for rank, guess in enumerate(guesses):
            if (known := np.isfinite(guess)).sum() > 0.1 * len(guess):
                return float(np.median(np.minimum(guess, lowest)[known])), rank == 0
        return float(np.median(lowest)), False


def _levelled(up: Vector, people: _People, upright: Bool[np.ndarray, "n"], ids: Int[np.ndarray, "n"]) -> Vector:
    """`up`, tilted so that the standing foot and each person's neck keep their height from place to place."""
    lower = np.nan_to_num(people.sure_ankles @ up, nan=np.inf).argmin(axis=1)
    paths = [people.sure_ankles[np.arange(len(lower)), lower]]
    paths += [people.neck[upright & (ids == person)] for person in np.unique(ids)]
    paths = [known for path in paths if len(known := path[np.isfinite(path[:, 0])])]
    if not paths:
        return up
    places, heights = [path @ _across(up).T for path in paths], [path @ up for path in paths]
    count = sum(map(len, paths))
    slope: Float[np.ndarray, "2"] = np.zeros(2)
    # A robust line through each path, with a shared slope that is drawn towards none. Jumps and sitting lose weight.
    for scale in np.geomspace(0.12, 0.03, 12):
        spread, rise = count * _STRIDE**2 * np.eye(2), np.zeros(2)
        for place, height in zip(places, heights, strict=True):
            misses = height - place @ slope
            weights = 1 / (1 + np.square((misses - np.quantile(misses, 0.5, method="lower")) / scale)) ** 2
            centred = place - np.average(place, axis=0, weights=weights)
            spread, rise = spread + (weights * centred.T) @ centred, rise + (weights * centred.T) @ height
        slope = np.linalg.solve(spread, rise)
    return unit(up - slope @ _across(up))


def _planes(points: Points, up: Vector, doubt: float, least: int) -> list[tuple[Floor, int]]:
    """Up to four broad planes within `doubt` degrees of level, the largest first, with the points on each."""
    random, found = np.random.default_rng(0), []
    for _ in range(4):
        if len(points) < least:
            break
        a, b, c = points[random.integers(len(points), size=(3, 200))]
        normals = unit(np.cross(b - a, c - a))
        some = points[:: 1 + len(points) // 2000]
        votes = (np.abs(some @ normals.T - (a * normals).sum(axis=-1)) < 0.03).sum(axis=0)
        best = np.argmax(votes * (np.abs(normals @ up) > _cos(doubt)))
        centre, normal = a[best], normals[best]
        for band in (0.06, 0.04, 0.03):
            on = points[np.abs((points - centre) @ normal) < band]
            centre = on.mean(axis=0)
            variances, axes = np.linalg.eigh((on - centre).T @ (on - centre) / len(on))
            normal = axes[:, 0] * math.copysign(1, axes[:, 0] @ up)
        if len(on) >= least and variances[1] > 0.1**2 and normal @ up > _cos(doubt):
            found.append((Floor(normal, float(-centre @ normal)), len(on)))
        points = points[np.abs((points - centre) @ normal) > 0.08]
    return found


def find(
    skeleton: Skeleton,
    xyz: Float[np.ndarray, "n J 3"],
    sigma: Float[np.ndarray, "n J"],
    ids: Int[np.ndarray, "n"],
    views: Sequence[Surface] = (),
) -> Floor:
    """The floor, from poses and views sampled across a recording. Each pose has at least one joint."""
    if not len(xyz):
        return Floor(_LEVEL, 0.0)
    people = _People(skeleton, xyz.astype(float), sigma)
    up, upright, doubt = people.posture()
    for _ in range(2):  # which foot is the lower depends on the tilt
        up = _levelled(up, people, upright, ids)

    facing_up = [view.points[view.normals @ up > _cos(doubt + 15)] for view in views]
    points = np.concatenate([np.empty((0, 3)), *facing_up])
    for plane, size in _planes(points, up, doubt, least=max(len(views), 1) * _GRID_POINTS // 150):
        level, feet_seen = people.soles(plane.up)
        feet = level + plane.camera_height
        beneath = np.count_nonzero(plane.heights(points) < -0.25)
        # Feet that stand on the plane settle it. Otherwise it must be the lowest surface, and not far above them.
        on_it = feet_seen and abs(feet) < 0.12 and upright.any()
        if on_it or (-0.25 < feet < 1.2 and beneath < 0.1 * size):
            return plane
    return Floor(up, -people.soles(up)[0])
