import numpy as np
import pytest

from refinet_jax.geometry.skeletons import ITOP15
from tests.tracking import clips
from tests.tracking.clips import ELBOW, SHOULDER, SIGMA, WRIST, alone, apart, both_forms, follow, noisy, poses, still


@both_forms
@pytest.mark.parametrize("fps", [15, 30])
def test_lag_of_a_wrist_at_4_metres_a_second(form, fps):
    """A straight arm starts from rest at full speed, swings for 0.4 s and stops dead."""
    times = np.arange(2 * fps) / fps
    angle = np.clip(times - 1, 0, 0.4) * 4 / 0.6
    truth = still(len(times))
    for joint, reach in ((ELBOW, 0.3), (WRIST, 0.6)):
        truth[:, joint] = truth[:, SHOULDER] + reach * np.stack([np.sin(angle), np.cos(angle), 0 * angle], axis=1)
    miss = (alone(form, truth, times) - truth)[:, WRIST]
    behind = (miss[:, 1] * np.sin(angle) - miss[:, 0] * np.cos(angle))[(times > 1) & (times < 1.39)]
    lag, worst = behind.mean() / 4, apart(miss, 0).max()
    print(f"\n{form}, {fps} fps: lag {1000 * lag:.1f} ms, worst miss {1000 * worst:.0f} mm")
    assert abs(lag) < 0.003
    assert worst < 0.04


@both_forms
def test_irregular_stamps_and_missing_frames(form):
    times = np.cumsum(np.random.default_rng(0).choice([0.02, 0.033, 0.04, 0.067, 0.2], 120)) + 1.7e9
    truth = still(120) + (times - times[0])[:, None, None] * [0.8, 0, 0]
    assert apart(alone(form, noisy(truth), times), truth).mean() < 0.85 * apart(noisy(truth), truth).mean()


@both_forms
def test_a_doubtful_joint_counts_for_less(form):
    seen, sigma = still(30), np.full((30, 15), SIGMA)
    seen[15, WRIST, 0] += 0.12
    sure = apart(alone(form, seen), still(30))[15, WRIST]
    sigma[15, WRIST] = 0.2
    doubtful = apart(alone(form, list(map(poses, seen, sigma))), still(30))[15, WRIST]
    assert doubtful < 0.01
    assert doubtful < sure / 3


@pytest.mark.parametrize(("form", "frames"), [("live", [15]), ("file", [15]), ("file", [15, 16])])
def test_a_confident_outlier_is_removed_and_sigma_owns_up(form, frames):
    seen = noisy(still(30))
    seen[frames, WRIST, 2] += 0.8
    assert apart(alone(form, seen), still(30)).max() < 0.05
    assert follow(form, seen)[15].sigma[0, WRIST] > 3 * SIGMA


def test_in_a_file_a_body_that_is_astray_for_one_frame_is_put_back():
    seen = noisy(still(30))
    seen[15] += [0, 0, 0.4]
    assert apart(alone("file", seen), still(30)).max() < 0.03


@both_forms
@pytest.mark.parametrize("swing", [0.5, 1.5])
def test_an_arm_that_jumps_and_stays_is_followed(form, swing):
    truth = still(40)
    truth[20:, [ELBOW, WRIST]] = clips.body(swing=swing)[[ELBOW, WRIST]]
    error = apart(alone(form, noisy(truth)), truth).max(axis=1)
    assert np.delete(error, [20] if form == "live" else []).max() < 0.08


@both_forms
def test_limbs_keep_each_persons_own_length(form):
    times = np.arange(150) / 30
    pair = np.stack([clips.walk(times), clips.walk(times, (0, 0, 5), size=0.7)], axis=1)
    xyz = np.array([frame.xyz for frame in follow(form, noisy(pair))])[30:]
    for a, b, length in (("left_elbow", "left_wrist", 0.3), ("right_hip", "right_knee", 0.42)):
        lengths = apart(*xyz[:, :, ITOP15.indices([a, b])].transpose(2, 0, 1, 3))
        assert np.abs(lengths - [length, 0.7 * length]).max() < 0.008
        assert np.abs(np.diff(lengths, axis=0)).mean() < 0.0005


@both_forms
def test_sigma_stays_honest_when_most_of_the_error_lasts(form):
    random = np.random.default_rng(0)
    truth = np.stack([still(40, at=(i, 0, 3)) for i in range(8)], axis=1)
    lasting, fresh = random.normal(size=truth.shape[1:]), random.normal(size=truth.shape)
    tracked = follow(form, truth + SIGMA * (np.sqrt(0.75 / 3) * lasting + np.sqrt(0.25 / 3) * fresh))
    errors = apart(np.array([frame.xyz for frame in tracked]), truth)
    assert 0.9 < np.linalg.norm([frame.sigma for frame in tracked]) / np.linalg.norm(errors) < 1.25


@both_forms
@pytest.mark.parametrize("joints", [ITOP15.joints, tuple(f"marker_{i}" for i in range(15)), ("left_paw",)])
def test_any_skeleton_with_missing_joints(form, joints):
    truth = clips.walk(np.arange(120) / 30, speed=0.3, pace=0.2)[:, : len(joints)]
    seen = noisy(truth)
    if len(joints) > 1:
        seen[np.random.default_rng(0).random(seen.shape[:2]) < 0.2] = np.nan
        seen[:, ELBOW] = seen[20:90, 0] = np.nan
    tracked = follow(form, [poses(xyz, joints=joints) for xyz in seen])
    xyz, sigma = np.array([frame.xyz[0] for frame in tracked]), np.array([frame.sigma[0] for frame in tracked])
    np.testing.assert_array_equal(np.isnan(xyz), np.isnan(seen))
    np.testing.assert_array_equal(np.isnan(sigma), np.isnan(seen[..., 0]))
    assert np.nanmean(apart(xyz, truth)) < 0.85 * np.nanmean(apart(seen, truth))
    assert np.nanmax(apart(xyz, truth)) < 0.06


@both_forms
def test_a_collapsed_body_with_no_doubt_stays_finite(form):
    for frame in follow(form, [poses(np.ones((15, 3)), sigma=0)] * 5):
        np.testing.assert_allclose(frame.xyz, 1, atol=1e-4)
        assert (frame.sigma > 0).all()
