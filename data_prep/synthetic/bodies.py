"""The baked bodies: their shapes, their clothes, and skinning."""

import dataclasses
import functools
import math
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from data_prep.synthetic import rig
from data_prep.synthetic.bake import CHILD_EVERY, FORMAT_VERSION
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.rig import ARM, FOOT, FOREARM, HAND, HEAD, RIGHT, SHIN, THIGH, kernel
from refinet_jax.errors import InputError

BAKED = Path(__file__).with_name("bodies.npz")
HELD_OUT = 80
"""The last bodies are kept for testing."""

# The baked points that follow the joints: nose, eyes and ears on the head, then toes and heels on the feet.
_POINT_BONES = np.array([HEAD] * 5 + [FOOT, FOOT + RIGHT] * 3)
_LIMB_JOINTS = np.array([bone + side for bone in (ARM, FOREARM, HAND, THIGH, SHIN, FOOT) for side in (0, RIGHT)])
# The skin of these bones is painted as cloth, so that somebody with no outfit wears tight sportswear.
_UNDER_LEOTARD = np.array(
    [bone.endswith(("pelvis", "waist", "spine", "chest", "collar", "thigh")) for bone in rig.BONES]
)
_SKIN_TONES = np.array([(0.95, 0.78, 0.68), (0.33, 0.21, 0.15)])

Vertices = Float[np.ndarray, "V 3"]


@dataclasses.dataclass(frozen=True)
class Body:
    """A body's skeleton and measurements."""

    number: int
    joints: rig.Joints
    """In the baked rest pose."""
    points: Float[np.ndarray, "11 3"]
    to_t_pose: rig.Rotations
    offsets: rig.Joints
    """Each joint from its parent, in the T-pose."""
    girth: Float[np.ndarray, "3 4"]
    """See `rig.clear_trunk`."""
    height: float
    arm: float
    leg: float


@dataclasses.dataclass(frozen=True)
class Figure:
    """A dressed body at rest. The bare skin comes first among the vertices, then whatever else can bear weight."""

    body: Body
    vertices: Vertices
    source: Int[np.ndarray, "V"]
    """Where each vertex stands in the baked arrays."""
    faces: Int[np.ndarray, "F 3"]
    solid: int
    """How many vertices can bear weight."""
    hair: int
    """The faces from this one on are hair."""
    colors: Float[np.ndarray, "F 3"]


class Wardrobe:
    """All the baked bodies, clothes and hair."""

    def __init__(self, path: Path = BAKED) -> None:
        with np.load(path) as file:
            baked = dict(file)
        if baked.get("version") != FORMAT_VERSION:
            raise InputError(f"{path} has format {baked.get('version')}, not {FORMAT_VERSION}: bake it again")
        self.codes, self.mean, self.bones = baked["codes"], baked["mean"], baked["bones"]
        self.basis = np.ascontiguousarray(baked["basis"].transpose(1, 2, 0) * baked["basis_unit"], np.float32)
        self.normals, self.weights = baked["normals"].astype(np.float32), baked["weights"].astype(np.float32)
        self.weights /= self.weights.sum(axis=1, keepdims=True)
        names = [str(name) for name in baked["names"]]
        indices = np.split(np.arange(len(self.bones)), np.cumsum(baked["vertex_counts"])[:-1])
        faces = np.split(baked["faces"].astype(np.int32), np.cumsum(baked["face_counts"])[:-1])
        self.indices, self.faces = dict(zip(names, indices, strict=True)), dict(zip(names, faces, strict=True))
        self.covers = dict(zip(names, baked["covers"], strict=True))
        self.kinds = {n.split("/")[0]: [m for m in names if m.startswith(n.split("/")[0])] for n in names}
        self.skin_bones = self.bones[self.indices["body/skin"], 0]
        self.body = functools.cache(self._measure)

    def numbers(self, held_out: bool) -> range:
        return range(len(self.codes))[-HELD_OUT:] if held_out else range(len(self.codes) - HELD_OUT)

    def _measure(self, number: int) -> Body:
        skin = _shape(self.indices["body/skin"], self.mean, self.basis, self.codes[number])
        marks = _shape(np.arange(len(self.bones), len(self.mean)), self.mean, self.basis, self.codes[number])
        joints, points = np.split(marks.astype(float), [len(rig.BONES)])
        to_t_pose = np.tile(np.eye(3), (len(joints), 1, 1))
        for side, _ in rig.SIDES:
            for bone, ends in ((ARM + side, 3), (THIGH + side, 1)):
                upper, lower = np.diff(joints[bone : bone + 3], axis=0)
                hinge = np.cross(upper, lower) if bone == ARM + side else rig.hinge_axis(bone)
                to_t_pose[bone] = rig.limb_rotation(bone, upper, hinge).T
                to_t_pose[bone + 1 : bone + 1 + ends] = rig.limb_rotation(bone, lower, hinge).T
        offsets = np.einsum("bij,bj->bi", to_t_pose[rig.PARENTS], joints - joints[rig.PARENTS])
        height, girth = float(np.ptp(skin[:, 1])), []
        for bone, group in ((rig.WAIST, (0, 1)), (rig.SPINE, (2, 3)), (HEAD, (HEAD,))):
            part = skin[np.isin(self.skin_bones, group)] - joints[bone]
            low, high = np.percentile(part, (2, 98), axis=0)
            tall = high[1] if bone == HEAD else 0.19 * height
            girth.append([high[0] + 0.02, tall, (high[2] - low[2]) / 2 + 0.025, (high[2] + low[2]) / 2])
        arm, leg = (float(np.linalg.norm(offsets[bone + 1 : bone + 3], axis=1).sum()) for bone in (ARM, THIGH))
        return Body(number, joints, points, to_t_pose, offsets, np.array(girth), height, arm, leg)

    def dress(self, number: int, dice: Dice, outfit: list[str] | None = None) -> Figure:
        """Body `number` in the named parts, or else in random ones: tight or loose, and creased."""
        loose = dice.pick({0.004: 5, 0.011: 3.5, 0.021: 1.4, 0.036: 0.6})
        if outfit is None:
            odds = {"shoes": 0.8, "outfit": 0.85, "skirt": 0.5 if loose > 0.03 else 0.08, "hat": 0.04, "hair": 0.85}
            child = number % CHILD_EVERY == CHILD_EVERY - 1
            odds["outfit"] = 1.0 if child else odds["outfit"]
            outfit = [dice.choice(self.kinds[kind]) for kind, odd in odds.items() if dice.chance(odd)]
        body, covered = self.body(number), np.logical_or.reduce([self.covers[n] for n in ("body/skin", *outfit)])
        vertices, faces, colors, start, solid = [], [], [], 0, 0
        for name in ("body/skin", *outfit):
            kind, indices = name.split("/")[0], self.indices[name]
            slack = {"body": 0.002, "shoes": 0.004, "hair": dice.uniform(0, 0.012), "hat": 0.005}.get(kind, loose)
            # Thickness by bone is the same on both sides; the waves on top of it are folds.
            thickness = slack * body.height / 1.7 * dice.arrays.uniform(0.3, 1.7, len(rig.BONES))
            thickness[rig.COLLAR + RIGHT :] = thickness[rig.COLLAR : rig.COLLAR + RIGHT]
            folds = 0.0 if kind in ("body", "shoes", "hat") else dice.uniform(0.001, 0.003) + 0.12 * slack
            waves = dice.arrays.normal(0, 22, (4, 4))
            part = _shape(indices, self.mean, self.basis, self.codes[number])
            _inflate(part, indices, self.normals, self.bones, self.weights, thickness, waves, folds)
            vertices.append(part)
            faces.append((self.faces[name][~covered] if kind == "body" else self.faces[name]) + np.int32(start))
            colors.append(self._colors(name, faces[-1] - start, dice))
            start += len(indices)
            solid = start if kind in ("body", "shoes") else solid
        source = np.concatenate([self.indices[name] for name in ("body/skin", *outfit)])
        all_faces = np.concatenate(faces)
        hair = len(all_faces) - (len(faces[-1]) if name.startswith("hair") else 0)
        return Figure(body, np.concatenate(vertices), source, all_faces, solid, hair, np.concatenate(colors))

    def _colors(self, name: str, faces: Int[np.ndarray, "F 3"], dice: Dice) -> Float[np.ndarray, "F 3"]:
        colors = np.empty((len(faces), 3), np.float32)
        if name.startswith("body"):
            colors[:] = _SKIN_TONES[0] + dice.random() * (_SKIN_TONES[1] - _SKIN_TONES[0])
            colors[_UNDER_LEOTARD[self.skin_bones[faces[:, 0]]]] = dice.color()
        elif name.startswith("hair"):
            colors[:] = np.multiply((1, 0.75, 0.5), dice.uniform(0.05, 0.6))
        else:
            colors[:] = dice.color()
            if name.startswith("outfit"):
                colors[self.mean[self.indices[name][0] + faces[:, 0], 1] < 0.04] = dice.color(0.1, 0.5)
        return colors

    def skin(self, figure: Figure, pose: rig.Pose) -> tuple[Vertices, Float[np.ndarray, "26 3"]]:
        """The posed vertices and BODY26 joints, with the pelvis at the origin."""
        body = figure.body
        rotations, joints = rig.forward(pose, body.offsets)
        rotations = rotations @ body.to_t_pose
        shifts = joints - np.einsum("bij,bj->bi", rotations, body.joints)
        points = np.einsum("pij,pj->pi", rotations[_POINT_BONES], body.points) + shifts[_POINT_BONES]
        labels = np.concatenate([points[:5], joints[_LIMB_JOINTS], np.empty((3, 3)), points[5:]])
        labels[17:20] = (labels[[3, 5, 11]] + labels[[4, 6, 12]]) / 2
        return _skin(figure.vertices, figure.source, self.bones, self.weights, rotations, shifts), labels


@functools.cache
def wardrobe() -> Wardrobe:
    return Wardrobe()


@kernel
def _shape(
    indices: Int[np.ndarray, "V"], mean: Vertices, basis: Float[np.ndarray, "all 3 K"], code: Float[np.ndarray, "K"]
) -> Vertices:
    out = np.empty((len(indices), 3), np.float32)
    for i, v in enumerate(indices):
        for axis in range(3):
            total = mean[v, axis]
            for k in range(len(code)):
                total += basis[v, axis, k] * code[k]
            out[i, axis] = total
    return out


@kernel
def _inflate(
    vertices: Vertices,
    indices: Int[np.ndarray, "V"],
    normals: Float[np.ndarray, "all 3"],
    bones: Int[np.ndarray, "all 4"],
    weights: Float[np.ndarray, "all 4"],
    thickness: Float[np.ndarray, "22"],
    waves: Float[np.ndarray, "n 4"],
    folds: float,
) -> None:
    for i, v in enumerate(indices):
        amount = 0.0
        for k in range(bones.shape[1]):
            amount += weights[v, k] * thickness[bones[v, k]]
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        for k in range(len(waves) if folds > 0 else 0):
            amount += folds * math.sin(waves[k, 0] * x + waves[k, 1] * y + waves[k, 2] * z + waves[k, 3])
        for axis in range(3):
            vertices[i, axis] += max(amount, 0.0) * normals[v, axis]


@kernel
def _skin(
    vertices: Vertices,
    source: Int[np.ndarray, "V"],
    bones: Int[np.ndarray, "all 4"],
    weights: Float[np.ndarray, "all 4"],
    rotations: rig.Rotations,
    shifts: rig.Joints,
) -> Vertices:
    out = np.zeros((len(vertices), 3))
    for i, v in enumerate(source):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        for k in range(bones.shape[1]):
            b, weight = bones[v, k], weights[v, k]
            for a in range(3 if weight > 0 else 0):
                moved = rotations[b, a, 0] * x + rotations[b, a, 1] * y + rotations[b, a, 2] * z + shifts[b, a]
                out[i, a] += weight * moved
    return out
