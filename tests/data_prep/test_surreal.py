"""The SURREAL builder, on a synthetic person written in SURREAL's layout."""

import functools
import shutil

import av
import numpy as np
import pytest
import scipy.io

from data_prep import checked, surreal
from data_prep.synthetic.scenes import View
from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import VOTING16
from tests.data_prep import staging

VIEW = View.aimed((0.0, 1.0, 7.0), 0.0, 0.0, 0.0, np.array((600.0, 600.0, 160.0, 120.0)), (240, 320))
CAMERA_LOCATION = np.array((7.2, -0.9, 0.3))
FRAMES = 31
PLACES = {0: (-1.35, 0.0, 0.2), 15: (0.1, 0.5, 0.0), 30: (1.3, -0.3, -0.3)}
CLIPS = ("train/run2/01_01/01_01_c0001", "val/run2/ung_104_46/ung_104_46_c0002", "test/run2/03_01/03_01_c0001")
SMPL = (
    "pelvis left_hip right_hip - left_knee right_knee spine left_ankle right_ankle - - - neck - - head"
    " left_shoulder right_shoulder left_elbow right_elbow left_wrist right_wrist - -"
)


@functools.cache
def shot(frame):
    """Frames between the wanted ones show the person somewhere else."""
    return staging.shoot(VIEW, *PLACES[frame]) if frame in PLACES else elsewhere()


@functools.cache
def elsewhere():
    return staging.shoot(VIEW, -0.6, 0.0, 2.0)


def world_joints():
    """The world is the mirror image of what the camera shows, so SMPL's left is the pictured right."""
    world = np.ones((3, 24, FRAMES), np.float32)
    for frame in range(FRAMES):
        for name, (x, y, z) in zip(VOTING16.joints, shot(frame)[2][VOTING16.mirror], strict=True):
            world[:, SMPL.split().index(name), frame] = CAMERA_LOCATION + np.array((-z, y, -x))
    return world


def write_info(stem, joints):
    scipy.io.savemat(f"{stem}_info.mat", {"joints3D": joints, "camLoc": CAMERA_LOCATION[:, None]})


def write_depth(stem, along_rays=False, first=1):
    columns, rows = np.meshgrid(np.arange(320) - 160, np.arange(240) - 120)
    scale = np.sqrt(600**2 + columns**2 + rows**2) / 600 if along_rays else 1
    frames = (0, 1, 14, 15, 16, 29, 30)
    maps = {f"depth_{frame + first}": np.float32(np.minimum(shot(frame)[0] * scale, 1e10)) for frame in frames}
    scipy.io.savemat(f"{stem}_depth.mat", maps, do_compression=True)


def write_video(stem, frames=FRAMES):
    with av.open(f"{stem}.mp4", "w") as video:
        stream = video.add_stream("h264", 30, {"preset": "ultrafast", "crf": "10"}, width=320, height=240)
        for frame in range(frames):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(shot(frame)[1], format="rgb24")))
        video.mux(stream.encode())


def copy_clip(stem, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    for ending in ("_info.mat", "_depth.mat", ".mp4"):
        shutil.copy(f"{stem}{ending}", f"{to}{ending}")
    return to


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    stem = tmp_path_factory.mktemp("clip") / "clip"
    write_info(stem, world_joints())
    write_depth(stem)
    write_video(stem)
    return stem


@pytest.fixture
def root(clip, tmp_path):
    for name in (*CLIPS, "train/run0/01_01/01_01_c0001"):
        copy_clip(clip, tmp_path / "SURREAL/data/cmu" / name)
    return tmp_path / "SURREAL/data/cmu"


@pytest.mark.parametrize(("along_rays", "note"), [(False, "depth is planar"), (True, "depth runs along the rays")])
def test_the_frames_come_back(root, tmp_path, along_rays, note):
    for name in CLIPS:
        write_depth(root / name, along_rays)
    data_dir, counts = tmp_path / "set", {"train": 3, "validation": 3, "test": 3}
    assert surreal.build(tmp_path, data_dir) == surreal.build(root, data_dir) == counts
    [found] = checked.read_notes(data_dir)
    assert found.startswith(note)
    batch = staging.read(data_dir, "validation")
    assert (batch["frame"].tolist(), batch["subject"].tolist()) == (list(PLACES), [104] * 3)
    depth, color, joints, _ = map(np.array, zip(*map(shot, PLACES), strict=True))
    np.testing.assert_allclose(batch["joints"], joints, atol=1e-4)
    np.testing.assert_allclose(batch["depth"], 1000 * np.nan_to_num(depth, posinf=0), atol=0.51)
    assert np.abs(batch["color"] - color.astype(int))[np.isfinite(depth)].mean() < 6
    left, right = batch["joints"][1, VOTING16.indices(("left_shoulder", "right_shoulder")), 0]
    assert left > right  # They face the camera.


def test_the_kind_of_depth_can_be_stated(root, tmp_path):
    surreal.build(root, tmp_path / "set", color=False, depth="ray")
    batch = staging.read(tmp_path / "set", "test")
    body = batch["depth"][0] > 0
    assert "color" not in batch and np.median(1000 * shot(0)[0][body] - batch["depth"][0][body]) > 100


def test_damage_costs_only_its_clips_and_frames(root, clip, tmp_path):
    stems = [copy_clip(clip, root / f"train/run2/02_01/02_01_c000{number}") for number in range(7)]
    joints = world_joints()
    write_info(stems[0], joints[..., 0])
    write_info(stems[1], 0 * joints)
    write_depth(stems[2], first=2)
    write_video(stems[3], 20)
    stems[4].with_suffix(".mp4").write_bytes(b"not a video")
    with open(f"{stems[5]}_depth.mat", "r+b") as file:
        file.truncate(3000)
    joints[..., 0], joints[2, :, 30] = 0, 9
    write_info(stems[6], joints)
    assert surreal.build(root, tmp_path / "set")["train"] == 4
    notes = checked.read_notes(tmp_path / "set")[1:]
    causes = ("6 of 10 clips", "no time axis", "all zero", "no depth_1", "ends before frame 30", "cannot read")
    for note, cause in zip(notes, (*causes, "cannot read", "all zero", "outside the picture"), strict=True):
        assert note.startswith("skipped") and cause in note


def test_flipped_labels_stop_the_build(root, tmp_path):
    joints = world_joints()
    joints[2] = 2 * CAMERA_LOCATION[2] - joints[2]
    for name in CLIPS:
        write_info(root / name, joints)
    with pytest.raises(InputError, match=r"in 3 of 3 clips.*mirrored"):
        surreal.build(root, tmp_path / "set")


def test_a_source_without_run2_is_named(tmp_path):
    with pytest.raises(InputError, match="no clips in train/run2"):
        surreal.build(tmp_path, tmp_path / "set")
