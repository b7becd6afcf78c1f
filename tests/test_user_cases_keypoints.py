"""Keypoints as detectors give them, through the library."""

import numpy as np
import pytest

from refinet_jax.geometry.skeletons import BODY26, COCO17
from tests import figures
from tests.scenes import alone, gap, model, room

WRIST, SHOULDER = BODY26.indices(("left_wrist", "left_shoulder"))
KNEES = BODY26.named("knee")


def person(**scene):
    depth, camera, joints = alone(**scene)
    return depth, camera, joints, figures.keypoints(joints[:17], camera)


def limb_lengths(xyz):
    bones = BODY26.bones[BODY26.named("elbow", "knee")[BODY26.bones].any(axis=1)]
    return np.linalg.norm(xyz[bones[:, 0]] - xyz[bones[:, 1]], axis=-1)


@pytest.mark.parametrize("name", ["default", "refinet"])
def test_a_wrist_just_outside_the_arm_is_at_the_bodys_depth(name):
    depth, camera, joints, keypoints = person(wall=1.5)
    column, row = np.rint(keypoints[WRIST, :2]).astype(int)
    keypoints[WRIST, 0] = column + np.argmax(depth[row, column:] > 4000) + 3
    poses = model(name)(depth, camera, keypoints)
    assert abs(poses.xyz[0, poses.joints.index("left_wrist"), 2] - joints[WRIST, 2]) < 0.12


def test_a_table_before_the_knees_keeps_the_legs_whole_and_unsure():
    depth, camera, joints, keypoints = person(wall=1.5)
    seen, hidden = model()(depth, camera, keypoints), model()(person(wall=1.5, table=True)[0], camera, keypoints)
    np.testing.assert_allclose(limb_lengths(hidden.xyz[0]), limb_lengths(joints), rtol=0.25)
    assert (hidden.sigma[0, KNEES] > 1.3 * seen.sigma[0, KNEES]).all()


def test_a_hand_before_the_shoulder_keeps_the_arm_whole_and_the_shoulder_unsure():
    depth, camera, joints, keypoints = person(wall=1.5, pointing=True)
    assert np.abs(keypoints[WRIST] - keypoints[SHOULDER]).max() < 8
    poses = model()(depth, camera, keypoints)
    np.testing.assert_allclose(limb_lengths(poses.xyz[0]), limb_lengths(joints), rtol=0.25)
    assert poses.sigma[0, SHOULDER] > poses.sigma[0, BODY26.mirror[SHOULDER]]


def test_fractions_just_outside_the_image_neither_wrap_nor_clamp():
    depth, camera, joints, keypoints = person(aside=1.3, wall=1.5)
    fractions = (keypoints + np.array([0.5, 0.5, 0])) / (320, 240, 1)
    assert 1 < fractions[WRIST, 0] < 1.2
    poses = model()(depth, camera, fractions)
    assert gap(poses, model()(depth, camera, keypoints)) < 0.002
    assert not poses.measured[0, WRIST]
    assert np.linalg.norm(poses.xyz[0, WRIST] - joints[WRIST]) < 0.15
    assert camera.project(poses.xyz[0, WRIST])[0] > 320


def test_an_upper_body_needs_no_pelvis_and_may_touch_the_last_pixel():
    depth, camera, joints, keypoints = person(away=1.2, eye=1.55, wall=1.5)
    keypoints[keypoints[:, 1] > 239] = 0
    assert not keypoints[COCO17.lower_body].any()
    keypoints[WRIST] = 319, 239, 0.6
    arms = BODY26.named("shoulder", "elbow")
    assert np.linalg.norm(model()(depth, camera, keypoints).xyz[0, arms] - joints[arms], axis=-1).max() < 0.08


def test_legs_that_hang_out_of_the_frame_are_no_colour_image():
    depth, camera, _, keypoints = person(away=1.2, eye=1.55, wall=1.5)
    assert keypoints[:, 1].max() > 400
    assert len(model()(depth, camera, keypoints)) == 1


@pytest.mark.parametrize("name", ["default", "refinet"])
def test_missing_joints_are_missing_however_they_are_written(name):
    depth, camera, _, keypoints = person(wall=1.5)
    results = []
    for missing in ((0, 0, 0), (np.nan,) * 3, (40, 30, 0)):
        keypoints[WRIST] = missing
        results.append(model(name)(depth, camera, keypoints))
    wrist = results[0].joints.index("left_wrist")
    assert all(gap(poses, results[0]) == 0 and not poses.measured[0, wrist] for poses in results)
    elbow = results[0].joints.index("left_elbow")
    assert 0.1 < np.linalg.norm(results[0].xyz[0, wrist] - results[0].xyz[0, elbow]) < 0.4


def test_a_fragment_listed_first_is_not_the_subject():
    depth, camera, keypoints = room().depth, room().camera, room().keypoints
    fragment = keypoints[1] * np.isin(np.arange(17), (5, 6, 7))[:, None]
    poses = model()(depth, camera, [fragment, keypoints[0]])
    assert poses.index.tolist() == [1, 0]
    np.testing.assert_array_equal(poses.xyz[0], model()(depth, camera, keypoints[0]).xyz[0])


@pytest.mark.parametrize("wall", [None, 1.5, 5.0])
def test_keypoints_that_miss_the_body_give_no_pose_and_no_error(wall):
    depth, camera, _, keypoints = person(aside=-1.0, wall=wall)
    assert len(model()(depth, camera, keypoints + np.array([190, -20, 0]))) == 0
