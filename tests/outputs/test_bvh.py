import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from refinet_jax.geometry.skeletons import BODY26, COCO17, ITOP15, VOTING16, Skeleton
from refinet_jax.io.bvh import read_bvh
from tests.outputs import readers, walker

FLOOR = walker.depth_of([walker.FLOOR], pitch=15)


def written(tmp_path, room, skeleton=BODY26):
    """The frames that are all NaN have nobody."""
    walker.write(tmp_path / "p.bvh", walker.alone(walker.seen(room, pitch=15)), skeleton, FLOOR)
    return tmp_path / "p.bvh"


def spinning(skeleton=BODY26, frames=40):
    """Two whole turns, while sitting down until the hips and knees pass a right angle."""
    return np.stack([walker.pose(skeleton, 9 * t, (t, -3), 720 * t, sit=110 * t) for t in np.linspace(0, 1, frames)])


@pytest.mark.parametrize("noise", [0.003, 0.04])
@pytest.mark.parametrize("skeleton", [BODY26, ITOP15, VOTING16, COCO17], ids=lambda skeleton: skeleton.name)
def test_forward_kinematics_returns_joints_whose_distances_vary(tmp_path, skeleton, noise):
    room = spinning(skeleton, 12)
    room += np.random.default_rng(0).normal(0, noise, room.shape)
    path = written(tmp_path, room, skeleton)
    assert np.linalg.norm(readers.bvh(path, skeleton.joints) - room, axis=-1).max() < 0.02
    motion = read_bvh(path)
    assert {len(channels) for channels in motion.channels[1:]} == {3}
    assert not motion.offsets[0].any() and np.linalg.norm(motion.offsets[1:], axis=-1).min() > 0.1


def test_a_rigid_body_rests_in_a_t_and_turns_without_jumps(tmp_path):
    motion = read_bvh(written(tmp_path, spinning()))
    assert set(motion.joints) == {*BODY26.joints, "spine"} and motion.frame_time == pytest.approx(1 / 30)
    offsets = dict(zip(motion.joints, motion.offsets, strict=True))
    rest = {"left_elbow": (30, 0, 0), "right_wrist": (-26, 0, 0), "left_ankle": (0, -43, 0), "nose": (0, -2, 11)}
    np.testing.assert_allclose([offsets[joint] for joint in rest], list(rest.values()), atol=2.5)
    assert np.abs(np.diff(motion.values[:, 3:], axis=0)).max() < 25
    assert motion.values[-1, 3] == pytest.approx(720, abs=1)


def test_an_elbow_is_a_hinge_and_a_straight_leg_does_not_spin(tmp_path):
    room = np.stack([walker.pose(VOTING16)] * 20)
    elbow, wrist, knee = VOTING16.indices(["left_elbow", "left_wrist", "left_knee"])
    outwards = Rotation.from_rotvec(np.linspace(0, 1.2, 20)[:, None] * (0, 1, 0))
    room[:, wrist] = room[:, elbow] + outwards.apply(room[:, wrist] - room[:, elbow])
    room[:, knee] += np.random.default_rng(0).normal(0, 0.008, (20, 3)) * (1, 0, 1)
    motion = read_bvh(written(tmp_path, room, VOTING16))
    angles = dict(zip(motion.joints, motion.values[:, 3:].T.reshape(-1, 3, 20), strict=True))
    np.testing.assert_allclose(angles["left_elbow"].T, [(0, 0, -50)] * 20, atol=0.1)
    assert np.abs(angles["left_hip"]).max() < 5


def test_gaps_are_filled_and_keep_the_time(tmp_path, monkeypatch):
    monkeypatch.setattr("refinet_jax.outputs.motion._BLOCK", 8)
    truth = np.stack([walker.pose(VOTING16, 0.5, (t, -3), 150 + 60 * t) for t in np.linspace(0, 1, 30)])
    room = truth.copy()
    room[[0, 1, 10, 11, 12, 13, 29]] = np.nan
    room[20:23, VOTING16.indices(["left_elbow", "pelvis"])] = np.nan
    room[:, VOTING16.joints.index("right_wrist")] = np.nan
    path = written(tmp_path, room, VOTING16)
    joints = [joint for joint in VOTING16.joints if joint != "right_wrist"]
    assert set(read_bvh(path).joints) == set(joints)
    expected = truth[np.arange(30).clip(2, 28)][:, VOTING16.indices(joints)]
    assert np.linalg.norm(readers.bvh(path, joints) - expected, axis=-1).max() < 0.02


def test_joints_with_unknown_names_are_followed_too(tmp_path):
    room = spinning(frames=8)[:, [0, 9, 15]]
    path = written(tmp_path, room, Skeleton("custom", ("a", "b c", "d")))
    assert np.linalg.norm(readers.bvh(path, ["a", "b_c", "d"]) - room, axis=-1).max() < 0.02


def test_an_empty_room_gives_no_motion(tmp_path):
    assert not len(read_bvh(written(tmp_path, np.full((3, 26, 3), np.nan))).values)
