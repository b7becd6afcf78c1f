"""Short videos, for demonstrations, benchmarks and for testing trackers."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt16

from data_prep.synthetic import poses, props, rig, sensors
from data_prep.synthetic.bodies import Body, Figure, wardrobe
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.gestures import Poser
from data_prep.synthetic.motion import FPS, Take, read_take
from data_prep.synthetic.people import to_record
from data_prep.synthetic.picture import Picture, photograph
from data_prep.synthetic.scenes import Actor, Scene, View, furnish
from refinet_jax.errors import InputError
from refinet_jax.records import Record

_SENSOR = sensors.Sensor(
    "structured light", fatten=0.5, ragged=0.45, shadow=0.04, blurs=((1, 0.008),), wavy=0.0004, step=0.0015
)
_LOOP = 4.0
"""Seconds after which the rule-made motion repeats."""


class Shot(NamedTuple):
    scene: Scene
    picture: Picture
    depth: UInt16[np.ndarray, "H W"]


def _ease(time: float, start: float, end: float) -> float:
    """Rises smoothly from 0 to 1 after `start`, and falls back before `end`."""
    level = min(max(min(time - start, end - time) / 0.6, 0.0), 1.0)
    return level * level * (3 - 2 * level)


def _wave(poser: Poser, side: int, time: float, amount: float) -> None:
    before = poser.pose.copy()
    poser.arm(*rig.SIDES[side], 1.45, 0.35, 1.45, 1.35 + 0.45 * math.sin(math.tau * 1.5 * time))
    poser.pose = before + amount * (poser.pose - before)


def _walker(figure: Figure, time: float) -> Actor:
    """Walks a circle, and waves while coming towards the camera."""
    poser, angle = Poser(Dice("walker"), figure.body), math.tau * time / _LOOP
    poser.stride(3 * angle, 0.7)
    _wave(poser, 1, time, _ease((time + 1.2) % _LOOP, 0.0, 2.4))
    actor = Actor.posed(figure, poses.captured(poser.pose, figure.body, -1))
    actor.x, actor.z, actor.yaw = 0.72 + 0.4 * math.cos(angle), 0.4 * math.sin(angle), -angle
    return actor


def _performer(figure: Figure, take: Take, time: float) -> Actor:
    frame = min(round(time * FPS), len(take.poses) - 1)
    actor = Actor.posed(figure, poses.captured(take.poses[frame].copy(), figure.body, 0))
    x, _, z = rig.turn(-take.headings[0], 0.0, 0.0) @ (take.path[frame] - take.path.mean(axis=0)) * figure.body.leg
    actor.x, actor.z, actor.yaw = 0.6 + x, 0.1 + z, take.headings[frame] - take.headings[0]
    return actor


def _sitter(figure: Figure, time: float) -> Actor:
    poser = Poser(Dice("sitter"), figure.body)
    poser.trunk(-0.3, 0.25, 0.12 * math.sin(math.tau * time / _LOOP), 0.0)
    for side, sign in rig.SIDES:
        poser.plant(side, sign, sign * 0.17, 0.53, 0.58 + 0.06 * sign)
        poser.arm(side, sign, 0.4, 0.8, -0.5, 1.0)
    _wave(poser, 0, time, _ease(time % _LOOP, 0.8, 3.4))
    actor = Actor.posed(figure, poses.Posture(poser.pose, "sitting", "seat"))
    actor.x, actor.z, actor.yaw = -0.85, -0.45, 0.3
    return actor


def _living_room(sitter: Actor) -> props.Props:
    p = props.Props(Dice("living room 193"))
    furnish(p, sitter, "sofa")
    for make, x, z in ((props.lamp, -2.1, -1.3), (props.shelves, 1.0, -1.45), (props.plant, 2.0, -1.1)):
        p.move(x, z, 0.0)
        make(p)
    p.move(0.0, 0.0, 0.0, props.WALL)
    p.color = 0.93, 0.9, 0.84
    p.stand(props.BOX, 0, -1.7, (9, 3.5, 0.1))
    p.stand(props.BOX, 2.6, 1, (0.1, 3.5, 6))
    p.color = 0.35, 0.5, 0.65
    p.stand(props.BOX, -0.8, -1.63, (0.9, 0.6, 0.05), 1.35)
    p.owner, p.color = props.FLOOR, (0.66, 0.52, 0.38)
    p.add(props.SHEET, (0, 0, 0), (20, 1, 20))
    return p


def _held_out_adult(height: float) -> Body:
    slim = (body for body in map(wardrobe().body, wardrobe().numbers(held_out=True)) if body.girth[0, 2] < 0.15)
    return min(slim, key=lambda body: abs(body.height - height))


def _view(eye: tuple[float, float, float], down: float, height: int, width: int) -> View:
    focal = 285 * width / 320
    return View.aimed(eye, 0.0, down, 0.0, np.array((focal, focal, (width - 1) / 2, (height - 1) / 2)), (height, width))


def _shoot(actors: list[Actor], room: props.Props, view: View, frame: int, color: bool) -> Shot:
    scene = Scene(actors, room, view, rig.unit(np.array((-0.4, -0.6, -0.7))))
    picture = photograph(scene, color)
    depth, _ = sensors.sense(Dice(f"demo {frame}"), _SENSOR, picture.inverse, picture.owners, view.intrinsics[0])
    return Shot(scene, picture, depth)


def demo_clip(
    frames: int = 60,
    fps: float = 15.0,
    motion: Path | None = None,
    color: bool = True,
    height: int = 240,
    width: int = 320,
) -> list[Record]:
    """Consecutive frames of one person who walks and waves, or acts the BVH file `motion`, and one on a sofa.

    Both bodies are held out from training. The seated person is the first of each record's `others`.
    """
    if min(frames, height, width) < 1 or not fps > 0:
        raise InputError(f"a clip's length, rate and size must be positive, got {frames}, {fps} and {width}x{height}")
    take = read_take(motion) if motion else None
    if take and not len(take.poses):
        raise InputError(f"found no BVH motion in {motion}")
    first, second = (
        wardrobe().dress(_held_out_adult(tall).number, Dice(f"demo {outfit}"), ["shoes/shoes01", outfit, hair])
        for tall, outfit, hair in (
            (1.8, "outfit/male_casualsuit04", "hair/short02"),
            (1.66, "outfit/female_casualsuit01", "hair/short03"),
        )
    )
    room, view, records = _living_room(_sitter(second, 0.0)), _view((0.0, 1.25, 3.1), 0.12, height, width), []
    for frame in range(frames):
        time = frame / fps
        actors = [_performer(first, take, time) if take else _walker(first, time), _sitter(second, time)]
        records.append(to_record(*_shoot(actors, room, view, frame, color), frame))
    return records


def crowd_clip(frames: int, people: int, away: float, height: int, width: int) -> list[Shot]:
    """People who walk on the spot in a row before a wall, `away` metres from the camera."""
    if not (0 < people <= 16 and 0.5 <= away <= 10 and 0 < min(height, width) <= max(height, width) <= 4096):
        raise InputError("a crowd is 1 to 16 people, 0.5 to 10 m away, in a frame of up to 4096 pixels a side")
    room, bodies, shots = props.Props(Dice("crowd")), wardrobe().numbers(held_out=True), []
    room.add(props.SHEET, (0, 0, 0), (30, 1, 30))
    room.stand(props.BOX, 0, -1.5, (30, 8, 0.1))
    figures = [wardrobe().dress(bodies[n % len(bodies)], Dice(f"crowd {n}"), ["hair/short02"]) for n in range(people)]
    for frame in range(frames):
        actors = [_walker(figure, (frame / frames + n / 3) * _LOOP) for n, figure in enumerate(figures)]
        for n, actor in enumerate(actors):
            actor.x, actor.z = 0.8 * (n - (people - 1) / 2), 0.0
        shots.append(_shoot(actors, room, _view((0.0, 1.0, away), 0.0, height, width), frame, color=True))
    return shots
