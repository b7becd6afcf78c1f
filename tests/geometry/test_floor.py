import numpy as np
import pytest

from refinet_jax.geometry import floor
from refinet_jax.geometry.readings import metres
from refinet_jax.geometry.skeletons import BODY26, ITOP15
from tests.outputs import walker
from tests.outputs.walker import FLOOR, WALL

TABLE = ((-2, 0.75, -2.6), (2, 0.75, -0.5))
SOFA = ((-3, 0.42, -4.4), (3, 0.42, -1)), ((-3, 0, -1), (3, 0.42, -1))
STILL = np.stack([walker.pose()] * 30)


def misses(room, surfaces=(), skeleton=BODY26, hidden=None, pitch=15, height=1.6, roll=3):
    """The tilt in degrees, and the worst error of a joint's height in metres, from joints with 1.5 cm of noise."""
    exact = walker.seen(room, pitch, height, roll)
    xyz = exact + np.random.default_rng(1).normal(0, 0.015, room.shape)
    if hidden is not None:
        xyz[:, hidden] = np.nan
    view = floor.surface(metres(walker.depth_of(surfaces, pitch, height, roll)), walker.CAMERA, xyz[:1])
    found = floor.find(skeleton, xyz, np.full(xyz.shape[:2], 0.04), np.zeros(len(xyz), int), [view])
    up = walker.seen(np.array([0, 1.0, 0]), pitch, 0, roll)
    return np.degrees(np.arccos(min(found.up @ up, 1))), np.abs(found.heights(exact) - room[..., 1]).max()


@pytest.mark.parametrize("skeleton", [BODY26, ITOP15], ids=lambda skeleton: skeleton.name)
@pytest.mark.parametrize(
    "surfaces", [(), [WALL], [TABLE, WALL], [*SOFA, WALL]], ids=["no background", "wall", "table", "sofa"]
)
def test_someone_who_leans_as_they_walk_away_keeps_their_height_with_no_floor_in_view(surfaces, skeleton):
    tilt, height = misses(walker.walking_away(skeleton, lean=12), surfaces, skeleton)
    assert tilt < 1 and height < 0.025


@pytest.mark.parametrize(
    ("room", "surfaces", "pitch"),
    [
        (np.stack([walker.pose(lean=15)] * 5), [FLOOR, WALL, TABLE], 15),
        (np.stack([walker.pose(lean=-20, sit=90)] * 5), [FLOOR, WALL], 15),
        (STILL + np.array((0, 0.42, 0)), [FLOOR, ((-1, 0.42, -3.5), (1, 0.42, -1.5))], 25),
        (STILL[..., [1, 2, 0]] * (1, -1, 1) + (-1, -2.8, -3), [FLOOR, WALL], 30),
        (STILL + np.array((0, 0, 2.8)), [FLOOR], 85),
    ],
    ids=["leaning behind a table", "leaning back in a seat", "on a platform", "lying", "from above"],
)
def test_a_floor_in_view_beats_posture(room, surfaces, pitch):
    tilt, height = misses(room, surfaces, pitch=pitch, height=2.2)
    assert tilt < 0.5 and height < 0.02


@pytest.mark.parametrize("pitch", [-10, 15, 45])
def test_someone_standing_still_is_upright(pitch):
    tilt, height = misses(STILL, [WALL], pitch=pitch)
    assert tilt < 1 and height < 0.025


@pytest.mark.parametrize("hidden", [BODY26.named("knee", "ankle", "heel", "toe"), BODY26.lower_body])
def test_someone_behind_a_table_is_upright_and_does_not_stand_on_it(hidden):
    tilt, height = misses(STILL, [TABLE, WALL], hidden=hidden)
    assert tilt < 3 and height < 0.08


def test_an_upper_body_keeps_its_height_as_it_walks():
    assert misses(walker.walking_away(lean=6), hidden=BODY26.named("knee", "ankle", "heel", "toe"))[0] < 1.5


def test_jumping_forwards_and_sitting_down_do_not_tilt_the_floor():
    jump = [walker.pose(place=(0, -3 + t)) + np.array([0, 1.6 * t * (1 - t), 0]) for t in np.linspace(0, 0.6, 8)]
    sit = [
        walker.pose(place=(0, -3 - 0.43 * np.sin(np.radians(a))), sit=a) for a in np.linspace(0, 120, 20).clip(0, 90)
    ]
    assert misses(np.stack([*STILL, *jump, *sit]))[0] < 1.5
