import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from data_prep import checked, folder
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera, pixel_from_camera
from refinet_jax.geometry.readings import metres_at
from refinet_jax.geometry.skeletons import COCO17
from refinet_jax.io.cameras import write_camera
from refinet_jax.training.shards import Shards, splits
from tests import camera_files, scenes
from tests.scenes import room


def save_depth(path, value, shape=(6, 8)):
    Image.fromarray(np.full(shape, value, np.uint16)).save(path)


def run_command(*options):
    return subprocess.run([sys.executable, "-m", "data_prep.folder", *options], capture_output=True, text=True)


@pytest.fixture
def source(tmp_path):
    """Frames 1 to 20 with labels, of which frame 2 lacks a joint, and frame 21 without."""
    source = tmp_path / "source"
    (source / "depth").mkdir(parents=True)
    write_camera(source / "camera.json", Camera(fx=10, fy=11, cx=4, cy=3, width=8, height=6))
    for frame in range(1, 22):
        save_depth(source / "depth" / f"{frame}.png", 2000 + 4 * frame)
    rows = [f"{frame},{joint},0,0,{2 + frame / 256}" for frame in range(1, 21) for joint in ("head", "tail")]
    rows.remove(f"2,tail,0,0,{2 + 2 / 256}")
    (source / "labels.csv").write_text("\n".join(["frame,joint,x,y,z", *rows]))
    return source


def test_the_last_tenth_is_held_out(source, tmp_path):
    assert folder.build(source, tmp_path / "set") == {"train": 18, "test": 2}
    train, test = (next(Shards(tmp_path / "set", split).in_order(2)) for split in ("train", "test"))
    assert test["frame"].tolist() == (256 * (test["joints"][:, 0, 2] - 2)).tolist() == [19, 20]
    assert test["depth"][:, 0, 0].tolist() == [2076, 2080]
    assert train["intrinsics"][0].tolist() == [10, 11, 4, 3]
    assert train["visible"].tolist() == [[True, True], [True, False]]
    assert np.isnan(train["joints"][1, 1]).all()
    assert "keypoints" not in train and len(checked.read_notes(tmp_path / "set")) == 1


def test_the_command_stores_the_labelled_persons_keypoints(source, tmp_path):
    people = [{"image_id": 1, "keypoints": [x, 3, score] * 17} for x, score in ((7, 1), (4.5, 0.5))]
    (source / "keypoints.json").write_text(json.dumps(people))
    options = [f"--source={source}", f"--data_dir={tmp_path / 'set'}", "--held_out=1", "--depth_unit=0.00025"]
    done = run_command(*options, "--nocheck_labels")
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"detector keypoints: {source / 'keypoints.json'}\n{tmp_path / 'set'}: 20 test records\n"
    assert f"skipped 1 frame of {source / 'depth'}: no labels\n" in done.stderr
    shards = Shards(tmp_path / "set", "test")
    batch = next(shards.in_order(2))
    assert shards.layout.keypoint_skeleton == COCO17
    assert batch["keypoints"][:, 0].tolist() == [[4.5, 3, 0.5], [0, 0, 0]]
    assert batch["depth"][0, 0, 0] == 501


def test_a_wrong_unit_stops_the_build_and_leaves_a_sheet(source, tmp_path):
    with pytest.raises(InputError, match=r"in the train split, only 0% .* likely cause: .*contact_sheet\.png"):
        folder.build(source, tmp_path / "set", depth_unit=0.01)
    assert [path.name for path in (tmp_path / "set").iterdir()] == ["contact_sheet.png"]


def labelled_room(source, depth, camera, keypoints):
    """One frame of the rendered room, in other formats than the usual, with labels for the second person."""
    (source / "depth").mkdir()
    np.save(source / "depth" / "7.npy", depth / 1000)
    np.save(source / "found.npy", keypoints)
    (source / "camera.yaml").write_text(camera_files.ros(camera))
    rows = [f"7,{joint},{x},{y},{z}" for joint, (x, y, z) in zip(COCO17.joints, room().joints[1], strict=False)]
    (source / "labels.csv").write_text("\n".join(["frame,joint,x,y,z", *rows]))
    return {"held_out": 1, "keypoints": source / "found.npy", "camera": source / "camera.yaml"}


def assert_on_the_labels(data_dir):
    """Returns the one record's depth."""
    batch = next(Shards(data_dir, "test").in_order(1))
    pixels = np.asarray(pixel_from_camera(batch["joints"][0], batch["intrinsics"][0]))
    np.testing.assert_allclose(batch["keypoints"][0, 5:, :2], pixels[5:], atol=1)
    under = metres_at(batch["depth"][0], pixels[5:])
    assert np.median(np.abs(under - batch["joints"][0, 5:, 2])) < 0.1
    return batch["depth"][0]


def test_the_command_stands_a_turned_and_mirrored_camera_upright(tmp_path):
    labelled_room(tmp_path, *scenes.mounted(room(), 1, True))
    flags = ["--camera=camera.yaml", "--keypoints=found.npy", "--held_out=1", "--turns=1", "--mirrored"]
    done = run_command(f"--source={tmp_path}", f"--data_dir={tmp_path / 'set'}", *flags)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(assert_on_the_labels(tmp_path / "set"), room().depth)


def test_a_lens_is_straightened_and_colour_keypoints_are_carried_over(tmp_path):
    camera = scenes.with_color(dataclasses.replace(room().camera, distortion=(-0.25, 0.05)))
    keypoints = scenes.seen_by(camera.color, room().joints, camera.color_from_depth)
    options = labelled_room(tmp_path, scenes.through_lens(room(), camera), camera, keypoints)
    (tmp_path / "camera.yaml").write_text(camera_files.enumerated(camera, camera.color, camera.color_from_depth))
    folder.build(tmp_path, tmp_path / "set", **options, keypoints_in="color")
    assert assert_on_the_labels(tmp_path / "set").shape[1] > 330
    with pytest.raises(InputError, match="another data set"):
        folder.build(tmp_path, tmp_path / "set", **options, keypoints_in="depth")


def test_a_moved_source_is_the_same_and_a_changed_one_is_not(source, tmp_path):
    counts = folder.build(source, tmp_path / "set")
    moved = source.rename(tmp_path / "moved")
    assert folder.build(moved, tmp_path / "set") == counts
    save_depth(moved / "depth" / "5.png", 1)
    with pytest.raises(InputError, match=r"another data set \(its depth"):
        folder.build(moved, tmp_path / "set")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "lacks 1 of the labelled frames, first frame 20"),
        (lambda path: path.write_bytes(b"x"), r"cannot read the depth file .*20\.png"),
        (lambda path: save_depth(path, 1, (3, 4)), r"20\.png is 4x3 but the camera is for 8x6"),
    ],
)
def test_a_bad_frame_is_named_and_leaves_no_set(source, tmp_path, damage, cause):
    damage(source / "depth" / "20.png")
    with pytest.raises(InputError, match=cause):
        folder.build(source, tmp_path / "set")
    with pytest.raises(InputError, match="no data set"):
        splits(tmp_path / "set")


def test_choosing_keypoints(source):
    assert folder.choose_keypoints(source, None) is None
    for name in ("keypoints_weak.json", "keypoints_good.json"):
        (source / name).touch()
    assert folder.choose_keypoints(source, None) == source / "keypoints_good.json"
    assert folder.choose_keypoints(source, "keypoints_weak.json") == source / "keypoints_weak.json"
    assert folder.choose_keypoints(source, "none") is None


def test_an_unknown_flag_is_one_line():
    done = run_command("--sauce=x")
    assert done.returncode == 1
    assert done.stderr.startswith("error: Unknown command line flag 'sauce'") and done.stderr.count("\n") == 1
