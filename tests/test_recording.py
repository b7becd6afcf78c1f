"""A user's files, put together."""

import json

import numpy as np
import pytest
from PIL import Image

from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import BODY26, COCO17, ITOP15, OPENPOSE15, Skeleton
from refinet_jax.recording import Setup, open_recording

CLOCK = ("12-30-45-966", "12-30-46-000", "12-30-46-033")


@pytest.fixture
def opened(tmp_path):
    def open_with(name, keypoints, skeleton=None, frames=("0",), own=BODY26):
        (tmp_path / "depth").mkdir(exist_ok=True)
        for frame in frames:
            Image.fromarray(np.full((3, 4), 1000, np.uint16)).save(tmp_path / "depth" / f"{frame}.png")
        (tmp_path / "camera").write_text("5,5,2,1.5")
        (tmp_path / name).write_text(keypoints)
        return open_recording(tmp_path / "depth", tmp_path / "camera", tmp_path / name, skeleton=skeleton).settled(own)

    return open_with


def named(joints):
    return "frame,joint,x,y\n" + "".join(f"0,{joint},7,8\n" for joint in joints)


@pytest.mark.parametrize(("flag", "skeleton"), [(None, OPENPOSE15), ("itop15", ITOP15)])
def test_the_skeleton_flag_wins_where_no_joint_is_named(opened, flag, skeleton):
    text = json.dumps({"people": [{"pose_keypoints_2d": [7, 8, 1] * 15}]})
    assert opened("k.json", text, flag).keypoint_skeleton(BODY26) == skeleton


@pytest.mark.parametrize(
    ("joints", "flag"), [(COCO17.joints[::-1], "coco17"), (COCO17.joints[5:], "coco17"), (BODY26.joints, "halpe26")]
)
def test_names_that_the_flag_allows_still_place_the_joints(opened, joints, flag):
    assert opened("k.csv", named(joints), flag).skeleton == opened("k.csv", named(joints)).skeleton


def test_the_models_own_joints_may_be_spelt_another_way(opened):
    opened("k.csv", named(["wrist_l", "tail"]), "own", own=Skeleton("custom", ("tail", "lwrist")))


@pytest.mark.parametrize(
    ("flag", "cause"), [("itop15", "names the joint nose.*itop15"), ("own", "nose.*own"), ("coco", "no skeleton")]
)
def test_a_skeleton_flag_against_the_names_is_refused(opened, flag, cause):
    with pytest.raises(InputError, match=cause):
        opened("k.csv", named(COCO17.joints), flag, own=ITOP15)


@pytest.mark.parametrize("text", ["nose_x,nose_y\n7,8\n8,8\n9,8", "frame,nose_x,nose_y\n0,7,8\n1,8,8\n2,9,8"])
def test_counted_keypoints_beside_files_named_by_the_clock_are_refused(opened, text):
    with pytest.raises(InputError, match=r"12-30-46-033\.png would come before 12-30-45-966\.png"):
        opened("k.csv", text, frames=CLOCK)


def test_keypoints_that_name_such_files_pair_with_them(opened):
    rows = "".join(f"{name}.png,{x},8\n" for x, name in enumerate(CLOCK, 7))
    recording = opened("k.csv", "image,nose_x,nose_y\n" + rows, frames=CLOCK)
    assert [recording.people(frame)[0, 0, 0] for frame in (966, 0, 33)] == [7, 8, 9]


def test_keypoints_for_a_frame_number_of_twenty_digits_are_refused(opened):
    with pytest.raises(InputError, match="too large"):
        opened("k.csv", "nose_x,nose_y\n7,8", frames=["20270104123045123456"])


def test_a_word_is_not_taken_for_a_switch():
    with pytest.raises(InputError, match="aligned is True or False"):
        Setup(aligned="no")
