import jax
import numpy as np
import pytest

from refinet_jax import InputError, Skeleton
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.skeletons import COCO17, ITOP15, OPENPOSE18, convert


def test_published_joint_orders():
    assert [COCO17.joints[i] for i in (0, 1, 4, 5, 10, 16)] == [
        "nose", "left_eye", "right_ear", "left_shoulder", "right_wrist", "right_ankle"
    ]  # fmt: skip
    assert [ITOP15.joints[i] for i in (2, 7, 8, 13)] == ["right_shoulder", "left_wrist", "torso", "right_ankle"]
    assert [OPENPOSE18.joints[i] for i in (4, 8, 13, 14)] == ["right_wrist", "right_hip", "left_ankle", "right_eye"]
    assert np.flatnonzero(ITOP15.lower_body).tolist() == list(range(8, 15))


@pytest.mark.parametrize("skeleton", skeletons.NAMED.values(), ids=skeletons.NAMED)
def test_mirroring_twice_and_converting_to_itself_change_nothing(skeleton):
    points = np.random.default_rng(0).normal(size=(len(skeleton), 3)).astype(np.float32)
    np.testing.assert_array_equal(points[skeleton.mirror][skeleton.mirror], points)
    np.testing.assert_array_equal(convert(points, skeleton, skeleton), points)


def test_derived_joints_and_missing_ones():
    coco = np.random.default_rng(0).normal(size=(2, 17, 2)).astype(np.float32)
    coco[1, [3, 11]] = np.nan
    itop = jax.jit(jax.vmap(lambda points: convert(points, COCO17, ITOP15)))(coco)
    np.testing.assert_allclose(itop[0, 0], coco[0, [3, 4]].mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(itop[0, 8], coco[0, [5, 6, 11, 12]].mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(itop[1, 0], coco[1, [1, 2]].mean(axis=0), atol=1e-6)
    assert np.flatnonzero(np.isnan(itop[1, :, 0])).tolist() == [8, 10]


def test_a_skeleton_without_twins_cannot_be_mirrored():
    assert Skeleton("custom", ("head", "left_wrist")).mirror is None


def test_an_unknown_number_of_keypoints_names_the_known_ones():
    with pytest.raises(InputError, match=r"17 \(coco17\)"):
        skeletons.of_keypoints(19, ITOP15)


def test_a_custom_skeleton_as_large_as_a_common_one_has_to_be_stated():
    own = Skeleton("custom", ("pelvis", *COCO17.joints[1:]))
    with pytest.raises(InputError, match="could be coco17 or your own"):
        skeletons.of_keypoints(17, own)
    assert [skeletons.of_keypoints(17, own, name) for name in ("own", "coco17")] == [own, COCO17]
    assert skeletons.of_keypoints(15, own) == ITOP15


@pytest.mark.parametrize(
    ("count", "coco"),
    [
        (25, [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11, 19, 22, 21, 24]),
        (26, [*range(17), 20, 21, 24, 25]),
        (33, [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28, 31, 32, 29, 30]),
        (133, [*range(17), 17, 20, 19, 22]),
    ],
)
def test_detectors_joints_are_taken_from_their_published_places(count, coco):
    target = Skeleton("custom", (*COCO17.joints, "left_big_toe", "right_big_toe", "left_heel", "right_heel"))
    source = skeletons.of_keypoints(count, ITOP15)
    assert convert(np.arange(count, dtype=np.float32)[:, None], source, target)[:, 0].tolist() == coco
    assert skeletons.reachable(source, ITOP15).all() and skeletons.reachable(source, skeletons.VOTING16).all()


def test_other_spellings_of_a_joint_match():
    target = Skeleton("custom", ("lwrist", "knee_right", "left_hand", "r_foot", "mid_hip", "lip"))
    joints = convert(np.arange(17, dtype=np.float32)[:, None], COCO17, target)[:, 0]
    np.testing.assert_array_equal(joints, [9, 14, np.nan, 16, 11.5, np.nan])
