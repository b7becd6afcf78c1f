"""Depth units and holes through the library, and the people whom the check of the scale must let pass."""

import numpy as np
import pytest

import refinet_jax as rj
from data_prep.synthetic import SyntheticPeople
from refinet_jax.geometry.skeletons import COCO17
from refinet_jax.io.depth import from_counts
from refinet_jax.scale_check import ScaleError
from tests import figures
from tests.scenes import alone, gap, limb_error, model, room


def counts(depth, unit):
    return np.minimum(np.rint(depth * (0.001 / unit)), 65535).astype(np.uint16)


@pytest.mark.parametrize("unit", [0.00025, 0.0001])
def test_finer_counts_with_their_unit_give_the_same(unit):
    depth, camera, keypoints = room().depth, room().camera, room().keypoints
    assert (
        gap(model()(from_counts(counts(depth, unit), unit), camera, keypoints), model()(depth, camera, keypoints))
        < 0.002
    )


@pytest.mark.parametrize("unit", [0.00025, 0.0001, 0.004, 0.01])
@pytest.mark.parametrize(("name", "with_keypoints"), [("default", True), ("default", False), ("refinet", True)])
def test_a_unit_that_is_not_given_is_named(unit, name, with_keypoints):
    with pytest.raises(ScaleError, match=rf"m tall: most likely the depth unit is .*--depth_unit={unit}\)"):
        model(name)(counts(room().depth, unit), room().camera, room().keypoints if with_keypoints else None)


@pytest.mark.parametrize(
    ("depth", "read_at", "unit"),
    [
        (lambda d: d.astype(np.float32), 1.0, 0.001),
        (lambda d: d / 10, 1.0, 0.01),
        (lambda d: d / 1e6, 0.001, 1),
        (lambda d: d // 1000, 0.001, 1),
        (lambda d: d // 4, 0.00025, 0.001),
    ],
)
def test_the_unit_is_named_whatever_the_depth_was_read_at(depth, read_at, unit):
    with pytest.raises(ScaleError) as raised:
        model()(depth(room().depth), room().camera, room().keypoints)
    assert f"--depth_unit={unit})" in raised.value.describe(read_at)


@pytest.mark.parametrize("with_keypoints", [True, False])
def test_a_small_child_passes_and_a_child_in_the_wrong_unit_does_not(with_keypoints):
    depth, camera, joints = alone(away=2.0, wall=1.0, tall=0.96, eye=0.6)
    keypoints = figures.keypoints(joints[:17], camera) if with_keypoints else None
    shrunk = 0.85 / 0.96
    assert limb_error(model()((depth * shrunk).astype(np.uint16), camera, keypoints), joints * shrunk) < 0.05
    for unit in (0.00025, 0.0001):
        with pytest.raises(ScaleError, match=f"--depth_unit={unit}"):
            model()(counts(depth, unit), camera, keypoints)


def test_hard_frames_and_stray_keypoints_stop_nothing():
    people, random = SyntheticPeople(held_out_bodies=True, seed=5), np.random.default_rng(0)
    found = 0
    for record in map(people.record, range(60)):
        camera = rj.Camera(*record["intrinsics"].tolist(), 320, 240)
        keypoints = figures.keypoints(record["joints"][:17], camera)
        keypoints[:, 2] = (np.abs(keypoints[:, :2] - (160, 120)) < (160, 120)).all(axis=1)
        fragment, upper = keypoints * (random.random((17, 1)) < 0.3), keypoints * ~COCO17.lower_body[:, None]
        for each in (None, fragment, upper, room().keypoints, random.uniform(0, (320, 240, 1), (17, 3))):
            model()(record["depth"], camera, each)
        found += len(model()(record["depth"], camera, keypoints))
    assert found >= 57


def test_the_check_can_be_switched_off():
    assert len(rj.load("refinet", check_scale=False)(counts(room().depth, 0.004), room().camera, room().keypoints)) == 2


def test_every_kind_of_hole_is_a_hole():
    depth, camera, keypoints = room().depth.copy(), room().camera, room().keypoints
    depth[np.random.default_rng(0).random(depth.shape) < 0.05] = 0
    expected = model()(depth, camera, keypoints)
    metres = np.where(depth, depth / 1000, np.resize([np.nan, np.inf, -np.inf, 65535], depth.shape))
    for each in (metres, np.where(depth, depth, 65535)):
        poses = model()(each, camera, keypoints)
        assert gap(poses, expected) < 0.002
        assert np.isfinite(poses.xyz).all() and np.isfinite(poses.sigma).all()
    assert len(model()(np.full(depth.shape, 65535.0), camera, keypoints)) == 0


@pytest.mark.parametrize("name", ["default", "refinet"])
def test_a_band_of_zeros_leaves_the_arm_on_the_body(name):
    depth, camera, joints = alone(wall=1.5)
    keypoints = figures.keypoints(joints[:17], camera)
    column = round(keypoints[COCO17.joints.index("left_elbow"), 0])
    depth[:, column - 4 : column + 40] = 0
    poses = model(name)(depth, camera, keypoints)
    for joint in ("left_elbow", "left_wrist"):
        assert np.linalg.norm(poses.xyz[0, poses.joints.index(joint)] - joints[COCO17.joints.index(joint)]) < 0.15
