"""The check that labels land on the body: it names each mistake, and passes sound data however awkward."""

import functools

import numpy as np
import pytest

from data_prep import checked, folder, itop, label_check, surface
from data_prep.builder import Split
from data_prep.synthetic import SyntheticPeople
from refinet_jax.geometry.skeletons import BODY26, ITOP15, VOTING16

COUNT = 24
PEOPLE = SyntheticPeople()


@functools.cache
def person(index):
    """Rooms, occluders and cropped limbs, with no word of which joints are hidden."""
    return PEOPLE.record(index) | {"visible": np.ones(len(BODY26), bool)}


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("joints", lambda joints: joints * 1000, "labels are in millimetres"),
        ("joints", lambda joints: joints * 100, "labels are in centimetres"),
        ("joints", lambda joints: joints * (1, -1, 1), "y points up; it must"),
        ("joints", lambda joints: joints * (1, -1, -1), "OpenGL"),
        ("joints", lambda joints: joints - np.array((0, 0, 0.5)), "moved by about 0.5 m in z"),
        ("joints", lambda joints: joints[:, [0, 2, 1]], "world coordinates"),
        ("depth", np.fliplr, "mirrored"),
        ("depth", np.ndarray.byteswap, "byte order"),
        ("depth", lambda depth: depth * 4, r"depth unit is wrong"),
        ("intrinsics", lambda intrinsics: intrinsics * 2, "images 2 times this size"),
        ("intrinsics", lambda intrinsics: intrinsics * (2, 2, 1, 1), "focal length about 0.5"),
    ],
)
def test_a_mistake_is_named(field, change, cause):
    verdict = label_check.judge(lambda index: person(index) | {field: change(person(index)[field])}, COUNT, 12)
    assert cause in verdict.refusal


def test_labels_deep_behind_the_body_give_a_warning():
    verdict = label_check.judge(
        lambda index: person(index) | {"joints": person(index)["joints"] + (0, 0, 0.5)}, COUNT, 12
    )
    assert "moved by about -0.5 m in z" in verdict.warning


def test_frames_out_of_step_are_named():
    verdict = label_check.judge(lambda index: person(index) | {"joints": person(index + 2)["joints"]}, COUNT, 12)
    assert "out of step: the labels fit the depth map about 2 records later" in verdict.refusal


def test_heavily_hidden_people_pass_together_and_alone():
    hidden = [record for record in map(person, range(120)) if "occlusion: heavy" in record["tags"]]
    assert label_check.measure(hidden).on_share < 0.75
    for records in (hidden, *([record] for record in hidden)):
        assert label_check.judge(records.__getitem__, len(records), COUNT) == label_check.Verdict()


@pytest.mark.parametrize("name", ["eval-a", "eval-b", "utd"])
def test_real_sets_pass(shared, tmp_path, monkeypatch, name):
    monkeypatch.setattr(checked.builder, "build", lambda *_: {})
    monkeypatch.setattr(checked, "_SHOWN", 2)
    folder.build(shared / "real" / name, tmp_path)
    assert (tmp_path / checked.SHEET).is_file() and checked.read_notes(tmp_path) == []


def test_itop_poses_pass_from_above(shared):
    side = np.load(shared / "real/itop/side_test.npz")["labels"][::300].astype(np.float32)
    records = []
    for x, y, z in side.transpose(0, 2, 1):
        joints = np.stack([x, 2.85 - z, 1.5 - y], axis=-1)
        depth = np.full((240, 320), 2950, np.uint16)
        flesh = np.linspace(*joints[ITOP15.bones.T], 6).reshape(-1, 3)
        for point in flesh[np.argsort(-flesh[:, 2])]:
            (column, row), radius = surface.project(point, itop.CAMERA.intrinsics), 0.11 * itop.CAMERA.fx / point[2]
            square = (slice(max(int(at - radius), 0), max(int(at + radius), 0)) for at in (row, column))
            depth[tuple(square)] = 1000 * (point[2] - 0.1)
        records.append({"depth": depth, "joints": joints, "intrinsics": itop.CAMERA.intrinsics, "visible": x == x})
    assert label_check.measure(records).on_share < 0.6
    assert label_check.judge(records.__getitem__, len(records), COUNT) == label_check.Verdict()


def test_swapped_sides_give_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(checked.builder, "build", lambda *_: {})
    monkeypatch.setattr(checked, "_SHOWN", 2)
    for order, warnings in ((np.arange(len(BODY26)), 0), (BODY26.mirror, 1)):
        records = [record | {"joints": record["joints"][order]} for record in map(person, range(COUNT))]
        checked.build(tmp_path, PEOPLE.layout, {}, {"train": Split(COUNT, records.__getitem__)})
        assert ["left and right are swapped" in note for note in checked.read_notes(tmp_path)] == [True] * warnings


def test_visibility_from_depth():
    depth, intrinsics = np.array([[1950, 1500, 0]], np.uint16), np.array((2.0, 2.0, 0.0, 0.0))
    joints = np.full((len(VOTING16), 3), np.nan)
    joints[:5] = (0, 0, 2), (1, 0, 2), (2, 0, 2), (3, 0, 2), (0, 0, -2)  # shown, covered, in a hole, outside, behind
    assert np.flatnonzero(surface.visible(depth, intrinsics, joints, VOTING16)).tolist() == [0, 2]
