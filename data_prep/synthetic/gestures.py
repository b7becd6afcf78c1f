"""The moves from which poses are made by rule, and what arms do."""

import math

import numpy as np

from data_prep.synthetic import rig
from data_prep.synthetic.bodies import Body
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.rig import ARM, CHEST, FOOT, FOREARM, HAND, HEAD, RIGHT, SHIN, SIDES, THIGH, Triple

# Ranges of an arm's elevation, heading, twist and elbow bend: see `Poser.arm`.
_ARM_RANGES = {
    "hanging": ((0.08, 0.3), (-0.6, 0.9), (-0.7, 0.2), (0.05, 0.6)),
    "apart": ((0.3, 1.8), (-0.25, 0.5), (-0.5, 0.8), (0.0, 0.45)),
    "carrying": ((0.05, 0.7), (-0.5, 1.6), (-0.9, 0.4), (0.9, 2.3)),
    "waving": ((0.7, 1.9), (-0.1, 0.9), (0.8, 1.7), (0.8, 2.2)),
    "overhead": ((2.1, 3.0), (0.0, 1.3), (0.8, 1.7), (0.0, 1.3)),
    "forward": ((0.8, 2.0), (1.0, 1.9), (-0.6, 1.3), (0.0, 0.9)),
    "guarding": ((0.3, 1.3), (0.9, 1.7), (0.0, 1.2), (1.7, 2.5)),
    "across": ((0.6, 1.7), (1.6, 2.3), (-0.5, 0.5), (0.2, 1.7)),
    "throwing": ((1.3, 2.6), (-0.4, 0.8), (1.4, 2.3), (0.9, 2.3)),
    "back": ((0.3, 1.1), (-1.5, -0.5), (-0.9, 0.2), (0.0, 1.6)),
    "any": ((0.1, 2.9), (-0.4, 2.0), (-0.9, 1.7), (0.0, 2.5)),
}
_ONE_ARM = {"hanging": 22, "apart": 9, "carrying": 8, "waving": 8, "overhead": 7, "forward": 10, "guarding": 4}
_ONE_ARM |= {"across": 4, "throwing": 3, "back": 3, "any": 12, "head": 3, "face": 3, "hip": 4, "chest": 3}
_ONE_ARM |= {"behind": 1, "thigh": 2}
_SEATED = _ONE_ARM | {"hanging": 8, "thigh": 35, "carrying": 20}


class Poser:
    """Builds one pose for one body. A side is an entry of `rig.SIDES`; angles are radians."""

    def __init__(self, dice: Dice, body: Body) -> None:
        self.dice, self.body = dice, body
        self.pose = np.zeros((len(rig.BONES), 3))
        self.busy: set[int] = set()
        """The sides whose arm is placed already."""
        self.level: float | None = None
        """The height, from the pelvis, of a surface that the arms must stay above."""

    def joints(self) -> rig.Joints:
        return rig.forward(self.pose, self.body.offsets)[1]

    def trunk(self, pitch: float, bow: float, twist: float, lean: float, roll: float = 0.0) -> None:
        """Tilts the pelvis, and bends the spine above it. The head makes up for some of both."""
        self.pose[0] = rig.vector_from_matrix(rig.turn(0.0, pitch, roll))
        self.pose[rig.WAIST : CHEST + 1] = bow / 3, twist / 3, lean / 3
        self.pose[rig.NECK : HEAD + 1, 0] = max(-0.4, -self.dice.uniform(0, 0.4) * (pitch + bow))

    def reach(self, bone: int, target: Triple | rig.Vector, pole: Triple | rig.Vector) -> None:
        rig.reach(self.pose, self.body.offsets, bone, np.array(target, float), np.array(pole, float))

    def plant(self, side: int, sign: int, x: float, below: float, z: float, splay: float = 0.15) -> None:
        """Stands a foot flat at a place given from the pelvis, in leg lengths."""
        leg, yaw = self.body.leg, sign * (splay + self.dice.gauss(0, 0.1))
        self.reach(THIGH + side, (x * leg, -below * leg, z * leg), (math.sin(yaw), 0.15, math.cos(yaw)))
        rotations, _ = rig.forward(self.pose, self.body.offsets)
        rig.orient(self.pose, rotations, FOOT + side, rig.turn(yaw, 0.0, 0.0))
        self.pose[FOOT + side, 0] = max(self.pose[FOOT + side, 0], -0.65)

    def prop(self, side: int, sign: int, wrist: Triple) -> None:
        """Leans on a hand."""
        self.reach(ARM + side, wrist, (sign * 0.6, 0.2, -1))
        self.pose[HAND + side] = 0, 0, sign * 1.1
        self.busy.add(side)

    def leg(self, side: int, sign: int, hip: float, out: float, twist: float, knee: float, point: float) -> None:
        swing = rig.compose(rig.turn(0.0, -hip, sign * out), rig.turn(sign * twist, 0.0, 0.0))
        self.pose[THIGH + side] = rig.vector_from_matrix(swing)
        self.pose[SHIN + side], self.pose[FOOT + side] = (knee, 0, 0), (point, 0, 0)

    def arm(self, side: int, sign: int, elevation: float, heading: float, twist: float, elbow: float) -> None:
        """Raises a hanging arm by `elevation`, sideways at heading 0 and forwards at a quarter turn.

        A positive `twist` turns the bent forearm outwards and, on a raised arm, upwards.
        """
        hanging = rig.turn(sign * (twist - max(math.sin(heading), 0) * min(elevation, 1.5)), 0.0, -sign * math.pi / 2)
        lift = rig.matrix_from_vector(-elevation * math.sin(heading), 0.0, sign * elevation * math.cos(heading))
        self.pose[ARM + side] = rig.vector_from_matrix(rig.compose(lift, hanging))
        self.pose[FOREARM + side] = 0, -sign * elbow, 0

    def stride(self, phase: float, vigour: float) -> None:
        """One moment of a walk."""
        for side, sign in SIDES:
            swing, lift = sign * math.sin(phase), max(0.0, sign * math.cos(phase + 0.5)) ** 2
            self.leg(side, sign, vigour * (0.1 + 0.33 * swing + 0.2 * lift), 0.02, 0.1, vigour * (0.1 + 0.95 * lift), 0)
            self.arm(side, sign, 0.2 + 0.1 * vigour * swing**2, -swing, -0.2, 0.35 - 0.2 * swing)

    def copy_arms(self, other: rig.Pose) -> None:
        for side, _ in SIDES:
            if side not in self.busy:
                self.pose[ARM + side : HAND + side + 1] = other[ARM + side : HAND + side + 1]

    def gesture(self, seated: bool = False) -> None:
        """Gives the free arms something to do: together, alike, or each its own."""
        d, odds = self.dice, _SEATED if seated else _ONE_ARM
        mode = d.pick({"own": 55, "alike": 29, "joined": 11, "crossed": 5})
        if mode == "joined" and not self.busy:
            return self._join_hands()
        name, shares = d.pick(odds), [d.random() for _ in range(4)]
        for side, sign in SIDES:
            if mode != "alike":
                name, shares = "crossed" if mode == "crossed" else d.pick(odds), [d.random() for _ in range(4)]
            if side in self.busy:
                continue
            if name not in _ARM_RANGES:
                self._touch(side, sign, name)
                continue
            ranges = zip(_ARM_RANGES[name], shares, strict=True)
            self.arm(side, sign, *(low + share * (high - low) for (low, high), share in ranges))
            if name == "hanging" and self.level is None:
                self._dangle(side, sign)
            self.pose[HAND + side, 0] = d.uniform(-1.0, 0.6)

    def _dangle(self, side: int, sign: int) -> None:
        """Lets gravity have the arm of somebody who bends over."""
        rotations, joints = rig.forward(self.pose, self.body.offsets)
        if rotations[CHEST, 2, 1] > 0.4:
            down = np.array((sign * 0.1, -self.dice.uniform(0.85, 1), self.dice.uniform(-0.1, 0.3)))
            self.reach(ARM + side, joints[ARM + side] + down * self.body.arm, (sign * 0.5, 0, -1))

    def _join_hands(self) -> None:
        """Clapping, or holding a ball, a box or a bat."""
        d = self.dice
        rotations, joints = rig.forward(self.pose, self.body.offsets)
        middle = rig.turn(d.gauss(0, 0.55), d.uniform(-1.3, 1.2), 0.0)[:, 2] * d.uniform(0.5, 0.92) * self.body.arm
        gap, shoulders = d.choice((0.04, d.uniform(0.04, 0.25))), (joints[ARM] + joints[ARM + RIGHT]) / 2
        for side, sign in SIDES:
            wrist = shoulders + rotations[CHEST] @ (middle + np.array((sign * gap, 0, 0)))
            self.reach(ARM + side, wrist, rotations[CHEST] @ (sign * d.uniform(0.3, 1.2), -1, -0.2))

    def _touch(self, side: int, sign: int, place: str) -> None:
        """Puts a hand on the body."""
        d, size = self.dice, self.body.height / 1.7
        rotations, joints = rig.forward(self.pose, self.body.offsets)
        hips, chest, _ = self.body.girth
        front = chest[2] + chest[3]
        # The bone that the wrist goes by, its place from that bone's joint, and where the elbow points.
        bone, wrist, elbow = {
            "head": (HEAD, (0.12, d.uniform(0.02, 0.18), d.uniform(-0.1, 0.06)), (1, 0.2, d.uniform(-0.1, 0.9))),
            "face": (HEAD, (d.uniform(0.02, 0.11), d.uniform(-0.14, 0), 0.14), (d.uniform(0, 0.8), -1, 0.4)),
            "hip": (rig.PELVIS, (hips[0] + 0.04, d.uniform(0.03, 0.17), 0.03), (1, 0, -d.uniform(0.1, 0.8))),
            "chest": (rig.SPINE, (d.uniform(-0.05, 0.1), d.uniform(-0.1, 0.2), front + 0.02), (1, -0.8, 0.2)),
            "crossed": (rig.SPINE, (-0.08, 0.04 + 0.03 * sign, front + 0.03 + 0.02 * sign), (0.7, -0.8, 0.7)),
            "behind": (rig.PELVIS, (0.07, d.uniform(0, 0.15), hips[3] - hips[2] - 0.03), (1, 0, -0.6)),
            "thigh": (THIGH + side, (d.uniform(-0.04, 0.06), -d.uniform(0.08, 0.32) * size, 0.11), (0.7, -0.5, -0.7)),
        }[place]
        target = joints[bone] + rotations[bone] @ np.multiply(wrist, (sign, 1, 1))
        self.reach(ARM + side, target, rotations[CHEST] @ np.multiply(elbow, (sign, 1, 1)))
