"""The rasteriser against ray casting, and each sensor fault on a scene whose answer is known."""

import dataclasses

import numpy as np
import pytest

from data_prep.synthetic import props, raster, sensors
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.scenes import View

SHAPE, FOCAL = (240, 320), 280.0
INTRINSICS = np.array((FOCAL, 275.0, 161.3, 117.8))


def rays():
    rows, columns = np.indices(SHAPE)
    fx, fy, cx, cy = INTRINSICS
    return np.stack([(columns - cx) / fx, (rows - cy) / fy, np.ones(SHAPE)], axis=-1)


def render(points, faces):
    inverse, seen = np.zeros(SHAPE, np.float32), np.zeros(SHAPE, np.int32)
    raster.draw(points, faces, 1, INTRINSICS, inverse, seen)
    return inverse, seen


def test_triangles_match_ray_casting_even_behind_the_camera():
    rng = np.random.default_rng(0)
    triangles = rng.normal((0, 0, 2.5), 1, (25, 1, 3)) + rng.normal(0, 0.7, (25, 3, 3))
    triangles[0] = (-2, 0.5, -1), (2, 0.6, -1), (0, 0.9, 6)
    hits = [np.zeros(SHAPE)]
    for corners in triangles:
        mix = rays() @ np.linalg.inv(corners)  # A ray is a mix of the corners, whose weights add up to 1 / z.
        hits.append(np.where((mix > 0).all(axis=-1) & (mix.sum(axis=-1) < 1 / raster.NEAR), mix.sum(axis=-1), 0))
    inverse, seen = render(triangles.reshape(-1, 3), np.arange(75, dtype=np.int32).reshape(-1, 3))
    assert (seen == 1).any()
    assert np.mean(seen != np.argmax(hits, axis=0)) < 1e-4
    assert np.mean(abs(inverse - np.max(hits, axis=0)) > 1e-4) < 1e-4


def test_a_floor_has_no_cracks_and_lies_at_its_height():
    view = View.aimed((0.3, 1.5, 2.0), 0.2, 0.9, 0.1, INTRINSICS, SHAPE)
    floor = props.Props(Dice("floor"))
    floor.add(props.SHEET, (0, 0, 0), (40, 1, 40))
    points, faces, _ = floor.mesh()
    inverse, _ = render(view.from_world(points), faces)
    assert inverse.all()
    np.testing.assert_allclose((rays() / inverse[..., None] @ view.rotation + view.position)[..., 1], 0, atol=1e-4)


def sensed(width=40, **faults):
    """The depth of a post at 2 m before a wall at 4 m, whose left edge is column 140."""
    inverse, owners = np.full(SHAPE, 0.25, np.float32), np.full(SHAPE, props.WALL, np.uint8)
    inverse[:, 140 : 140 + width], owners[:, 140 : 140 + width] = 0.5, props.PERSON
    depth, owners = sensors.sense(Dice("post"), sensors.Sensor("stereo", **faults), inverse, owners, FOCAL)
    return depth[10:-10].astype(int), owners[10:-10]


def test_a_sensor_with_no_faults_changes_nothing():
    depth, _ = sensed()
    assert (depth[:, 140:180] == 2000).all() and (depth[:, :140] == 4000).all() and (depth[:, 180:] == 4000).all()


def test_fattened_edges_keep_their_owner():
    depth, owners = sensed(fatten=2.0)
    assert ((depth == 2000).sum(axis=1) == 44).all()
    np.testing.assert_array_equal(depth == 2000, owners == props.PERSON)


@pytest.mark.parametrize(("baseline", "columns"), [(0.075, range(180, 185)), (-0.075, range(135, 140))])
def test_a_shadow_is_as_wide_as_the_step_in_disparity(baseline, columns):
    depth, _ = sensed(shadow=baseline)  # 280 px * 0.075 m * (1/2 - 1/4) / m = 5.25 px
    assert np.flatnonzero(depth[50] == 0).tolist() == list(columns)


def test_only_thin_parts_are_lost():
    assert np.mean(sensed(width=2, thin=4.0)[0][:, 140:142] == 2000) < 0.25
    assert (sensed(thin=4.0)[0][:, 140:180] == 2000).all()


def test_smooth_noise_grows_with_the_square_of_distance():
    depth, _ = sensed(width=160, wavy=0.002, wave_grain=1)
    assert depth[:, :130].std() / depth[:, 150:290].std() == pytest.approx(4, rel=0.1)


def test_disparity_is_quantised():
    steps = 1000 / np.unique(sensed(wavy=0.003, step=0.003)[0]) / 0.003
    assert len(steps) > 6 and abs(steps - steps.round()).max() < 0.06


@pytest.mark.parametrize("fault", [{"flying": 0.9}, {"blurs": ((1, 0.3),)}])
def test_edges_mix_the_two_surfaces(fault):
    depth, _ = sensed(**fault)
    between = np.flatnonzero(((depth > 2010) & (depth < 3990)).any(axis=0))
    assert len(between) and np.minimum(abs(between - 139.5), abs(between - 179.5)).max() < 3


def test_background_removal_keeps_only_the_person():
    depth, owners = sensed()
    depth = depth.astype(np.uint16)
    view = dataclasses.replace(View.aimed((0.0, 1.5, 2.0), 0.0, 0.0, 0.0, INTRINSICS, SHAPE), shape=depth.shape)
    sensors.remove_background(Dice("tracker"), depth, owners, view, np.zeros(2))
    np.testing.assert_array_equal(depth > 0, owners == props.PERSON)
