"""Poses: motion capture, varied and mixed, and postures and gestures made by rule."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from data_prep.synthetic import rig
from data_prep.synthetic.bodies import Body
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.gestures import Poser
from data_prep.synthetic.motion import MotionLibrary
from data_prep.synthetic.rig import ARM, FOOT, HAND, HEAD, RIGHT, SHIN, SIDES, THIGH

# How far each bone's rotation vector is perturbed, in radians. Elbows and knees stay hinges.
_LIMB_JITTER = [(0.03, 0.07, 0.06), (0.1,) * 3, (0, 0.08, 0), (0.25, 0.12, 0.2), (0, 0, 0)]
_LIMB_JITTER += [(0.04, 0.08, 0.025), (0.04, 0, 0), (0.07, 0.1, 0.03)]
_JITTER = np.array([(0.03, 0, 0.02)] + [(0.035, 0.04, 0.025)] * 3 + [(0.1, 0.15, 0.06)] * 2 + _LIMB_JITTER * 2)


@dataclasses.dataclass(frozen=True)
class Posture:
    pose: rig.Pose
    kind: str
    """What the `pose` tag says."""
    support: str = "floor"
    """floor, seat, or bed."""
    clip: int = -1
    """The number of the motion file, or -1 for a pose made by rule."""


def _stand(p: Poser) -> None:
    d = p.dice
    p.trunk(d.gauss(0, 0.05), d.gauss(0.03, 0.12), d.gauss(0, 0.22), d.gauss(0, 0.1))
    width, stride = d.pick({0.11: 3, 0.17: 3, 0.27: 1.5, 0.42: 0.6, 0.02: 0.3}), d.gauss(0, 0.1)
    shift = d.gauss(0, 0.05)
    height = math.sqrt(1 - (abs(width - 0.12) + abs(shift)) ** 2 - stride**2) - d.expovariate(60) + 0.018
    for side, sign in SIDES:
        p.plant(side, sign, shift + sign * width, height, sign * stride + d.gauss(-0.02, 0.02))


def _walk(p: Poser) -> None:
    p.trunk(p.dice.uniform(0, 0.12), p.dice.gauss(0.03, 0.08), p.dice.gauss(0, 0.1), 0.0)
    p.stride(p.dice.uniform(0, math.tau), p.dice.uniform(0.6, 1.7))


def _squat(p: Poser) -> None:
    d = p.dice
    height = d.uniform(0.25, 0.9)
    p.trunk(d.uniform(0.1, 0.9) * (1.1 - height), d.uniform(0, 0.6), d.gauss(0, 0.25), d.gauss(0, 0.1))
    width = d.uniform(0.13, 0.42)
    for side, sign in SIDES:
        p.plant(side, sign, sign * width, height, d.uniform(0.15, 0.3) * (1.25 - height), splay=d.uniform(0.1, 0.6))


def _lunge(p: Poser) -> None:
    d = p.dice
    p.trunk(d.uniform(-0.05, 0.5), d.uniform(-0.1, 0.4), d.gauss(0, 0.35), d.gauss(0, 0.15))
    height, heading = d.uniform(0.5, 0.92), d.choice((0.0, 0.0, d.uniform(0, 1.6), 1.5))
    room = math.sqrt(1 - height**2)
    for (side, sign), far in zip(SIDES, (d.uniform(0.3, 0.7), -d.uniform(0.75, 1)), strict=True):
        p.plant(side, sign, sign * 0.12 + room * far * math.sin(heading), height, room * far * math.cos(heading))


def _bend(p: Poser) -> None:
    d = p.dice
    if d.chance(0.7):
        p.trunk(d.uniform(0.2, 1.25), d.uniform(0.2, 1.0), d.gauss(0, 0.3), d.gauss(0, 0.2))
    else:
        p.trunk(d.uniform(-0.2, 0.2), d.uniform(-0.5, 0.3), d.within(0.8), d.within(0.8))
    width, height = d.uniform(0.11, 0.35), d.uniform(0.85, 0.99)
    for side, sign in SIDES:
        p.plant(side, sign, sign * width, height, 0.14 * p.pose[0, 0] + d.gauss(0, 0.08))


def _kick(p: Poser) -> None:
    d = p.dice
    lift, heading = d.uniform(0.4, 1.9), d.pick({0.0: 3, 0.7: 1, 1.5: 1.5, 2.9: 1}) + d.gauss(0, 0.2)
    lean = lift * (d.uniform(0.5, 0.75) if heading > 2 else d.uniform(0.1, 0.45))
    p.trunk(-lean * math.cos(heading), d.uniform(-0.1, 0.4), d.gauss(0, 0.3), 0.0, roll=lean * math.sin(heading))
    p.plant(RIGHT, -1, -0.03, d.uniform(0.93, 1), d.gauss(0, 0.05))
    lift -= lean
    knee = d.uniform(0, 0.5) if d.chance(0.5) else d.uniform(0.5, 2.2)
    p.leg(0, 1, max(lift * math.cos(heading), -0.45), lift * math.sin(heading), d.gauss(0.1, 0.25), knee, 0.4)


def _kneel(p: Poser) -> None:
    d = p.dice
    hip = d.uniform(0, 1.15) if d.chance(0.6) else 0.0
    p.trunk(0.0, d.uniform(-0.1, 0.9), d.gauss(0, 0.25), d.gauss(0, 0.1))
    for side, sign in SIDES:
        p.leg(side, sign, hip, d.uniform(0, 0.25), 0.0, hip + 1.55, d.uniform(0.5, 1.1))
    if hip < 0.6 and d.chance(0.6):
        p.plant(0, 1, d.uniform(0.1, 0.3), 0.5 * math.cos(hip) - 0.02, d.uniform(0.25, 0.6))


def _crawl(p: Poser) -> None:
    """On hands and knees, or in a plank."""
    d, plank = p.dice, p.dice.chance(0.4)
    pitch = d.uniform(1.2, 1.5)
    p.trunk(pitch, d.uniform(-0.1, 0.2), d.gauss(0, 0.1), d.gauss(0, 0.1))
    for side, sign in SIDES:
        hip = d.uniform(0, 0.15) if plank else pitch + d.gauss(0, 0.25)
        p.leg(side, sign, hip, d.uniform(0, 0.2), 0.0, 0.05 if plank else hip + 1.5 - pitch, 0.0 if plank else 0.9)
    joints = p.joints()
    floor = joints[[SHIN, SHIN + RIGHT, FOOT, FOOT + RIGHT], 1].min() - (0.12 if plank else 0.02)
    for side, sign in SIDES:
        x, _, z = joints[ARM + side]
        p.prop(side, sign, (x + sign * d.uniform(0, 0.15), floor, z + d.uniform(-0.05, 0.25)))


def _sit(p: Poser) -> None:
    d = p.dice
    recline = d.uniform(-0.65, 0.15)
    p.trunk(recline, d.uniform(0, 0.45) + d.chance(0.25) * d.uniform(0.2, 0.7), d.gauss(0, 0.2), d.gauss(0, 0.1))
    height, width, ahead = d.uniform(0.4, 0.68), d.uniform(0.08, 0.35), d.uniform(0.3, 0.75)
    for side, sign in SIDES:
        p.plant(side, sign, sign * width + d.gauss(0, 0.04), height, ahead + d.gauss(0, 0.08), d.uniform(0, 0.5))
    if d.chance(0.18):
        p.leg(0, 1, 1.95 + recline, -0.3, d.uniform(0.2, 0.5), d.uniform(1.3, 1.7), 0.3)
    elif d.chance(0.06):
        p.leg(0, 1, 1.8 + recline, 0.3, 1.4, 1.75, 0.2)


def _sit_low(p: Poser) -> None:
    """On the floor or a bed: legs out, drawn up or crossed."""
    d = p.dice
    recline, crossed = d.uniform(-0.8, -0.1), d.chance(0.3)
    p.trunk(recline, d.uniform(0.1, 0.8), d.gauss(0, 0.25), d.gauss(0, 0.1))
    for side, sign in SIDES:
        if crossed:
            p.reach(
                THIGH + side, (-sign * 0.08 * p.body.leg, -0.04, d.uniform(0.25, 0.42) * p.body.leg), (sign, 0.35, 0.5)
            )
        else:
            ankle = sign * d.uniform(0.1, 0.4) * p.body.leg, -0.04, d.uniform(0.45, 1.15) * p.body.leg
            p.reach(THIGH + side, ankle, (sign * d.uniform(0, 0.7), 1, 0))
        if recline < -0.5 and d.chance(0.7):
            p.prop(side, sign, (sign * d.uniform(0.2, 0.35), -0.06, -d.uniform(0.15, 0.4)))
    p.level = -0.05


def _lie(p: Poser) -> None:
    d = p.dice
    roll = d.pick({0.0: 5, 1.5: 3, math.pi: 1.5})
    curl = d.uniform(0, 1.4) if roll == 1.5 else 0.0
    p.trunk(0.0, 0.3 * curl + d.chance(0.2) * d.uniform(0, 0.7) * (1 if roll < 2 else -0.6), d.gauss(0, 0.1), 0.0)
    flat = rig.compose(rig.turn(0.0, -math.pi / 2, 0.0), rig.turn(roll + d.gauss(0, 0.15), 0.0, 0.0))
    p.pose[0] = rig.vector_from_matrix(flat)
    p.level = -0.1 if roll == 1.5 else -0.05
    for side, sign in SIDES:
        knee = d.uniform(0.3, 2.0) if d.chance(0.4) else d.uniform(0, 0.2)
        hip = curl + d.uniform(0, 0.3) if roll else knee / 2
        p.leg(side, sign, hip, d.uniform(-0.05, 0.35), d.uniform(0, 0.5), knee + 0.5 * curl, d.uniform(0.2, 0.8))
        rig.settle(p.pose, p.body.offsets, THIGH + side, p.level, d.chance(0.85))


def _tumble(p: Poser) -> None:
    """A handstand, or some moment of a cartwheel."""
    d = p.dice
    roll = math.pi + d.gauss(0, 0.1) if d.chance(0.4) else d.uniform(1.5, math.pi)
    p.trunk(d.gauss(0, 0.15), d.gauss(0, 0.2), d.gauss(0, 0.15), 0.0, roll=roll)
    spread = d.uniform(0, 0.8) if roll > 2.8 else d.uniform(0.5, 1.0)
    for side, sign in SIDES:
        p.leg(side, sign, d.uniform(-0.2, 0.9), spread, 0.0, d.expovariate(2.5) % 2, 0.6)
        p.arm(side, sign, d.uniform(2.5, 3.0), d.uniform(0, 0.6), 1.2, d.uniform(0, 0.4))
        p.busy.add(side)


# Each rule's share, the tag that it gives (None: by the look of the pose), and its odds of each support.
_FLOOR = {"floor": 1.0}
_RULES: dict[Callable[[Poser], None], tuple[float, str | None, dict[str, float]]] = {
    _stand: (33, None, _FLOOR),
    _walk: (4, None, _FLOOR),
    _squat: (7, None, _FLOOR),
    _lunge: (5, None, _FLOOR),
    _bend: (7, None, _FLOOR),
    _kick: (6, None, _FLOOR),
    _kneel: (3, "kneeling", _FLOOR),
    _crawl: (2, "kneeling", _FLOOR),
    _sit: (20, "sitting", {"seat": 1.0}),
    _sit_low: (4, "sitting", {"floor": 0.7, "bed": 0.3}),
    _lie: (7, "lying", {"floor": 0.4, "bed": 0.6}),
    _tumble: (2, "upside down", _FLOOR),
}
_SHARES = {rule: share for rule, (share, _, _) in _RULES.items()}


def classify(pose: rig.Pose, body: Body) -> str:
    """Names a pose by its geometry."""
    joints = rig.forward(pose, body.offsets)[1] / body.leg
    upright, height = rig.unit(joints[rig.NECK])[1], -joints[:, 1].min()
    feet = joints[[FOOT, FOOT + RIGHT]]
    kinds = {
        "upside down": upright < -0.3 and feet[:, 1].max() > 0,
        "lying": abs(upright) < 0.5 and height < 0.3,
        "sitting": height < 0.2 or (height < 0.7 and upright > 0.7 and feet[:, 2].min() > 0.38),
        "crouching": height < 0.75,
        "bending": upright < 0.8,
        "leg raised": abs(feet[0, 1] - feet[1, 1]) > 0.35,
        "reaching": max(joints[HAND, 1], joints[HAND + RIGHT, 1]) > joints[HEAD, 1] - 0.1,
    }
    return next((kind for kind, fits in kinds.items() if fits), "standing")


def captured(pose: rig.Pose, body: Body, clip: int) -> Posture:
    """A frame of motion capture, with a seat if it needs one."""
    rig.clear_trunk(pose, body.offsets, body.girth)
    kind = classify(pose, body)
    seated = kind == "sitting" and rig.forward(pose, body.offsets)[1][FOOT, 1] < -0.35 * body.leg
    return Posture(pose, kind, "seat" if seated else "floor", clip)


def draw_posture(dice: Dice, body: Body, library: MotionLibrary | None) -> Posture:
    """A random pose for `body`: from the library a little under half of the time, if there is one."""
    p = Poser(dice, body)
    kind, support, clip = None, "floor", -1
    if library and dice.chance(0.42):
        p.pose, clip = library.draw(dice)
        if dice.chance(0.15):
            p.copy_arms(library.draw(dice)[0])
        elif dice.chance(0.2):
            p.busy |= {dice.choice((0, RIGHT))} if dice.chance(0.5) else set()
            p.gesture()
    else:
        rule = dice.pick(_SHARES)
        rule(p)
        _, kind, supports = _RULES[rule]
        support = dice.pick(supports)
        if library and dice.chance(0.15):
            p.copy_arms(library.draw(dice)[0])
        else:
            p.gesture(seated=kind == "sitting")
    p.pose += _JITTER * dice.arrays.standard_normal(_JITTER.shape) * dice.uniform(0.3, 1.2)
    for side, sign in SIDES:
        p.pose[rig.FINGERS + side, 2] = -sign * dice.uniform(0, 1.9)
        p.pose[rig.FOREARM + side, 1] = -sign * min(max(-sign * p.pose[rig.FOREARM + side, 1], -0.05), 2.6)
        p.pose[SHIN + side, 0] = min(max(p.pose[SHIN + side, 0], -0.05), 2.7)
        if p.level is not None:
            rig.settle(p.pose, body.offsets, ARM + side, p.level, kind == "lying" and dice.chance(0.7))
    pose = rig.mirror(p.pose) if dice.chance(0.5) else p.pose
    posture = captured(pose, body, clip)
    return Posture(pose, kind, support) if kind else posture
