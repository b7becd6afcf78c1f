"""One synthetic person, photographed wherever a fixture puts them."""

import dataclasses
import functools

import numpy as np

from data_prep.synthetic import clips, props
from data_prep.synthetic.bodies import wardrobe
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.picture import photograph
from data_prep.synthetic.scenes import Scene
from refinet_jax.geometry.skeletons import BODY26, VOTING16
from refinet_jax.training.shards import Shards

VISIBLE_IN_BOTH = [joint for joint in VOTING16.joints if joint in BODY26.joints]


@functools.cache
def walker():
    """In mid-stride and waving one arm, so that left and right differ."""
    outfit = ["shoes/shoes01", "outfit/male_casualsuit04", "hair/short02"]
    return clips._walker(wardrobe().dress(clips._held_out_adult(1.8).number, Dice("staging"), outfit), 0.3)


def voting_joints(body26):
    named = dict(zip(BODY26.joints, body26, strict=True))
    named["spine"] = (named["neck"] + named["pelvis"]) / 2
    return np.array([named[joint] for joint in VOTING16.joints], float)


def shoot(view, x, z, yaw, wall=None):
    """Depth in metres (infinite where there is nothing), colour, the 16 joints, and the renderer's own visibility."""
    room = props.Props(Dice("staging"))
    room.move(0.0, 0.0, 0.0, props.WALL)
    room.stand(props.BOX, 0, 1000 if wall is None else wall, (30, 9, 0.1))
    actor = dataclasses.replace(walker(), x=x, z=z, yaw=yaw)
    picture = photograph(Scene([actor], room, view, np.array((0.0, -0.6, -0.8))), color=True)
    with np.errstate(divide="ignore"):
        depth = 1 / picture.inverse
    return depth, picture.color, voting_joints(picture.joints[0]), picture.visible[0][BODY26.indices(VISIBLE_IN_BOTH)]


def read(data_dir, split):
    return next(Shards(data_dir, split).in_order(1000))
