"""Made-up people in motion, and both forms of tracking behind one call."""

import numpy as np
import pytest

import refinet_jax as rj
from refinet_jax.geometry.skeletons import ITOP15

SIGMA = 0.035
NOISE = 0.01
both_forms = pytest.mark.parametrize("form", ["live", "file"])
WRIST, ELBOW, SHOULDER = ITOP15.indices(["left_wrist", "left_elbow", "left_shoulder"])


def body(at=(0, 0, 3), swing=0.0, turn=0.0, size=1.0):
    """Someone facing the camera, `swing` radians into a stride, and turned by `turn` about the vertical."""
    places = {"head": (0, -0.75, 0), "neck": (0, -0.5, 0), "torso": (0, -0.25, 0)}
    for side, sign in (("left", 1), ("right", -1)):
        arm, leg = (np.array([0, np.cos(swing), way * np.sin(swing)]) for way in (sign, -sign))
        shoulder, hip = np.array([0.19 * sign, -0.5, 0]), np.array([0.1 * sign, 0, 0])
        places |= {f"{side}_{part}": shoulder + 0.3 * i * arm for i, part in enumerate(("shoulder", "elbow", "wrist"))}
        places |= {f"{side}_{part}": hip + 0.42 * i * leg for i, part in enumerate(("hip", "knee", "ankle"))}
    cos, sin = np.cos(turn), np.sin(turn)
    return size * np.array([places[name] for name in ITOP15.joints]) @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]] + at


def walk(times, start=(-1, 0, 3), speed=1.0, pace=1.0, size=1.0):
    """Someone going along x, seen from the side."""
    turn = np.sign(speed) * np.pi / 2
    swings = 0.5 * np.sin(2 * np.pi * pace * times)
    return np.array([body(np.add(start, (speed * t, 0, 0)), s, turn, size) for t, s in zip(times, swings, strict=True)])


def still(count, **pose):
    return np.tile(body(**pose), (count, 1, 1))


def noisy(xyz, seed=0):
    return xyz + np.random.default_rng(seed).normal(0, NOISE, xyz.shape)


def poses(people, sigma=SIGMA, joints=ITOP15.joints):
    xyz = np.array(people, np.float32).reshape(-1, len(joints), 3)
    known = ~np.isnan(xyz[..., 0])
    return rj.Poses(xyz, np.where(known, sigma, np.nan), joints, np.arange(len(xyz)), known)


def follow(form, frames, times=None):
    """Each frame's tracked poses, at 30 fps unless `times` say otherwise. A frame is `Poses`, or people's joints."""
    frames = [frame if isinstance(frame, rj.Poses) else poses(frame) for frame in frames]
    times = np.arange(len(frames)) / 30 if times is None else times
    if form == "live":
        return list(map(rj.Tracker(), frames, times))
    return [tracked for _, _, tracked in rj.track(zip(range(len(frames)), times, frames, strict=True))]


def alone(form, frames, times=None):
    """The path of a lone person, who must have id 0 throughout."""
    tracked = follow(form, frames, times)
    assert [frame.ids.tolist() for frame in tracked] == [[0]] * len(frames)
    return np.array([frame.xyz[0] for frame in tracked])


def apart(a, b):
    return np.linalg.norm(a - b, axis=-1)
