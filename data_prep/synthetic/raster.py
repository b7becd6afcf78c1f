"""A z-buffer for triangles, and flat shading."""

import math

import numba
import numpy as np
from jaxtyping import Float, Int, UInt8

from data_prep.synthetic.rig import Matrix, Vector, kernel

inline = numba.njit(inline="always")

NEAR = 0.1
"""Whatever is nearer than this, in metres, is cut away."""

Points = Float[np.ndarray, "V 3"]
Faces = Int[np.ndarray, "F 3"]
InverseDepth = Float[np.ndarray, "H W"]
"""1 / z in 1 / metres; 0 where there is nothing."""
FaceMap = Int[np.ndarray, "H W"]
Corner = tuple[float, float, float]


@kernel
def transform(points: Points, rotation: Matrix, shift: Vector) -> Points:
    out = np.empty((len(points), 3))
    for i in range(len(points)):
        for a in range(3):
            out[i, a] = shift[a] + rotation[a, 0] * points[i, 0] + rotation[a, 1] * points[i, 1]
            out[i, a] += rotation[a, 2] * points[i, 2]
    return out


@inline
def _fill(a: Corner, b: Corner, c: Corner, face: int, inverse: InverseDepth, seen: FaceMap) -> None:
    """Draws a triangle whose corners are (row, column, inverse depth), a row of pixel centres at a time."""
    if b[0] < a[0]:
        a, b = b, a
    if c[0] < b[0]:
        b, c = c, b
    if b[0] < a[0]:
        a, b = b, a
    top, bottom = max(math.ceil(a[0]), 0), min(math.ceil(c[0]), inverse.shape[0])
    area = (b[1] - a[1]) * (c[0] - a[0]) - (c[1] - a[1]) * (b[0] - a[0])
    if top >= bottom or abs(area) < 1e-9:
        return
    per_column = ((b[2] - a[2]) * (c[0] - a[0]) - (c[2] - a[2]) * (b[0] - a[0])) / area
    for row in range(top, bottom):
        along = (row - a[0]) / (c[0] - a[0])
        long_edge = a[1] + along * (c[1] - a[1])
        p, q = (a, b) if row < b[0] else (b, c)
        short_edge = p[1] + (row - p[0]) / (q[0] - p[0]) * (q[1] - p[1])
        left = max(math.ceil(min(long_edge, short_edge)), 0)
        right = max(min(math.ceil(max(long_edge, short_edge)), inverse.shape[1]), 0)
        start = np.float32(a[2] + along * (c[2] - a[2]) + (left - long_edge) * per_column)
        step, y = np.float32(per_column), np.uint64(row)
        for i in range(right - left):
            column, value = np.uint64(left + i), start + step * np.float32(np.int32(i))
            seen[y, column] = np.int32(face) if value > inverse[y, column] else seen[y, column]
            inverse[y, column] = max(value, inverse[y, column])


@inline
def _project(x: float, y: float, z: float, k: Float[np.ndarray, "4"]) -> Corner:
    w = 1 / z
    return y * w * k[1] + k[3], x * w * k[0] + k[2], w


@kernel
def draw(
    points: Points, faces: Faces, first: int, intrinsics: Float[np.ndarray, "4"], inverse: InverseDepth, seen: FaceMap
) -> None:
    """Draws both sides of triangles given in the camera's frame, numbering them in `seen` from `first`."""
    ring = np.empty((4, 3))
    for f in range(len(faces)):
        count = 0
        for corner in range(3):
            p, q = faces[f, corner], faces[f, (corner + 1) % 3]
            x, y, z = points[p, 0], points[p, 1], points[p, 2]
            if z >= NEAR:
                ring[count, 0], ring[count, 1], ring[count, 2] = _project(x, y, z, intrinsics)
                count += 1
            if (z >= NEAR) != (points[q, 2] >= NEAR):
                t = (NEAR - z) / (points[q, 2] - z)
                x, y = x + t * (points[q, 0] - x), y + t * (points[q, 1] - y)
                ring[count, 0], ring[count, 1], ring[count, 2] = _project(x, y, NEAR, intrinsics)
                count += 1
        for i in range(1, count - 1):
            a, b = (ring[0, 0], ring[0, 1], ring[0, 2]), (ring[i, 0], ring[i, 1], ring[i, 2])
            _fill(a, b, (ring[i + 1, 0], ring[i + 1, 1], ring[i + 1, 2]), first + f, inverse, seen)


@kernel
def look_up(seen: FaceMap, table: UInt8[np.ndarray, "F"]) -> UInt8[np.ndarray, "H W"]:
    out = np.empty(seen.shape, np.uint8)
    for row in range(seen.shape[0]):
        for column in range(seen.shape[1]):
            out[row, column] = table[np.uint32(seen[row, column])]
    return out


def shade(points: Points, faces: Faces, colors: Float[np.ndarray, "F 3"], light: Vector) -> UInt8[np.ndarray, "F 3"]:
    """Each face's colour under one distant light and the room's glow, on the side that the camera sees."""
    a, b, c = points[faces].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    lit = -np.sign((normals * a).sum(axis=1)) * (normals @ light)
    return (255 * (colors * (0.62 + 0.45 * lit)[:, None]).clip(0, 1)).astype(np.uint8)
