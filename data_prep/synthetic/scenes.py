"""Scenes: people, what they rest on, the room around them and the camera.

The world's frame has y up from the floor. The main subject stands at the origin, and the camera on the +z side.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from data_prep.synthetic import props, raster, rig
from data_prep.synthetic.bodies import Figure, wardrobe
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.poses import Posture
from data_prep.synthetic.props import BALL, BOX, CUSHION, ROD, SHEET, Props
from refinet_jax.geometry.skeletons import BODY26
from refinet_jax.records import MAX_OTHERS

PELVIS, NECK, HEAD = BODY26.indices(("pelvis", "neck", "head"))
_KNEES, _WRISTS = (BODY26.indices((f"left_{joint}", f"right_{joint}")) for joint in ("knee", "wrist"))
_CLUTTER_SHARES = {make: share for make, (share, _) in props.CLUTTER.items()}


@dataclasses.dataclass
class Actor:
    """A posed person. Vertices and joints are in the person's own frame, y up from the floor."""

    figure: Figure
    posture: Posture
    vertices: raster.Points
    joints: Float[np.ndarray, "26 3"]
    x: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    @classmethod
    def posed(cls, figure: Figure, posture: Posture, lift: float = 0.0) -> "Actor":
        """With the lowest part of the body `lift` above the floor."""
        vertices, joints = wardrobe().skin(figure, posture.pose)
        rise = lift - vertices[: figure.solid, 1].min()
        vertices[:, 1] += rise
        joints[:, 1] += rise
        return cls(figure, posture, vertices, joints)

    def in_world(self, points: raster.Points) -> raster.Points:
        return raster.transform(points, rig.turn(self.yaw, 0.0, 0.0), np.array((self.x, 0.0, self.z)))

    def skin_of(self, *bones: int) -> raster.Points:
        owners = wardrobe().skin_bones
        return self.vertices[: len(owners)][(owners == np.array(bones)[:, None]).any(axis=0)]

    @property
    def radius(self) -> float:
        return 0.9 if self.posture.kind == "lying" or self.posture.support == "bed" else 0.3


@dataclasses.dataclass(frozen=True)
class View:
    """A camera and where it stands."""

    position: rig.Vector
    rotation: rig.Matrix
    """From the world's axes to the camera's."""
    intrinsics: Float[np.ndarray, "4"]
    shape: tuple[int, int]

    @classmethod
    def aimed(
        cls, position: rig.Triple, pan: float, down: float, roll: float, intrinsics: np.ndarray, shape: tuple[int, int]
    ) -> "View":
        """With no pan it looks along -z."""
        rotation = np.ascontiguousarray((rig.turn(pan, -down, roll) * (1, -1, -1)).T)
        return cls(np.array(position), rotation, intrinsics.astype(np.float32).astype(float), shape)

    def from_world(self, points: raster.Points) -> raster.Points:
        return raster.transform(points, self.rotation, -rig.apply(self.rotation, self.position))


@dataclasses.dataclass
class Scene:
    """The first actor is the main subject."""

    actors: list[Actor]
    props: Props
    view: View
    light: rig.Vector


def furnish(p: Props, actor: Actor, seat: str | None = None) -> None:
    """Builds the seat or bed that the actor rests on, to fit."""
    d = p.dice
    p.move(actor.x, actor.z, actor.yaw, props.SUPPORT)
    if actor.posture.support == "seat":
        trunk = actor.skin_of(rig.PELVIS, rig.WAIST, rig.SPINE, rig.CHEST)
        top = max(float(trunk[:, 1].min()), 0.1)
        spine = actor.joints[NECK] - actor.joints[PELVIS]
        recline = min(max(math.atan2(-spine[2], spine[1]), 0.05), 0.6)
        back = (trunk[:, 2] + (trunk[:, 1] - top) * math.tan(recline)).min() - d.choice((0, 0, d.uniform(0, 0.12)))
        front = max(actor.joints[_KNEES, 2].min() - d.uniform(0.1, 0.2), 0.1)
        props.seat(p, seat or d.pick(props.SEATS), top, back, front, actor.figure.body.girth[0, 0] + 0.05, recline)
    elif actor.posture.support == "bed":
        low, high = actor.joints.min(axis=0), actor.joints.max(axis=0)
        top = actor.vertices[: actor.figure.solid, 1].min() + d.uniform(0.02, 0.06)
        width, length = max(high[0] - low[0], d.uniform(0.7, 1.7)), max(high[2] - low[2] + 0.35, 1.9)
        props.bed(p, top, (low[0] + high[0]) / 2, low[2] - 0.25 + length / 2, width, length)


def _accessorise(p: Props, actor: Actor) -> None:
    """Now and then, something in a hand or on the back, or a desk to sit at."""
    d = p.dice
    p.move(actor.x, actor.z, actor.yaw, props.HELD)
    if d.chance(0.07):
        x, y, z = actor.joints[d.choice(list(_WRISTS))]
        solid, size = d.choice(((BALL, (0.22, 0.22, 0.22)), (BOX, (0.3, 0.22, 0.06)), (ROD, (0.04, 0.8, 0.04))))
        p.add(solid, (x + d.within(0.08), y + d.within(0.1), z + 0.1), size, d.within(3), d.within(1.5))
    if actor.posture.kind == "standing" and d.chance(0.03):
        x, y, z = 0.65 * actor.joints[NECK] + 0.35 * actor.joints[PELVIS]
        p.add(CUSHION, (x, y, z - 0.19), (0.3, 0.42, 0.2))
    if actor.posture.support == "seat" and d.chance(0.22):
        ahead = d.uniform(0.62, 0.85)
        p.move(actor.x + ahead * math.sin(actor.yaw), actor.z + ahead * math.cos(actor.yaw), actor.yaw)
        props.table(p, actor.joints[_KNEES, 1].max() + d.uniform(0.13, 0.2), 0.7)


def _draw_view(d: Dice, actor: Actor, shape: tuple[int, int]) -> View:
    kind = d.pick({"ordinary": 65, "near": 9, "far": 9, "high": 10, "overhead": 7})
    joints = actor.in_world(actor.joints)
    low, high = joints.min(axis=0), joints.max(axis=0)
    centre = (low + high) / 2
    focal, height, away = d.uniform(250, 330), d.uniform(0.6, 2.0), d.uniform(1.8, 4.0)
    if kind != "ordinary":
        focal = math.exp(d.uniform(math.log(150), math.log(460 if kind == "far" else 340)))
    if kind in ("near", "far"):
        height, away = d.uniform(0.3, 2.0), d.uniform(0.8, 1.8) if kind == "near" else d.uniform(4, 6)
    elif kind == "high":
        height, away = d.uniform(2.0, 3.2), d.uniform(1.2, 4.0)
    elif kind == "overhead":
        height, away = high[1] + d.uniform(0.8, 2.2), d.uniform(0.0, 1.2)
    if kind != "overhead":
        away = max(away, high[2] - centre[2] + 0.5)
    rows, columns = shape
    focal *= max(shape) / 320
    half_tall, half_wide = math.atan(rows / 2 / focal), math.atan(columns / 2 / focal)
    down = math.atan2(height - centre[1], away)
    down = down * (d.uniform(0.4, 1.1) if kind == "ordinary" else 1) + d.gauss(0, 0.2 * half_tall)
    if kind != "overhead" and d.chance(0.9):  # People point a camera so that it sees the head.
        down = min(down, math.atan2(height - joints[HEAD, 1] - 0.15, away) + half_tall * d.uniform(0.75, 1))
    pan = d.gauss(0, 0.22 * half_wide) if d.chance(0.75) else d.within(half_wide)
    roll = d.gauss(0, 0.025 if d.chance(0.9) else 0.12)
    middle = (columns - 1) / 2 + d.gauss(0, 0.015 * columns), (rows - 1) / 2 + d.gauss(0, 0.02 * rows)
    intrinsics = np.array((focal, focal * d.gauss(1, 0.004), *middle))
    return View.aimed((centre[0], height, centre[2] + away), pan, down, roll, intrinsics, shape)


def _draw_yaw(d: Dice) -> float:
    return d.gauss(0, 0.35) if d.chance(0.52) else d.within(math.pi)


def _spot_in_view(d: Dice, view: View, nearest: float, farthest: float) -> tuple[float, float]:
    away = d.uniform(nearest, farthest)
    heading = math.atan2(-view.rotation[0, 2], view.rotation[0, 0]) + d.within(view.shape[1] / 2 / view.intrinsics[0])
    return view.position[0] - away * math.sin(heading), view.position[2] - away * math.cos(heading)


def _room(p: Props, view: View, taken: list[tuple[float, float, float]], cluttered: bool) -> None:
    """Walls around everything `taken` (x, z, radius), and clutter along them and in the open."""
    d = p.dice
    yaw = d.gauss(0, 0.12) if d.chance(0.5) else d.within(math.pi / 4)
    ceiling = max(d.uniform(2.3, 3.4), view.position[1] + 0.2)
    p.move(0, 0, yaw, props.FLOOR)
    p.add(SHEET, (0, 0, 0), (40, 1, 40))
    paint, walls = d.color(0.7, 0.95), []
    for side in range(4):
        facing = yaw + side * math.pi / 2
        sine, cosine = math.sin(facing), math.cos(facing)
        gap = d.pick({-0.03: 1.2, 0.15: 2, 0.6: 3, 1.5: 3, 3.5: 1.5}) * d.uniform(0.3, 1.4) + (0.6 if side else 0.0)
        walls.append((facing, max(radius - x * sine - z * cosine for x, z, radius in taken) + gap))
        p.move(0, 0, facing, props.WALL)
        p.color = paint
        if d.chance(0.93):
            p.add(SHEET, (0, ceiling / 2, -walls[-1][1]), (40, 1, ceiling), 0.0, math.pi / 2)
        for _ in range(d.randrange(4) if cluttered and side != 2 else 0):  # Doors, pictures, cupboards and corners.
            p.color, tall = d.color(), d.uniform(0.4, ceiling)
            size = d.uniform(0.4, 1.5), tall, d.choice((0.04, 0.1, 0.1, min(2 * abs(gap), 0.7)))
            p.stand(BOX, d.within(2.5), -walls[-1][1], size, d.choice((0, d.uniform(0, ceiling - tall))))
    if d.chance(0.6):
        p.color = paint
        p.add(SHEET, (0, ceiling, 0), (40, 1, 40))
    for _ in range(d.choice((2, 6, 9, 13, 18)) if cluttered else 0):
        make = d.pick(_CLUTTER_SHARES)
        radius = props.CLUTTER[make][1]
        if d.chance(0.5):
            facing, distance = walls[d.choice((0, 0, 0, 1, 3))]
            along, out = d.within(2.5), 0.3 - distance
            x, z = along * math.cos(facing) + out * math.sin(facing), out * math.cos(facing) - along * math.sin(facing)
        else:
            facing, (x, z) = d.within(math.pi), _spot_in_view(d, view, 1.2, view.position[2] + walls[0][1] + 0.5)
        in_the_way = z > 0 and abs(x) < radius + 0.3
        if _is_free(taken, x, z, radius) and not in_the_way:
            taken.append((x, z, 0.6 * radius))
            p.move(x, z, facing)
            make(p)


def _is_free(taken: list[tuple[float, float, float]], x: float, z: float, radius: float) -> bool:
    return all(math.hypot(x - a, z - b) > radius + r for a, b, r in taken)


def _obstruct(p: Props, view: View, subject: Actor) -> None:
    """Puts something between the camera and the subject."""
    d = p.dice
    make = d.pick(_CLUTTER_SHARES | {props.table: 9})
    nearest, farthest = subject.radius + 0.7 * props.CLUTTER[make][1], view.position[2] - 1.0
    if nearest < farthest:
        p.move(d.gauss(0, 0.4), d.triangular(nearest, farthest, nearest), d.gauss(0, 0.5))
        make(p)


def draw_scene(d: Dice, cast: Callable[[Dice], tuple[Figure, Posture]], shape: tuple[int, int], bare: bool) -> Scene:
    """A random scene of people from `cast`. A `bare` one, whose background will be removed, gets no clutter."""

    def enter() -> Actor:
        figure, posture = cast(d)
        airborne = posture.kind in ("standing", "reaching", "leg raised") and d.chance(0.05)
        lift = d.uniform(0.3, 0.7) if posture.support == "bed" else airborne * d.uniform(0, 0.35)
        actor = Actor.posed(figure, posture, lift)
        actor.yaw = d.within(math.pi) if posture.kind == "lying" else _draw_yaw(d)
        return actor

    actors = [enter()]
    view = _draw_view(d, actors[0], shape)
    taken = [(0.0, 0.0, actors[0].radius), (view.position[0], view.position[2], 0.5)]
    for _ in range(min(d.pick({1: 6, 2: 2.5, 3: 1.5}), MAX_OTHERS) if d.chance(0.22 if bare else 0.45) else 0):
        other = enter()
        for _ in range(4):
            if d.chance(0.5):
                heading, apart = d.sign() * d.gauss(1.7, 0.7), actors[0].radius + other.radius + d.uniform(-0.1, 0.5)
                other.x, other.z = apart * math.sin(heading), apart * math.cos(heading)
            else:
                other.x, other.z = _spot_in_view(d, view, 1.2, view.position[2] + 2.2)
            if _is_free(taken, other.x, other.z, other.radius - 0.1):
                actors.append(other)
                taken.append((other.x, other.z, other.radius))
                break
    p = Props(d)
    for actor in actors:
        furnish(p, actor)
        _accessorise(p, actor)
    if d.chance(0.07 if bare else 0.22):
        _obstruct(p, view, actors[0])
    _room(p, view, taken, cluttered=not bare)
    return Scene(actors, p, view, rig.unit(np.array((d.within(1), -d.uniform(0.3, 1), -d.uniform(0.4, 1)))))
