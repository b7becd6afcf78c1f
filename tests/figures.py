"""A stick figure made of balls, rendered exactly, for tests that need labelled depth and no renderer."""

import numpy as np

from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import ITOP15
from refinet_jax.records import Layout, Record, stack

CAMERA = Camera(100.0, 102.0, 47.5, 39.0, 96, 80)
RADIUS = 0.09
_RIGHT = {
    "shoulder": (-0.2, -0.5),
    "elbow": (-0.42, -0.3),
    "wrist": (-0.6, -0.1),
    "hip": (-0.12, 0.0),
    "knee": (-0.16, 0.4),
    "ankle": (-0.2, 0.8),
}
_PLACES = {"head": (0, -0.75), "neck": (0, -0.5), "torso": (0, -0.25)}
_PLACES |= {f"right_{part}": place for part, place in _RIGHT.items()}
_PLACES |= {f"left_{part}": (-x, y) for part, (x, y) in _RIGHT.items()}


def render(joints, camera=CAMERA):
    """The depth in millimetres of a ball at each joint."""
    columns, rows = np.meshgrid(np.arange(camera.width), np.arange(camera.height))
    rays = np.stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(rows.shape)], axis=-1)
    a, b = np.square(rays).sum(axis=-1, keepdims=True), rays @ joints.T
    room = b * b - a * (np.square(joints).sum(axis=-1) - RADIUS**2)
    z = np.where(room > 0, (b - np.sqrt(np.abs(room))) / a, np.inf).min(axis=-1)
    return np.where(np.isfinite(z), np.rint(1000 * z), 0).astype(np.uint16)


def record(number):
    random = np.random.default_rng(number)
    joints = np.array([(*_PLACES[joint], 2.8) for joint in ITOP15.joints])
    joints = (joints + random.normal(0, 0.02, joints.shape) + random.normal(0, 0.06, 3)).astype(np.float32)
    visible = random.random(len(joints)) > 0.15
    return Record(
        depth=render(joints),
        intrinsics=CAMERA.intrinsics,
        joints=joints,
        visible=visible,
        frame=number,
        clip=0,
        subject=0,
    )


def keypoints(joints, camera=CAMERA):
    pixels = joints[..., :2] / joints[..., 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    return np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1)


class Figures:
    """A `records.Source` in memory."""

    def __init__(self, count=16, skeleton=ITOP15):
        self.layout = Layout(skeleton, CAMERA.height, CAMERA.width)
        self.all = stack([record(number) for number in range(count)])
        for key in ("joints", "visible"):
            self.all[key] = self.all[key][:, ITOP15.indices(skeleton.joints)]

    def __len__(self):
        return len(self.all["depth"])

    def batches(self, size, seed, start=0, rows=slice(None)):
        while True:
            drawn = np.random.default_rng([seed, start]).permutation(len(self))[np.arange(size) % len(self)]
            yield {key: values[drawn[rows]] for key, values in self.all.items()}
            start += 1
