"""The shipped models, as users call them, on rendered people that they were not trained on."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import refinet_jax as rj
from refinet_jax import demo
from refinet_jax.geometry.skeletons import BODY26, COCO17, ITOP15, OPENPOSE18, convert
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import find_frames, read_depth
from tests.scenes import LIMBS, model, room


@pytest.fixture
def scene():
    return room()


@pytest.fixture
def default():
    return model()


def errors(poses, scene):
    """Each returned person's mean limb error against the person whose keypoints they came from."""
    return np.linalg.norm(poses.xyz - scene.joints[poses.index], axis=-1)[:, LIMBS].mean(axis=1)


def test_joints_lie_near_the_truth(default, scene):
    poses = default(scene.depth, scene.camera, scene.keypoints)
    assert (poses.joints, poses.xyz.shape, poses.sigma.shape) == (BODY26.joints, (2, 26, 3), (2, 26))
    assert errors(poses, scene).max() < 0.06
    assert 0.01 < np.median(poses.sigma) < 0.08


def test_an_empty_list_of_keypoints_gives_nobody(default, scene):
    assert default(scene.depth, scene.camera, np.zeros((0, 17, 3))).sigma.shape == (0, 26)


def test_people_are_found_with_no_keypoints_at_a_high_resolution(default):
    scene = room(720, 1280)
    poses = default(scene.depth, scene.camera)
    gaps = np.linalg.norm(poses.xyz[:, None] - scene.joints, axis=-1)[..., LIMBS].mean(axis=-1)
    assert sorted(gaps.argmin(axis=1)) == [0, 1]
    assert gaps.min(axis=1).max() < 0.09


def test_equal_inputs_in_other_forms_give_the_same_joints(default, scene):
    keypoints = scene.keypoints[0].copy()
    keypoints[[9, 13]] = 0
    expected = default(scene.depth, scene.camera, keypoints).xyz
    np.testing.assert_array_equal(default(scene.depth, scene.camera, keypoints[None].tolist()).xyz, expected)

    metres = np.where(scene.depth, scene.depth / 1000, np.resize([np.nan, np.inf, -np.inf], scene.depth.shape))
    for depth in (metres, np.where(scene.depth, scene.depth, 65535), scene.depth.astype(">u2")[..., None]):
        np.testing.assert_allclose(default(depth, scene.camera, keypoints).xyz, expected, atol=2e-3)

    other = scene.keypoints[0].copy()
    other[9], other[13, 2] = np.nan, 0
    fractions = (other + np.array([0.5, 0.5, 0])) / (320, 240, 1)
    for each in (other, fractions):
        np.testing.assert_allclose(default(scene.depth, scene.camera, each).xyz, expected, atol=2e-3)


@pytest.mark.parametrize("skeleton", [ITOP15, OPENPOSE18])
def test_the_number_of_keypoints_tells_the_skeleton(default, scene, skeleton):
    keypoints = convert(scene.keypoints, COCO17, skeleton)
    assert errors(default(scene.depth, scene.camera, keypoints), scene).max() < 0.06


def test_detector_mistakes_are_repaired(default, scene):
    standing = scene.keypoints[0]
    for keypoints in (standing[COCO17.mirror], standing * ~COCO17.lower_body[:, None]):
        assert errors(default(scene.depth, scene.camera, keypoints), scene)[0] < 0.08


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": np.zeros((480, 640), np.uint16)}, "640x480 but the camera is for 320x240"),
        ({"depth": np.zeros((240, 320), np.uint8)}, "uint16 millimetres or float metres"),
        ({"depth": np.zeros((240, 320, 3), np.uint16)}, r"\[240, 320, 3\]"),
        ({"depth": np.full((240, 320), 2500.0)}, "is it in millimetres"),
        ({"keypoints": np.ones((17, 2))}, "x, y, score"),
        ({"keypoints": [np.ones((17, 3)), np.ones((18, 3))]}, "as many for each person"),
        ({"skeleton": "itop15"}, "17 keypoints a person for a skeleton of 15"),
        ({"keypoints": np.ones((19, 3))}, "19 keypoints"),
        ({"keypoints": np.ones((101, 17, 3))}, "the limit is 100"),
    ],
)
def test_bad_input_names_its_cause(default, scene, change, message):
    with pytest.raises(rj.InputError, match=message):
        default(**({"depth": scene.depth, "camera": scene.camera, "keypoints": scene.keypoints} | change))


def test_refinet_runs_whole_and_in_parts(scene):
    truth = convert(scene.joints[0], BODY26, ITOP15)
    keypoints = scene.keypoints[0] * ~COCO17.named("hip")[:, None]
    whole, alone = (rj.load("refinet", modules)(scene.depth, scene.camera, keypoints) for modules in (None, "c"))
    assert np.linalg.norm(whole.xyz[0] - truth, axis=-1).mean() < 0.08
    assert np.isnan(alone.xyz[0, :, 0]).tolist() == ITOP15.named("hip", "torso").tolist()
    assert np.isnan(alone.sigma[0]).tolist() == ITOP15.named("hip", "torso").tolist()
    with pytest.raises(rj.InputError, match="needs 2D keypoints"):
        rj.load("refinet")(scene.depth, scene.camera)
    with pytest.raises(rj.InputError, match="has the modules a, b, c"):
        rj.load("refinet", ["pose"])


def test_an_unknown_model_lists_the_shipped_ones():
    with pytest.raises(rj.InputError, match="default, refinet"):
        rj.load("refinett")


def test_two_people_are_found_in_a_real_room(default, shared):
    camera, files = read_camera(shared / "real/realsense/camera.json"), find_frames(shared / "real/realsense/depth")
    assert sum(len(default(read_depth(path), camera)) == 2 for path in files.values()) >= 18


def test_the_demo_writes_its_files_without_the_training_libraries(tmp_path):
    program = (
        "import sys; from refinet_jax.cli import main; main(['demo']); "
        "assert not {'tensorflow', 'tensorflow_datasets', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    frames = len(find_frames(demo.SAMPLE / "depth"))
    assert len((tmp_path / "refinet_demo/poses.csv").read_text().splitlines()) == 1 + frames * 2 * 26
    with Image.open(tmp_path / "refinet_demo/overlay.gif") as animation:
        assert animation.n_frames == frames
