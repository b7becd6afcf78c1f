"""Synthetic people as training and the command line meet them."""

import dataclasses
import itertools
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from data_prep.synthetic import SyntheticPeople, demo_clip
from data_prep.synthetic.bodies import wardrobe
from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import BODY26

PEOPLE = SyntheticPeople(frames=10, seed=1)
LIMBS = BODY26.indices(BODY26.joints[5:17])


@pytest.fixture(scope="module")
def records():
    return [PEOPLE.record(i) for i in range(300)]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=Path(__file__).parents[2])


def surface_gaps(record):
    """How far each visible limb joint lies behind the depth at its pixel."""
    joints = record["joints"][LIMBS][record["visible"][LIMBS]]
    columns, rows = np.rint(joints[:, :2] / joints[:, 2:] * record["intrinsics"][:2] + record["intrinsics"][2:]).T
    z = record["depth"][rows.astype(int), columns.astype(int)] / 1000
    return (joints[:, 2] - z)[z > 0]


def test_records_have_the_layout(records):
    for record in records:
        assert record["depth"].shape == (240, 320) and record["depth"].dtype == np.uint16
        assert record["joints"].shape == (26, 3) and np.isfinite(record["joints"]).all()
        assert set(np.isnan(record["others"]).sum(axis=(1, 2))) <= {0, 26 * 3}
        assert [tag.split(": ")[0] for tag in record["tags"]] == ["pose", "occlusion", "view"]


def test_a_record_depends_only_on_seed_and_index(records):
    np.testing.assert_equal(pickle.loads(pickle.dumps(PEOPLE)).record(7), records[7])
    assert (dataclasses.replace(PEOPLE, seed=2).record(7)["depth"] != records[7]["depth"]).any()


def test_colour_adds_an_image_and_changes_nothing_else(records):
    record = dataclasses.replace(PEOPLE, color=True).record(3)
    color = record.pop("color")
    assert color.shape == (240, 320, 3) and color.dtype == np.uint8 and color.std() > 5
    np.testing.assert_equal(record, records[3])


@pytest.mark.parametrize(("height", "width"), [(240, 320), (480, 640), (160, 96)])
def test_visible_joints_lie_just_behind_the_surface(height, width):
    people = dataclasses.replace(PEOPLE, height=height, width=width)
    gaps = np.concatenate([surface_gaps(people.record(i)) for i in range(60)])
    assert 0.04 < np.median(gaps) < 0.1 and np.mean((gaps > -0.03) & (gaps < 0.25)) > 0.9


def test_somebody_facing_the_camera_has_the_left_shoulder_on_the_right(records):
    left, right = BODY26.indices(("left_shoulder", "right_shoulder"))
    for view, sign in (("front", 1), ("back", -1)):
        joints = np.stack([r["joints"] for r in records if r["tags"][::2] == ("pose: standing", f"view: {view}")])
        assert (np.sign(joints[:, left, 0] - joints[:, right, 0]) == sign).all()


def test_scenes_are_varied(records):
    assert 0.2 < np.mean([np.isfinite(record["others"]).any() for record in records]) < 0.4
    assert 0.3 < np.mean([(record["depth"] > 0).mean() < 0.4 for record in records]) < 0.5
    assert len({record["tags"][1] for record in records}) == 3 and len({record["tags"][2] for record in records}) == 4
    distances = [record["joints"][:, 2].mean() for record in records]
    assert min(distances) < 1.2 and max(distances) > 5.5


def test_held_out_bodies_never_train(records):
    held_out = set(wardrobe().numbers(held_out=True))
    assert not held_out & {record["subject"] for record in records}
    assert held_out >= {dataclasses.replace(PEOPLE, held_out_bodies=True).record(i)["subject"] for i in range(20)}


def test_batches_cover_each_epoch_and_resume(records):
    batches = list(itertools.islice(PEOPLE.batches(4, seed=5), 5))
    frames = np.concatenate([batch["frame"] for batch in batches]).tolist()
    assert sorted(frames[:10]) == sorted(frames[10:]) == list(range(10)) and frames[:10] != frames[10:]
    np.testing.assert_array_equal(batches[0]["depth"][0], records[frames[0]]["depth"])
    np.testing.assert_equal(next(PEOPLE.batches(4, seed=5, start=3)), batches[3])


def test_mocap_only_makes_no_pose_by_rule(shared):
    people = SyntheticPeople(shared / "motion/original-09_03.bvh", mocap_only=True)
    assert {people.record(i)["clip"] for i in range(30)} == {0}
    assert {dataclasses.replace(people, mocap_only=False).record(i)["clip"] for i in range(30)} == {0, -1}


def test_the_demo_clip_is_smooth_and_loops():
    clip = demo_clip(frames=61, color=False)
    joints = np.stack([[record["joints"], record["others"][0]] for record in clip])
    steps = np.linalg.norm(np.diff(joints, axis=0), axis=-1)
    assert 0.02 < steps.max() < 0.3
    np.testing.assert_allclose(joints[0], joints[-1], atol=0.01)
    assert {record["tags"][1] for record in clip} == {"occlusion: none"}


def test_a_clip_can_follow_a_bvh_file(shared):
    clip = demo_clip(frames=12, fps=30, motion=shared / "motion/original-09_03.bvh")
    assert 0.03 < np.linalg.norm(clip[-1]["joints"] - clip[-2]["joints"], axis=1).mean() < 0.25


@pytest.mark.parametrize("settings", [{"frames": 0}, {"height": 8}, {"width": 4000}, {"mocap_only": True}])
def test_bad_settings(settings):
    with pytest.raises(InputError):
        SyntheticPeople(**settings)


def test_rendering_needs_no_tensorflow_or_torch():
    code = "import sys, data_prep.synthetic as s; s.SyntheticPeople().record(0); print(*sys.modules)"
    assert set(python("-c", code).stdout.split()) & {"numba", "tensorflow", "torch"} == {"numba"}


def test_the_job_writes_shards_and_a_sheet(tmp_path):
    pytest.importorskip("tensorflow_datasets")
    job = "-m", "data_prep.synthetic", f"--data_dir={tmp_path}", "--frames=6", "--color"
    assert "6 train, 1 validation" in python(*job).stdout
    assert (tmp_path / "contact_sheet.png").is_file() and list(tmp_path.rglob("*train.tfrecord*"))
    for flag, cause in (("--seed=1", "its seed is 0"), (f"--source={tmp_path}", "no BVH motion")):
        refusal = python(*job, flag)
        assert refusal.returncode == 1 and cause in refusal.stderr and len(refusal.stderr.splitlines()) == 1
