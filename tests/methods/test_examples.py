"""Training examples: their targets must undo their noise, whatever the augmentation did."""

import jax
import numpy as np
import pytest
from scipy import ndimage

from refinet_jax.geometry.skeletons import BODY26, ITOP15
from refinet_jax.methods import mistakes
from refinet_jax.methods.base import Frame, Labels
from refinet_jax.methods.finder import Finder
from refinet_jax.methods.pose import Pose, body_centre
from refinet_jax.methods.refinet import ModuleA, ModuleB, ModuleC, Offsets, place
from tests import figures

CAMERA = figures.Camera(285.0, 285.0, 159.5, 119.5, 320, 240)
JOINTS = figures.record(0)["joints"]
FRAME = Frame(figures.render(JOINTS, CAMERA), CAMERA.intrinsics)
LABELS = jax.device_put(Labels(JOINTS, np.arange(15) != 3, np.full((1, 15, 3), np.nan, np.float32)))
WRISTS = ITOP15.indices(["left_wrist", "right_wrist"])


def examples(method, count=24):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.jit(jax.vmap(lambda key: method.example(ITOP15, FRAME, LABELS, key)))(keys))


def test_module_a_points_at_the_ball_in_its_patch():
    (patches, _), targets = examples(ModuleA(missing=0.0, noise_px=2.0))
    for patch, offset in zip(patches[:, WRISTS[0]], targets.values[:, WRISTS[0]], strict=True):
        balls, _ = ndimage.label(patch < patch.max() - 0.1)
        rows, columns = np.nonzero(balls == balls[20, 20])
        np.testing.assert_allclose(np.array([columns.mean(), rows.mean()]) - 19.5, 3 * offset, atol=0.7)
    assert np.abs(3 * targets.values).mean() > 1.2
    # The hidden left shoulder is the right one in a mirror image.
    assert {tuple(np.flatnonzero(~mask)) for mask in targets.mask} == {(2,), (3,)}


def test_module_b_restores_a_body_of_the_right_shape_and_hand():
    (pose,), targets = examples(ModuleB(missing=1.0))
    restored = 0.4 * pose + 0.1 * targets.values
    assert (pose == 0).all(axis=-1).any()
    ratios = np.linalg.norm(restored[:, 0] - restored[:, 8], axis=-1) / np.linalg.norm(JOINTS[0] - JOINTS[8])
    assert 1 / 1.151 < ratios.min() < 0.95 < 1.05 < ratios.max() < 1.151
    assert (restored[:, WRISTS[0], 0] > restored[:, WRISTS[1], 0] + 0.7).all()


def test_module_c_points_at_the_centre_of_the_ball():
    (points, mask), targets = examples(ModuleC())
    for cloud, real, offset in zip(*(each[:, WRISTS[0]] for each in (points, mask, targets.values)), strict=True):
        radii = np.linalg.norm(0.1 * cloud[real] - 0.04 * offset, axis=-1)
        assert np.median(radii) == pytest.approx(figures.RADIUS, rel=0.16)
        assert np.median(np.abs(radii - np.median(radii))) < 0.001
    assert np.std(0.04 * targets.values) == pytest.approx(0.042, rel=0.1)


def test_masked_and_unlabelled_joints_do_not_count_in_the_loss():
    values = np.array([[[1.0, 3.0], [9.0, 9.0], [np.nan, 0.0]]], np.float32)
    total, count = ModuleA().losses(np.zeros_like(values), Offsets(values, np.array([[True, False, True]])))["offsets"]
    assert (total, count) == (5, 1)


def test_a_keypoint_over_a_hole_or_a_wall_stays_at_the_body_s_depth():
    pixels = figures.keypoints(JOINTS, CAMERA)[:, :2].astype(np.float32)
    pixels[WRISTS[0]] += 20
    pixels[0] = np.nan
    for depth in (FRAME.depth, np.where(FRAME.depth, FRAME.depth, 4500).astype(np.uint16)):
        estimate = place(Frame(depth, FRAME.intrinsics), pixels)
        assert np.flatnonzero(~estimate.measured).tolist() == [0, WRISTS[0]]
        assert np.isnan(estimate.xyz[0]).all()
        assert estimate.xyz[WRISTS[0], 2] == pytest.approx(np.median(JOINTS[:, 2]) - figures.RADIUS, abs=0.03)


def test_a_keypoint_just_off_a_limb_takes_its_depth_with_a_wall_close_behind():
    pixels = figures.keypoints(JOINTS, CAMERA)[:, :2].astype(np.float32)
    pixels[WRISTS[0], 0] += 12
    estimate = place(Frame(np.where(FRAME.depth, FRAME.depth, 3300).astype(np.uint16), FRAME.intrinsics), pixels)
    assert estimate.xyz[WRISTS[0], 2] == pytest.approx(JOINTS[WRISTS[0], 2], abs=figures.RADIUS)
    assert estimate.presence == 1
    assert place(FRAME, np.where(np.arange(15)[:, None] < 2, pixels, np.nan)).presence == 0


def test_pose_targets_lie_behind_the_surface_of_the_crop():
    (depth, _, keypoints), targets = examples(Pose(), 40)
    assert 4 < np.isnan(keypoints).all(axis=(1, 2)).sum() < 24
    assert targets.present.all()
    for crop, joints in zip(depth, targets.joints, strict=True):
        columns, rows = np.rint(joints[WRISTS, :2].T * 40 + 47.5).astype(int)
        np.testing.assert_allclose(joints[WRISTS, 2] - crop[rows, columns], figures.RADIUS, atol=0.02)
    assert np.nanmedian(np.linalg.norm(keypoints - targets.joints[..., :2], axis=-1)) < 0.07


def test_the_finder_returns_the_centres_that_its_targets_vote_for():
    people = np.stack([JOINTS - (0.8, 0, 0), JOINTS - (-0.8, 0, -0.5)]).astype(np.float32)
    frame = Frame(figures.render(people.reshape(-1, 3), CAMERA), CAMERA.intrinsics)

    def oracle(depth, pitch):
        points = np.nan_to_num(Finder()._resample(frame)[2])
        return np.where(points[..., 2] > 0, 9.0, -9.0), centres[(points[..., 0] > 0).astype(int)] - points

    centres = np.asarray(body_centre(ITOP15, people))
    found = np.asarray(Finder().find(oracle, frame, 4))
    np.testing.assert_allclose(found[:2][found[:2, 0].argsort()], centres, atol=1e-4)
    assert np.isnan(found[2:]).all()


def test_detectors_make_each_kind_of_mistake():
    points = np.random.default_rng(0).uniform(-3, 3, (26, 2)).astype(np.float32)
    joints, intrinsics = np.column_stack([points, np.ones(26)]), np.float32([1, 1, 0, 0])  # a pixel is a metre
    detect = jax.jit(jax.vmap(lambda key: mistakes.detect(key, BODY26, joints, np.arange(26) != 9, intrinsics)))
    found = np.asarray(detect(jax.random.split(jax.random.key(0), 2000)))
    errors, crossed = (np.linalg.norm(found - truth, axis=-1) for truth in (points, points[BODY26.mirror]))
    swapped = (crossed < errors)[:, BODY26.limbs].sum(axis=1)
    assert 0.05 < (swapped >= 8).mean() < 0.2
    assert 0.04 < np.isin(swapped, (2, 4)).mean() < 0.3
    assert 0.02 < np.nanmedian(errors[:, 10]) < 0.06
    assert np.nanmedian(errors[:, 9]) > 1.2 * np.nanmedian(errors[:, 10])
    assert 0.05 < np.isnan(errors[:, 10]).mean() < np.isnan(errors[:, 9]).mean() < 0.6
