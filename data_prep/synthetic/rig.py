"""The skeleton that every pose is written for, and its kinematics.

Axes: y up, z forward, x to the person's left. A pose holds one rotation vector a bone, relative to the bone's parent.
All zeros is a T-pose with the palms down. Upper arms are relative to the chest, as the collarbones follow them.
"""

import math

import numba
import numpy as np
from jaxtyping import Float

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
"""Compiles a function. It must call no kernel of another file: numba's cache notices changes to its own file only."""

_LIMBS = ("collar", "arm", "forearm", "hand", "fingers", "thigh", "shin", "foot")
BONES = ("pelvis", "waist", "spine", "chest", "neck", "head", *(f"{s}_{b}" for s in ("left", "right") for b in _LIMBS))
PELVIS, WAIST, SPINE, CHEST, NECK, HEAD, COLLAR, ARM, FOREARM, HAND, FINGERS, THIGH, SHIN, FOOT = range(14)
RIGHT = len(_LIMBS)
"""Add this to a left bone to get its twin."""
SIDES = ((0, 1), (RIGHT, -1))
"""Each side's offset among the bones, and the sign of its x."""
LIMB_STARTS = np.array([ARM, ARM + RIGHT, THIGH, THIGH + RIGHT])
PARENTS = np.array([-1, 0, 1, 2, 3, 4, 3, 6, 7, 8, 9, 0, 11, 12, 3, 14, 15, 16, 17, 0, 19, 20])
_TWINS = np.r_[:COLLAR, COLLAR + RIGHT : len(BONES), COLLAR : COLLAR + RIGHT]

Pose = Float[np.ndarray, "22 3"]
Joints = Float[np.ndarray, "22 3"]
Rotations = Float[np.ndarray, "22 3 3"]
Vector = Float[np.ndarray, "3"]
Matrix = Float[np.ndarray, "3 3"]
Triple = tuple[float, float, float]


def mirror(pose: Pose) -> Pose:
    return pose[_TWINS] * (1, -1, -1)


@kernel
def apply(matrix: Matrix, v: Vector) -> Vector:
    out = np.empty(3)
    for i in range(3):
        out[i] = matrix[i, 0] * v[0] + matrix[i, 1] * v[1] + matrix[i, 2] * v[2]
    return out


@kernel
def compose(a: Matrix, b: Matrix) -> Matrix:
    out = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            out[i, j] = a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j]
    return out


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def unit(v: Vector) -> Vector:
    return v / max(math.sqrt(dot(v, v)), 1e-9)


@kernel
def matrix_from_vector(x: float, y: float, z: float) -> Matrix:
    angle = max(math.sqrt(x * x + y * y + z * z), 1e-9)
    x, y, z, c, s = x / angle, y / angle, z / angle, math.cos(angle), math.sin(angle)
    t = 1 - c
    return np.array(
        (
            (t * x * x + c, t * x * y - s * z, t * x * z + s * y),
            (t * x * y + s * z, t * y * y + c, t * y * z - s * x),
            (t * x * z - s * y, t * y * z + s * x, t * z * z + c),
        )
    )


@kernel
def vector_from_matrix(m: Matrix) -> Vector:
    axis = np.array((m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]))
    cosine = (m[0, 0] + m[1, 1] + m[2, 2] - 1) / 2
    angle = math.atan2(math.sqrt(dot(axis, axis)) / 2, cosine)
    if cosine < -0.9:  # Near half a turn the skew part vanishes, and the symmetric part holds the axis.
        k = 0 if m[0, 0] >= max(m[1, 1], m[2, 2]) else 1 if m[1, 1] >= m[2, 2] else 2
        sign = 1.0 if axis[k] >= 0 else -1.0
        for i in range(3):
            axis[i] = sign * (m[i, k] + m[k, i] - 2 * cosine * (i == k))
    return unit(axis) * angle


@kernel
def turn(yaw: float, pitch: float, roll: float) -> Matrix:
    """Rolls about z, then pitches about x (which bows an upright body), then yaws about y."""
    bowed = compose(matrix_from_vector(pitch, 0.0, 0.0), matrix_from_vector(0.0, 0.0, roll))
    return compose(matrix_from_vector(0.0, yaw, 0.0), bowed)


@kernel
def hinge_axis(bone: int) -> Vector:
    """The axis about which the elbow or knee below `bone` bends, in the T-pose."""
    return np.array((0.0, -1.0, 0.0) if bone == ARM else (0.0, 1.0, 0.0) if bone == ARM + RIGHT else (1.0, 0.0, 0.0))


@kernel
def limb_rotation(bone: int, direction: Vector, hinge: Vector) -> Matrix:
    """The rotation from the T-pose that gives the limb starting at `bone` this direction and hinge axis."""
    along = unit(direction)
    across = unit(hinge - along * dot(along, hinge))
    rest = np.array((1.0, 0.0, 0.0) if bone == ARM else (-1.0, 0.0, 0.0) if bone == ARM + RIGHT else (0.0, -1.0, 0.0))
    axis = hinge_axis(bone)
    third, rest_third = np.cross(along, across), np.cross(rest, axis)
    out = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            out[i, j] = along[i] * rest[j] + across[i] * axis[j] + third[i] * rest_third[j]
    return out


@kernel
def forward(pose: Pose, offsets: Joints) -> tuple[Rotations, Joints]:
    """Global rotations and joint positions, with the pelvis at the origin. `offsets` are the T-pose's bones."""
    rotations, joints = np.empty((len(pose), 3, 3)), np.zeros((len(pose), 3))
    for bone in range(len(pose)):
        x, y, z = pose[bone, 0], pose[bone, 1], pose[bone, 2]
        parent = frame = PARENTS[bone]
        if bone in (COLLAR, COLLAR + RIGHT):
            side = 1.0 if bone == COLLAR else -1.0
            arm = matrix_from_vector(pose[bone + 1, 0], pose[bone + 1, 1], pose[bone + 1, 2])
            z += side * (0.3 * max(math.asin(min(max(side * arm[1, 0], -1.0), 1.0)) + 0.45, 0.0) - 0.02)
            y -= 0.2 * arm[2, 0]
        elif bone in (ARM, ARM + RIGHT):
            frame = CHEST
        local = matrix_from_vector(x, y, z)
        if parent >= 0:
            local = compose(rotations[frame], local)
            step = apply(rotations[parent], offsets[bone])
        for i in range(3):
            joints[bone, i] = joints[parent, i] + step[i] if parent >= 0 else 0.0
            for j in range(3):
                rotations[bone, i, j] = local[i, j]
    return rotations, joints


@kernel
def set_bone(pose: Pose, bone: int, vector: Vector) -> None:
    pose[bone, 0], pose[bone, 1], pose[bone, 2] = vector[0], vector[1], vector[2]


@kernel
def orient(pose: Pose, rotations: Rotations, bone: int, wanted: Matrix) -> None:
    """Gives `bone` the global rotation `wanted`."""
    frame = CHEST if bone in (ARM, ARM + RIGHT) else PARENTS[bone]
    set_bone(pose, bone, vector_from_matrix(compose(rotations[frame].T.copy(), wanted)))


@kernel
def reach(pose: Pose, offsets: Joints, bone: int, target: Vector, pole: Vector) -> None:
    """Bends the limb starting at `bone` so that it ends at `target`, its elbow or knee pointing along `pole`."""
    upper, lower = (
        math.sqrt(dot(offsets[bone + 1], offsets[bone + 1])),
        math.sqrt(dot(offsets[bone + 2], offsets[bone + 2])),
    )
    for _ in range(2):  # The collarbone moves the shoulder in answer to the first pass.
        rotations, joints = forward(pose, offsets)
        line = target - joints[bone]
        span = min(max(math.sqrt(dot(line, line)), 0.27 * (upper + lower)), 0.9995 * (upper + lower))
        line = unit(line)
        out = unit(pole - line * dot(line, pole))
        cosine = min((upper**2 + span**2 - lower**2) / (2 * upper * span), 1.0)
        direction = line * cosine + out * math.sqrt(1 - cosine**2)
        orient(pose, rotations, bone, limb_rotation(bone, direction, np.cross(out, line)))
        bend = math.acos((span**2 - upper**2 - lower**2) / (2 * upper * lower))
        set_bone(pose, bone + 1, hinge_axis(bone) * bend)


@kernel
def _swing(pose: Pose, rotations: Rotations, bone: int, axis: Vector, angle: float) -> None:
    v = unit(axis) * angle
    orient(pose, rotations, bone, compose(matrix_from_vector(v[0], v[1], v[2]), rotations[bone]))


@kernel
def settle(pose: Pose, offsets: Joints, bone: int, level: float, drop: bool) -> None:
    """Swings a limb up until it clears the height `level` or, with `drop`, also down until it touches it."""
    for _ in range(6):
        rotations, joints = forward(pose, offsets)
        lowest = bone + 1 if joints[bone + 1, 1] < joints[bone + 2, 1] else bone + 2
        gap, lever = level - joints[lowest, 1], joints[lowest] - joints[bone]
        if abs(gap) < 0.005 or (gap < 0 and not drop):
            return
        angle = min(max(gap / max(math.hypot(lever[0], lever[2]), 0.05), -0.35), 0.35)
        _swing(pose, rotations, bone, np.array((-lever[2], 0.0, lever[0])), angle)


@kernel
def clear_trunk(pose: Pose, offsets: Joints, girth: Float[np.ndarray, "3 4"]) -> None:
    """Swings the arms out of the hips, chest and head, each an ellipsoid of three radii and a forward shift."""
    for bone in (ARM, ARM + RIGHT):
        for _ in range(10):
            rotations, joints = forward(pose, offsets)
            deepest, axis = 1.0, np.zeros(3)
            for k, trunk in enumerate((WAIST, SPINE, HEAD)):
                inverse = rotations[trunk].T.copy()
                for share in (0.0, 0.5, 1.0, 1.25):
                    point = joints[bone + 1] + share * (joints[bone + 2] - joints[bone + 1])
                    local = apply(inverse, point - joints[trunk])
                    local[2] -= girth[k, 3]
                    local /= girth[k, :3]
                    if dot(local, local) < deepest:
                        deepest = dot(local, local)
                        axis = np.cross(point - joints[bone], apply(rotations[trunk], local / girth[k, :3]))
            if deepest >= 1.0:
                break
            _swing(pose, rotations, bone, axis, 0.07)


@kernel
def _relative(parent: Matrix, child: Matrix) -> Vector:
    return vector_from_matrix(compose(parent.T.copy(), child))


@kernel
def retarget(
    positions: Float[np.ndarray, "frames 22 3"], rotations: Float[np.ndarray, "frames 22 3 3"]
) -> tuple[Float[np.ndarray, "frames 22 3"], Float[np.ndarray, "frames"]]:
    """Poses and headings from another skeleton's global joints, and their rotations from its T-pose.

    Each limb's two directions are matched. Its hinge axis is theirs or, where it is straight, the other skeleton's.
    """
    poses, headings = np.zeros(positions.shape), np.zeros(len(positions))
    for f in range(len(positions)):
        pose, at, turned = poses[f], positions[f], rotations[f]
        headings[f] = math.atan2(-turned[0, 2, 0], turned[0, 0, 0])
        set_bone(pose, 0, _relative(turn(headings[f], 0.0, 0.0), turned[0]))
        for bone in (WAIST, SPINE, CHEST):
            set_bone(pose, bone, _relative(turned[0], turned[CHEST]) / 3)
        for bone in (NECK, HEAD):
            set_bone(pose, bone, _relative(turned[CHEST], turned[HEAD]) / 2)
        for bone in LIMB_STARTS:
            upper, lower = unit(at[bone + 1] - at[bone]), unit(at[bone + 2] - at[bone + 1])
            bent, own = np.cross(upper, lower), apply(turned[bone], hinge_axis(bone))
            sine = math.sqrt(dot(bent, bent))
            straight = max(0.0, 1 - sine / 0.35) if dot(upper, lower) > 0 else 0.0
            hinge = own if straight > 0 and dot(bent, own) < 0 else unit(bent + 0.35 * straight * own)
            first = limb_rotation(bone, upper, hinge)
            second = limb_rotation(bone, lower, hinge)
            set_bone(pose, bone, _relative(turned[CHEST if bone in (ARM, ARM + RIGHT) else 0], first))
            set_bone(pose, bone + 1, _relative(first, second))
            end = _relative(turned[bone + 1], turned[bone + 2])
            set_bone(pose, bone + 2, unit(end) * min(math.sqrt(dot(end, end)), 0.9))
    return poses, headings
