"""A jointed figure that walks, in a room of flat surfaces. The room has y up, and the camera looks along -z."""

import numpy as np
from scipy.spatial.transform import Rotation

from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import BODY26
from refinet_jax.outputs import PoseWriter

CAMERA = Camera(110.0, 110.0, 79.5, 59.5, 160, 120)
_FACE = {"eye": (0.03, 0.02, 0.09), "ear": (0.08, 0, 0)}
_FOOT = {"big_toe": (-0.02, -0.06, 0.16), "small_toe": (0.04, -0.06, 0.13), "heel": (0, -0.06, -0.05)}


def _turn(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True)


def pose(skeleton=BODY26, phase=0.0, place=(0, -3), heading=0.0, lean=0.0, sit=0.0):
    """Faces +z at a heading of 0, with the lower ankle 7.5 cm up. Angles are degrees, but for the stride's phase."""
    trunk = _turn("x", lean)
    at = {"pelvis": np.zeros(3), "neck": trunk.apply([0, 0.52, 0])}
    at |= dict.fromkeys(("spine", "torso"), at["neck"] / 2) | {"head": trunk.apply([0, 0.72, 0])}
    at["nose"] = at["head"] + trunk.apply([0, -0.02, 0.11])
    for side, sign in (("left", 1), ("right", -1)):
        swing, limb = 20 * sign * np.sin(phase), {}
        limb["shoulder"], limb["hip"] = at["neck"] + (0.18 * sign, 0, 0), np.array([0.1 * sign, 0, 0])
        limb["elbow"] = limb["shoulder"] + _turn("x", swing).apply([0, -0.3, 0])
        limb["wrist"] = limb["elbow"] + _turn("x", swing - 50).apply([0, -0.26, 0])
        limb["knee"] = limb["hip"] + _turn("x", -swing - sit).apply([0, -0.43, 0])
        limb["ankle"] = limb["knee"] + _turn("x", -swing + abs(swing) / 2).apply([0, -0.43, 0])
        limb |= {part: at["head"] + trunk.apply(np.multiply(to, (sign, 1, 1))) for part, to in _FACE.items()}
        limb |= {part: limb["ankle"] + np.multiply(to, (sign, 1, 1)) for part, to in _FOOT.items()}
        at |= {f"{side}_{part}": point for part, point in limb.items()}
    rise = 0.075 - min(at["left_ankle"][1], at["right_ankle"][1])
    return _turn("y", heading).apply([at[joint] for joint in skeleton.joints]) + np.array([place[0], rise, place[1]])


def walking_away(skeleton=BODY26, frames=30, lean=0.0):
    return np.stack([pose(skeleton, 12 * t, (0.3, -2 - 2.5 * t), 180, lean) for t in np.linspace(0, 1, frames)])


def _room_from_camera(pitch, roll):
    return _turn("x", 180 - pitch) * _turn("z", roll)


def seen(points, pitch=0.0, height=1.3, roll=0.0):
    """The room's points in the frame of a camera that looks down by `pitch` degrees."""
    return (points - (0, height, 0)) @ _room_from_camera(pitch, roll).as_matrix()


FLOOR = ((-9, 0, -9), (9, 0, 9))
WALL = ((-9, 0, -5), (9, 9, -5))


def depth_of(surfaces, pitch=0.0, height=1.3, roll=0.0):
    """Noisy millimetres of rectangles that lie along the room's axes, each given by two corners."""
    pixels = np.stack(np.meshgrid(np.arange(CAMERA.width), np.arange(CAMERA.height)), axis=-1)
    rays = CAMERA.rays(pixels) @ _room_from_camera(pitch, roll).as_matrix().T
    depth, origin = np.full(rays.shape[:2], np.inf), np.array([0, height, 0])
    for low, high in np.array(surfaces, float).reshape(-1, 2, 3):
        flat = np.argmin(high - low)
        z = (low - origin)[flat] / rays[..., flat]
        hit = origin + z[..., None] * rays
        inside = (z > 0) & (hit > low - 1e-6).all(axis=-1) & (hit < high + 1e-6).all(axis=-1)
        depth = np.where(inside, np.minimum(depth, z), depth)
    depth = np.where(depth < 8, depth, 0) * np.random.default_rng(0).normal(1000, 4, depth.shape)
    return depth.astype(np.uint16)


def write(path, frames, skeleton=BODY26, depth=None, fps=30.0, **options):
    """Writes {frame: {person: joints}}, and returns the writer."""
    with PoseWriter(path, fps=fps, **options) as writer:
        for frame, people in frames.items():
            add(writer, frame, people, skeleton, depth)
    return writer


def add(writer, frame, people, skeleton=BODY26, depth=None, **more):
    xyz = np.reshape(list(people.values()), (-1, len(skeleton), 3))
    sigma = np.full(xyz.shape[:2], 0.03)
    writer.write(frame, skeleton.joints, xyz, sigma, ids=list(people), depth=depth, **{"camera": CAMERA} | more)


def alone(poses):
    return {frame: {0: xyz} for frame, xyz in enumerate(poses)}
