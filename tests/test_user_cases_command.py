"""What only `refinet predict` can show, with the default model: its files, its flags and whole sequences."""

import csv
import functools
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import refinet_jax as rj
from refinet_jax import cli
from refinet_jax.geometry.skeletons import BODY26, COCO17
from tests import camera_files, figures, scenes
from tests.io.test_bags import SDK_COLOR, SDK_DEPTH, START, Recorder
from tests.outputs import readers
from tests.outputs.test_writer import files_of_at_most
from tests.scenes import LIMBS, model, room

PREDICT = ["predict", "--depth=depth", "--camera=camera.json", "--keypoints=keypoints.json", "--output=poses.csv"]
load = functools.cache(rj.load)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rj, "load", load)
    Path("depth").mkdir()


def save(frames, camera=None):
    """Writes {frame: (depth, keypoints)}."""
    entries = []
    for frame, (depth, people) in frames.items():
        if depth is not None:
            Image.fromarray(np.ascontiguousarray(depth)).save(f"depth/{frame}.png", compress_level=0)
        entries += [{"image_id": frame, "keypoints": person.ravel().tolist()} for person in people]
    Path("keypoints.json").write_text(json.dumps(entries))
    Path("camera.json").write_text(camera_files.struct(camera or room().camera))


def still(*frames):
    return dict.fromkeys(frames, (room().depth, room().keypoints))


def read(path="poses.csv"):
    """{frame: {person: [J, 3]}}"""
    frames = {}
    with open(path) as file:
        for row in csv.DictReader(file):
            frames.setdefault(int(row["frame"]), {}).setdefault(int(row["person"]), []).append([row[a] for a in "xyz"])
    return {frame: {who: np.array(xyz, float) for who, xyz in people.items()} for frame, people in frames.items()}


def run(*flags):
    cli.main([*PREDICT, *flags])
    return read()


def failure(*flags):
    with pytest.raises(SystemExit) as stopped:
        cli.main([*PREDICT, *flags])
    assert not Path("poses.csv").exists()
    return stopped.value.code


def apart(one, other):
    return np.linalg.norm(one - other, axis=-1)[..., LIMBS].mean(axis=-1)


def assert_same(people, within=0.003):
    expected = model()(room().depth, room().camera, room().keypoints).xyz
    assert len(people) == 2
    assert apart(np.array(list(people.values()))[:, None], expected).min(axis=0).max() < within


@pytest.mark.parametrize("unit", [0.00025, 0.0001])
def test_finer_counts_give_the_same_with_their_unit_and_no_pose_without(unit):
    counts = np.minimum(room().depth * (0.001 / unit), 65535).astype(np.uint16)
    save(dict.fromkeys(range(3), (counts, room().keypoints)))
    assert f"(--depth_unit={unit})" in failure()
    assert not list(Path().glob("poses*"))
    assert_same(run(f"--depth_unit={unit}")[2])


def test_float_millimetres_are_named_and_the_check_can_be_switched_off():
    save(still(0))
    np.save("stack.npy", room().depth[None].astype(np.float32))
    assert "(--depth_unit=0.001) and not 1000 mm" in failure("--depth=stack.npy")
    assert run("--depth=stack.npy", "--nocheck_scale") == {}


def test_a_big_endian_pgm_and_a_trailing_axis_among_other_files():
    save({frame: (None, room().keypoints) for frame in (1, 2)})
    Path("depth/d1.PGM").write_bytes(b"P5 320 240 65535\n" + room().depth.astype(">u2").tobytes())
    np.save("depth/d2.npy", room().depth[..., None])
    Path("depth/notes3.txt").write_text("take 3")
    frames = run("--camera=" + ",".join(map(str, room().camera.intrinsics)))
    assert list(frames) == [1, 2]
    for people in frames.values():
        assert_same(people)


def test_files_saved_again_by_a_spreadsheet_give_the_same_bytes():
    save(still(1, 2))
    run()
    expected = Path("poses.csv").read_bytes()
    rows = ["FRAME;Person;Joint;X;Y;Score", ""] + [
        f"{frame};{who};{joint.upper()};{x};{y};{score}".replace(".", ",")
        for frame in (1, 2)
        for who, person in enumerate(room().keypoints)
        for joint, (x, y, score) in zip(COCO17.joints, person, strict=True)
    ]
    Path("K.CSV").write_text("\r\n".join([*rows, ";;;;;"]), "utf-8-sig")
    Path("C.CSV").write_text(camera_files.headed(room().camera).upper().translate({44: ";", 46: ",", 10: "\r\n"}))
    run("--keypoints=K.CSV", "--camera=C.CSV")
    assert Path("poses.csv").read_bytes() == expected


def test_colour_keypoints_need_both_cameras_and_either_cameras_pixels_are_recognised():
    both = scenes.with_color(room().camera)
    save({0: (room().depth, scenes.seen_by(both.color, room().joints, both.color_from_depth))})
    Path("color.yaml").write_text(camera_files.ros(both.color))
    Path("pose.json").write_text(json.dumps(both.color_from_depth))
    Path("both.txt").write_text(camera_files.enumerated(room().camera, both.color, both.color_from_depth))
    assert "--color_camera" in failure()
    assert "far outside" in failure("--camera=both.txt", "--keypoints_in=depth")
    assert_same(run("--color_camera=color.yaml", "--extrinsics=pose.json")[0], 0.005)
    assert_same(run("--camera=both.txt")[0], 0.005)
    save(still(0))
    assert_same(run("--camera=both.txt")[0])
    assert run("--camera=both.txt", "--keypoints_in=color") == {}


def test_a_turned_and_mirrored_camera_gives_the_same():
    depth, camera, keypoints = scenes.mounted(room(), 3, True)
    save({0: (depth, keypoints)}, camera)
    assert_same(run("--turns=3", "--mirrored")[0])


def test_the_summary_counts_gaps_empty_frames_and_keypoints_that_missed(capsys):
    depth, camera, joints = scenes.alone(aside=-1.0, wall=1.5)
    people = figures.keypoints(joints[None, :17], camera)
    astray = people + np.array([190, -20, 0])
    save({1: (depth, people), 2: (depth, []), 3: (None, people), 4: (depth, astray), 10: (depth, people)}, camera)
    assert list(run()) == [1, 10]
    assert capsys.readouterr().out == (
        "poses.csv: 4 frames; 2 poses (at most 1 in a frame); 2 frames with nobody; 2 gaps in the frame numbers"
        " (3, 5-9); 1 frame with keypoints but no depth file; 1 frame whose keypoints missed the body\n"
    )


def test_a_video_keeps_ids_through_shuffles_and_gaps_and_repairs_exchanged_sides(capsys):
    frames = {}
    for frame in range(30):
        people = room().keypoints[:, COCO17.mirror] if frame in (14, 15) else room().keypoints.copy()
        people[frame % 2, :, 2] = 0.3
        frames[frame] = None if frame == 20 else room().depth, [] if frame == 5 else people
    save(frames)
    assert apart(run()[0][0], read()[1][0]) > 0.5
    tracked = run("--fps=30")
    assert set(range(30)) - set(tracked) == {5, 20}
    assert max(apart(people[who], tracked[0][who]) for people in tracked.values() for who in (0, 1)) < 0.02
    assert Path("poses.csv").read_text().endswith(",0.966667\n")
    assert "29 frames; 2 people; 56 poses" in capsys.readouterr().out


def test_a_late_frame_is_drawn_over_its_own_depth(monkeypatch):
    monkeypatch.setattr("refinet_jax.tracking.files.LOOK_AHEAD", 2)
    save({frame: (room().depth * (frame != 5), room().keypoints) for frame in range(8)})
    cli.main([*PREDICT, "--fps=10", "--output=overlay.gif"])
    assert [bool(picture[:, :640].any()) for picture, _ in readers.gif("overlay.gif")] == [f != 5 for f in range(8)]


@pytest.mark.parametrize("output", ["poses.csv", "poses.trc"])
def test_a_corrupt_file_in_a_video_is_named_and_the_waiting_frames_are_kept(output):
    save(still(*range(6)))
    Path("depth/4.png").write_bytes(Path("depth/4.png").read_bytes()[:999])
    message, partial = failure("--fps=30", f"--output={output}"), Path(output.replace(".", ".partial."))
    assert "4.png" in message and message.endswith(f"kept 4 finished frames in {partial}")
    assert len(read(partial) if output == "poses.csv" else readers.trc(partial)[1]) == 4
    assert not Path(output).exists()


def test_ctrl_c_in_a_video_keeps_the_waiting_frames(monkeypatch, capsys):
    def interrupted(self, depth, *more):
        if not depth.any():
            raise KeyboardInterrupt
        return estimate(self, depth, *more)

    estimate = rj.Estimator.__call__
    monkeypatch.setattr(rj.Estimator, "__call__", interrupted)
    save(still(0, 1, 2, 4) | {3: (0 * room().depth, [])})
    assert failure("--fps=30") == 130
    assert capsys.readouterr().err == "interrupted; kept 3 finished frames in poses.partial.csv\n"
    assert list(read("poses.partial.csv")) == [0, 1, 2]


def test_a_full_disk_is_named_and_whole_frames_are_kept():
    save(still(*range(5)))
    run()
    size = Path("poses.csv").rename("whole.csv").stat().st_size
    with files_of_at_most(size // 2):
        message = failure()
    assert "cannot write poses.partial.csv" in message and "kept 2 finished frames" in message
    assert [[len(xyz) for xyz in people.values()] for people in read("poses.partial.csv").values()] == [[26, 26]] * 2


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_bag_brings_its_camera_and_times(kind, capsys):
    bag = Recorder(Path(), kind)
    bag.info(f=room().camera.fx, size=(320, 240))
    for period in (0, 1, 2, 5, 6):
        bag.image(pixels=room().depth, time=START + period / 15)
    cli.main(["predict", f"--depth={bag.save()}", "--output=walk.trc"])
    table, points = readers.trc("walk.trc")
    assert table["DataRate"] == 15 and np.flatnonzero(np.isfinite(points[:, 0, 0])).tolist() == [0, 1, 2, 5, 6]
    assert capsys.readouterr().out == (
        "walk.trc: 5 frames; 2 people; 10 poses (at most 2 in a frame); 0 frames with nobody;"
        " 1 gap in the time stamps; other people in walk.person1.trc\n"
    )


def test_a_realsense_bag_brings_its_unit_and_colour_camera():
    bag, color = Recorder(Path(), "ros1"), rj.Camera(460, 460, 319.5, 179.5, 640, 360)
    pose = np.eye(4) + 0.05 * np.eye(4, k=3)
    save(dict.fromkeys(range(2), (None, scenes.seen_by(color, room().joints, pose))))
    for stream, camera, x in ((SDK_DEPTH, room().camera, 0.0), (SDK_COLOR, color, 0.05)):
        bag.info(f"{stream}/info/camera_info", camera.fx, model="Brown Conrady", size=(camera.width, camera.height))
        bag.add(f"{stream}/tf/0", bag.transform(x))
    for time in (5.0, 5.25):
        bag.image(f"{SDK_DEPTH}/image/data", room().depth * 4, "mono16", time, sdk_unit=0.00025)
    flags = ["predict", f"--depth={bag.save()}", "--keypoints=keypoints.json", "--output=poses.csv"]
    cli.main(flags)
    assert_same(read()[1], 0.006)
    assert Path("poses.csv").read_text().endswith(",5.250000\n")
    cli.main([*flags, "--fps=10"])
    assert Path("poses.csv").read_text().endswith(",0.100000\n")


def test_a_pitched_camera_gives_a_constant_height_above_the_floor():
    frames, pitch = {}, np.radians(15)
    for frame, away in enumerate((2.5, 3.0, 3.5, 4.0, 4.5)):
        depth, camera, joints = scenes.alone(away, wall=1.0, down=pitch, eye=1.6)
        frames[frame] = depth, figures.keypoints(joints[None, :17], camera)
    save(frames, camera)
    neck = joints[BODY26.joints.index("neck")]
    height = 1.6 - neck[1] * np.cos(pitch) - neck[2] * np.sin(pitch)
    for output in ("walk.trc", "walk.bvh"):
        cli.main([*PREDICT, "--fps=2", f"--output={output}"])
    np.testing.assert_allclose(readers.trc("walk.trc")[1][:, BODY26.joints.index("neck"), 1], [height] * 5, atol=0.03)
    np.testing.assert_allclose(readers.bvh("walk.bvh", ["neck"])[:, 0, 1], [height] * 5, atol=0.03)
