"""The MHAD builder, on a synthetic person written in MHAD's layout."""

import functools
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from data_prep import checked, mhad, recordings
from data_prep.synthetic.scenes import View
from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import VOTING16
from tests.data_prep import staging

VIEW = View.aimed((0.9, 1.3, 3.0), 0.3, 0.12, 0.02, np.array((133.0, 134.0, 78.5, 63.0)), (120, 160))
FRAMES = 13
TABLE = 5 + 4 * np.arange(FRAMES) + np.arange(FRAMES) % 2
CLIPS = ("s01_a01_r01", "s01_a01_r05", "s02_a03_r05", "s08_a01_r01", "s11_a02_r01")

CHAINS = [("Hips", "spine", "spine1", "spine2", "Neck", "Head")]
MEANINGS = {"Hips": "pelvis", "spine1": "spine", "Neck": "neck", "Head": "head"}
for side in ("Right", "Left"):
    arm = [side + part for part in ("Shoulder", "Arm", "ArmRoll", "ForeArm", "ForeArmRoll", "Hand")]
    leg = [side + part for part in ("UpLeg", "UpLegRoll", "Leg", "LegRoll", "Foot", "ToeBase")]
    CHAINS += [("spine2", *arm), ("Hips", *leg)]
    parts = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    MEANINGS |= {name: f"{side.lower()}_{part}" for name, part in zip(arm[1::2] + leg[::2], parts, strict=True)}


def place(row):
    """x, z and yaw in a motion-capture frame."""
    return 0.4 * np.sin(0.13 * row), 0.004 * row, -0.6 + 0.03 * row


@functools.cache
def shot(frame):
    return staging.shoot(VIEW, *place(TABLE[frame]), wall=-1.5)


def bvh_text(per_metre=100):
    """30 joints, each turned at random against its parent, under a root whose OFFSET must be ignored."""
    random = np.random.default_rng(0)
    rest = dict(zip(VOTING16.joints, per_metre * staging.voting_joints(staging.walker().joints), strict=True))
    angles = []

    def block(name, origin, turned):
        position = rest[MEANINGS[name]] if name in MEANINGS else origin + random.normal(0, 9, 3)
        offset = " ".join(f"{value:.5f}" for value in turned.inv().apply(position - origin))
        head = f"JOINT {name}\n{{\nOFFSET {offset}\nCHANNELS 3 Xrotation Yrotation Zrotation\n"
        if name == "Hips":
            head = "ROOT Hips\n{\nOFFSET 30 95 -20\n"
            head += "CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation\n"
        else:
            angles.extend(random.uniform(-80, 80, 3))
            turned = turned * Rotation.from_euler("XYZ", angles[-3:], degrees=True)
        children = [chain[chain.index(name) + 1] for chain in CHAINS if name in chain[:-1]]
        below = "".join(block(child, position, turned) for child in children) or "End Site\n{\nOFFSET 0 1 0\n}\n"
        return head + below + "}\n"

    text = "HIERARCHY\n" + block("Hips", np.zeros(3), Rotation.identity())
    text += f"MOTION\nFrames: {TABLE[-1] + 1}\nFrame Time: 0.00833\n"
    for x, z, yaw in map(place, range(TABLE[-1] + 1)):
        root = Rotation.from_euler("y", yaw).apply(rest["pelvis"]) + per_metre * np.array((x, 0, z))
        text += "".join(f"{value:.5f} " for value in (*root, 0, 0, np.degrees(yaw), *angles)) + "\r\n"
    return text


def image_path(root, clip, kind, frame):
    name = f"kin_k01_{clip}_{kind}_{frame:05}.{'pgm' if kind == 'depth' else 'ppm'}"
    return root.joinpath("Kinect/Kin01", *clip.upper().split("_"), name)


def table_path(root, clip):
    return root / f"Kinect/Correspondences/corr_moc_kin01_{clip}.txt"


def bvh_path(root, clip):
    return root / f"Mocap/SkeletalData/skl_{clip}.bvh"


def write_depth(root, clip, dtype=">u2"):
    for frame in range(FRAMES):
        header = f"P5\n# a comment\n160 120\n{65535 if frame % 2 else 10000}\n".encode()
        counts = np.rint(1000 * np.nan_to_num(shot(frame)[0], posinf=0)).astype(dtype)
        image_path(root, clip, "depth", frame).write_bytes(header + counts.tobytes())


def write_table(root, clip, rows=TABLE):
    table_path(root, clip).write_text("".join(f"{i} {1.3e9 + i / 30:.6f} {row}\n" for i, row in enumerate(rows)))


def write_placement(root, view=VIEW):
    numbers = (view.rotation.ravel(), -1000 * view.rotation @ view.position)
    rotation, shift = ("".join(f"{value:.9f} " for value in values) for values in numbers)
    (root / "Calibration/RwTw_k01.txt").write_text(f"Rw={rotation}\nTw={shift}\n")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("download") / "BerkeleyMHAD"
    for folder in ("Calibration", "Kinect/Correspondences", "Mocap/SkeletalData"):
        (root / folder).mkdir(parents=True)
    (root / "Calibration/camcfg_k01.yml").write_text(
        "%YAML:1.0\nNumber of cameras: 1\nCamera_1:\n   imgWidth: 160\n   imgHeight: 120\n"
        "   K: !!opencv-matrix\n      rows: 3\n      cols: 3\n      dt: f\n"
        "      data: [ 133., 0., 7.85000000e+01, 0., 134.,\n          63., 0., 0., 1. ]\n"
    )
    write_placement(root)
    motion = bvh_text()
    for clip in CLIPS:
        image_path(root, clip, "depth", 0).parent.mkdir(parents=True)
        write_depth(root, clip)
        write_table(root, clip)
        bvh_path(root, clip).write_text(motion)
        for frame in range(FRAMES):
            Image.fromarray(shot(frame)[1]).save(image_path(root, clip, "color", frame))
    return root


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_the_frames_come_back(original, tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "_CLIPS_PER_WORKER", 2)
    counts = {"train": 10, "validation": 5, "test": 10}
    assert mhad.build(original.parent, tmp_path) == mhad.build(original, tmp_path) == counts
    assert staging.read(tmp_path, "validation")["clip"].tolist() == [10105] * 5
    test = staging.read(tmp_path, "test")
    assert test["subject"].tolist() == [8] * 5 + [11] * 5
    assert test["frame"].tolist() == [0, 3, 6, 9, 12] * 2
    depth, color, joints, visible = map(np.array, zip(*map(shot, test["frame"]), strict=True))
    np.testing.assert_allclose(test["joints"], joints, atol=1e-4)
    np.testing.assert_allclose(test["depth"], 1000 * np.nan_to_num(depth, posinf=0), atol=0.501)
    np.testing.assert_array_equal(test["color"], color)
    np.testing.assert_array_equal(test["intrinsics"][0], VIEW.intrinsics)
    found = test["visible"][:, VOTING16.indices(staging.VISIBLE_IN_BOTH)]
    assert not found.all() and np.mean(found == visible) > 0.97
    left, right = test["joints"][1, VOTING16.indices(("left_shoulder", "right_shoulder")), 0]
    assert left > right  # They face the camera.
    assert checked.read_notes(tmp_path) == [
        "skipped s04_a08_r05: MHAD was released without it",
        "the source lacks 654 of MHAD's 659 clips, first s01_a01_r02",
    ]
    assert Image.open(tmp_path / checked.SHEET).width == 1920
    with pytest.raises(InputError, match="its validation is True"):
        mhad.build(original, tmp_path, validation=False)


def test_damage_costs_only_its_clips_and_frames(root, tmp_path):
    bvh_path(root, CLIPS[1]).unlink()
    cut = image_path(root, CLIPS[2], "depth", 9)
    cut.write_bytes(cut.read_bytes()[:-1])
    write_depth(root, CLIPS[3], "<u2")
    write_table(root, CLIPS[4], [-1, *TABLE[1:-1], TABLE[-1] + 1])
    image_path(root, CLIPS[0], "color", 3).unlink()
    assert mhad.build(root, tmp_path / "set") == {"train": 4, "test": 3}
    notes = "\n".join(checked.read_notes(tmp_path / "set"))
    for note in (
        "skipped 3 of 5 clips",
        f"skipped {CLIPS[1]}: {bvh_path(root, CLIPS[1])} is missing",
        f"skipped {CLIPS[2]}: cannot read {cut}: it is cut off",
        "byte order is wrong",
        f"skipped 2 frames of {CLIPS[4]}: outside the motion capture",
        f"skipped 1 frame of {CLIPS[0]}: no color file",
    ):
        assert note in notes


def test_without_colour_or_validation(root, tmp_path):
    for path in root.rglob("*.ppm"):
        path.unlink()
    with pytest.raises(InputError, match=r"none of the 5 clips can be used; .*no color file"):
        mhad.build(root, tmp_path / "set")
    assert mhad.build(root, tmp_path / "set", color=False, validation=False) == {"train": 15, "test": 10}


def sideways(root, _):
    write_placement(root, View(VIEW.position + 0.5 * VIEW.rotation[0], VIEW.rotation, VIEW.intrinsics, VIEW.shape))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root, clip: write_depth(root, clip, "<u2"), "in 5 of 5 clips.*byte order"),
        (lambda root, clip: write_table(root, clip, np.r_[TABLE[:3], TABLE[:-3]]), "out of step.* 1 record earlier"),
        (sideways, "another camera's frame.* 0.5 m in x"),
        (lambda root, clip: bvh_path(root, clip).write_text(bvh_text(1000)), "another camera"),
        (lambda root, clip: table_path(root, clip).write_text("0 1\n"), "third column"),
        (lambda root, _: (root / "Calibration/RwTw_k01.txt").write_text("Rw=1 2\n"), "Rw= with 9 numbers"),
        (lambda root, _: (root / "Calibration/camcfg_k01.yml").write_text("a: 1\n"), "needs Camera_1"),
        (lambda root, _: shutil.rmtree(root / "Kinect", ignore_errors=True), "has no Kinect/Kin01"),
    ],
)
def test_a_fault_of_the_whole_source_stops_the_build(root, tmp_path, damage, cause):
    for clip in CLIPS:
        damage(root, clip)
    with pytest.raises(InputError, match=cause) as error:
        mhad.build(root, tmp_path / "set")
    assert "\n" not in str(error.value) and not (tmp_path / "set/refinet_records").exists()
