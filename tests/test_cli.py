"""The `refinet` command and `refinet_jax.predict` behind it, with a stand-in for the estimator."""

import io
import json
import struct
import subprocess
import sys
import types
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import refinet_jax
from refinet_jax import cli
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import write_camera
from refinet_jax.predict import predict
from refinet_jax.scale_check import ScaleError
from tests.io.test_bags import RGB, START, Recorder

PREDICT = ["predict", "--depth=depth", "--camera=camera.json", "--output=poses.csv"]
WITH_KEYPOINTS = [*PREDICT, "--keypoints=keypoints.json"]


def heads(xyz):
    xyz = np.array(xyz, np.float32).reshape(-1, 1, 3)
    return refinet_jax.Poses(xyz, np.ones((len(xyz), 1)), ("head",), np.arange(len(xyz)), xyz[..., 0] > 0)


class Echo:
    """Puts each person's one joint at (first keypoint's x, 0, first pixel's depth); finds one person unaided.

    With colour, x is the first pixel's red. It raises `errors[depth]` for a depth that is among those.
    """

    skeleton = refinet_jax.Skeleton("own", ("head",))

    def __init__(self, errors=(), uses_color=False):
        self.errors, self.uses_color = dict(errors), uses_color

    def __call__(self, depth, camera, keypoints, skeleton, color):
        if depth[0, 0] in self.errors:
            raise self.errors[depth[0, 0]]
        xs = [-1] if keypoints is None else keypoints[:, 0, 0]
        return heads([[x if color is None else color[0, 0, 0], 0, depth[0, 0]] for x in xs])

    def nobody(self):
        return heads([])


def write_depth(*frames, step=1000):
    for frame in frames:
        Image.fromarray(np.full((3, 4), step * frame, np.uint16)).save(f"depth/{frame}.png")


def write_color(*frames, size=(4, 3)):
    Path("color").mkdir(exist_ok=True)
    for frame in frames:
        Image.new("RGB", size, (frame, 0, 0)).save(f"color/{frame}.png")


def write_keypoints(*frames):
    Path("keypoints.json").write_text(json.dumps([{"image_id": f, "keypoints": [f, 1, 1] * 17} for f in frames]))


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """A working folder with frames 1, 2 and 10, and the estimators that `--model` can name."""
    monkeypatch.chdir(tmp_path)
    Path("depth").mkdir()
    write_depth(1, 2, 10)
    write_camera(Path("camera.json"), Camera(fx=5, fy=5, cx=2, cy=1, width=4, height=3))
    write_keypoints(10, 5, 1, 10)
    models = {"default": Echo(), "runs/detector": Echo(uses_color=True)}
    monkeypatch.setattr(refinet_jax, "load", lambda model, detector, check_scale: models[detector or model])
    return models


def rows(path="poses.csv"):
    """Each row's frame, person, x and z."""
    cells = [line.split(",") for line in Path(path).read_text().splitlines()[1:]]
    return [tuple(float(row[column]) for column in (0, 1, 3, 5)) for row in cells]


def failure(argv):
    with pytest.raises(SystemExit) as stopped:
        cli.main(argv)
    assert not Path("poses.csv").exists()
    return stopped.value.code


def test_frames_pair_with_keypoints_by_number(capsys):
    cli.main(WITH_KEYPOINTS)
    assert rows() == [(1, 0, 1, 1000), (10, 0, 10, 10000), (10, 1, 10, 10000)]
    assert capsys.readouterr() == (
        "poses.csv: 3 frames; 3 poses (at most 2 in a frame); 1 frame with nobody;"
        " 1 gap in the frame numbers (3-9); 1 frame with keypoints but no depth file\n",
        "",
    )


def test_one_file_in_another_unit_without_keypoints(models):
    models["runs/mine"] = models.pop("default")
    cli.main([*PREDICT, "--depth=depth/2.png", "--depth_unit=0.00025", "--model=runs/mine"])
    assert rows() == [(2, 0, -1, 0.5)]


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "give a command"),
        (PREDICT[:-1], "required: --output"),
        ([*PREDICT, "--keypoint=k.json"], "unrecognized arguments: --keypoint"),
        ([*PREDICT, "--keypoints="], "the path is empty"),
        ([*PREDICT, "--depth_unit=mm"], "--depth_unit"),
        ([*PREDICT, "--depth=absent"], "no depth file or folder at absent"),
        ([*PREDICT, "--output=camera.json"], "must be a .csv"),
        ([*PREDICT, "--output=poses.bvh", "--model=unloaded"], "needs the frame rate"),
        ([*PREDICT, "--output=camera.json/poses.csv"], "camera.json"),
        ([*PREDICT[:2], PREDICT[3]], "give --camera"),
        *(([*PREDICT, f"--fps={fps}"], "--fps") for fps in ("0", "-30", "nan", "inf", "1e-320", "fast")),
        ([*PREDICT, "--turns=90"], "--turns: expected 0 or 1"),
        ([*PREDICT, "--color_size=HD"], "--color_size: expected a width and height"),
        ([*WITH_KEYPOINTS, "--keypoints_in=color"], "no colour camera: give --color_camera"),
        ([*PREDICT, "--detector=runs/detector"], "give --color"),
    ],
)
def test_mistakes_are_one_line(argv, cause):
    message = failure(argv)
    assert message.startswith("error: ") and cause in message and "\n" not in message


def test_a_camera_for_another_size_is_refused_before_the_model_loads(models):
    models.clear()
    write_camera(Path("camera.json"), Camera(fx=5, fy=5, cx=2, cy=1, width=640, height=480))
    assert "camera.json: the depth frames are 4x3 but the camera is for 640x480" in failure(PREDICT)


def test_a_later_frame_of_another_size_is_named():
    Image.fromarray(np.ones((6, 8), np.uint16)).save("depth/2.png")
    assert "2.png is 8x6 but the camera is for 4x3; kept 1" in failure(PREDICT)


def test_the_function_keeps_its_order_of_arguments():
    paths = map(Path, ("depth", "camera.json", "poses.csv", "keypoints.json"))
    assert predict(*paths, "default", 0.0005, False, "coco17").gaps == [(3, 9)]
    assert rows()[0] == (1, 0, 1, 0.5)


def test_a_camera_files_unit_is_for_counts_and_its_rate_makes_no_video():
    stored = json.loads(Path("camera.json").read_text()) | {"depth_scale": 4000.0, "fps": 30}
    Path("camera.json").write_text(json.dumps(stored))
    np.save("floats.npy", np.full((3, 4), 1.5))
    for flags, z in (([], 0.25), (["--depth_unit=0.002"], 2), (["--depth=floats.npy"], 1.5)):
        cli.main([*PREDICT, *flags])
        assert rows()[0][3] == z
        assert "time" not in Path("poses.csv").read_text()


@pytest.mark.parametrize("flag", ["camera", "keypoints", "depth", "extrinsics", "model"])
def test_no_input_is_overwritten(flag):
    name = "input.npz" if flag == "depth" else "input.csv"
    texts = {"keypoints": "frame,joint,x,y\n1,nose,2,1", "extrinsics": "1 0 0 0 0 1 0 0 0 0 1 0"}
    Path("input.csv").write_text(texts.get(flag, "5,5,2,1.5"))
    np.savez("input.npz", np.ones((3, 4)))
    before = Path(name).read_bytes()
    assert "would overwrite the input" in failure([*PREDICT, f"--{flag}={name}", f"--output=./{name}"])
    assert Path(name).read_bytes() == before


def test_colour_pairs_by_number_and_needs_a_detector(capsys):
    write_color(1, 10)
    assert "--detector=RUN" in failure([*PREDICT, "--color=color"])
    cli.main([*PREDICT, "--color=color", "--detector=runs/detector"])
    assert rows() == [(1, 0, 1, 1000), (10, 0, 10, 10000)]
    assert "1 frame with no colour image" in capsys.readouterr().out


def test_colour_of_another_size_needs_its_camera():
    write_color(1, 2, 10, size=(40, 30))
    colored = [*PREDICT, "--color=color", "--detector=runs/detector"]
    assert "are 40x30 but the depth frames are 4x3: give --color_camera" in failure(colored)
    cli.main([*colored, "--color_camera=50,50,20,15", "--extrinsics=1,0,0,0.03,0,1,0,0,0,0,1,0"])
    assert len(rows()) == 3


def test_a_bags_colour_is_read_when_the_model_needs_it():
    bag = Recorder(Path(), "ros1")
    bag.info()
    bag.image(time=START), bag.image("/camera/color/image_raw", RGB + 7, "rgb8", time=START)
    for flags, x in (([], -1), (["--detector=runs/detector"], 7)):
        cli.main(["predict", f"--depth={bag.path if flags else bag.save()}", "--output=poses.csv", *flags])
        assert rows() == [(0, 0, x, 1000)]


TOO_FAR, TOO_NEAR = ScaleError("a giant", 4), ScaleError("a doll", 0.1)


@pytest.mark.parametrize("odd", [[1], [50], range(1, 21)], ids=["first", "last", "the first twenty"])
def test_odd_frames_in_a_good_recording_get_no_pose_and_stop_nothing(models, capsys, odd):
    write_depth(*range(1, 51))
    models["default"] = Echo({1000 * frame: TOO_FAR for frame in odd})
    cli.main(PREDICT)
    assert {row[0] for row in rows()} == set(range(1, 51)) - set(odd)
    assert "skipped for an implausible scale" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [[], ["--fps=30"]])
@pytest.mark.parametrize("frames", [10, 60])
def test_a_wrong_unit_leaves_no_pose_and_the_commonest_cause_is_named(models, frames, flags):
    write_depth(*range(1, frames + 1))
    errors = {1000 * frame: TOO_FAR for frame in range(4, 50)}
    models["default"] = Echo(errors | {3000: TOO_NEAR, 55_000: AssertionError("it should have stopped by now")})
    assert "4.png: a giant: most likely the depth unit is 0.25 mm" in failure([*PREDICT, *flags])
    assert not list(Path().glob("poses*"))


def test_a_terminal_shows_progress(monkeypatch):
    monkeypatch.setattr(sys, "stderr", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})())
    cli.main(PREDICT)
    assert "0/3" in sys.stderr.getvalue()


def test_pillows_warning_about_a_huge_image_gives_way_to_the_limit(recwarn):
    png = Path("depth/1.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 10_000, 10_000) + png[24:29]
    Path("depth/1.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    assert "10000x10000; the limit is" in failure(PREDICT)
    assert not recwarn.list


def test_keypoints_for_other_frames_are_refused():
    write_keypoints(100, 101)
    assert "image_id 100 to 101, but the depth files are numbered 1 to 10" in failure(WITH_KEYPOINTS)


def test_a_corrupt_file_is_named_and_finished_frames_are_kept():
    Path("depth/10.png").write_bytes(b"\x89PNG")
    message = failure(PREDICT)
    assert "10.png" in message and message.endswith("kept 2 finished frames in poses.partial.csv")
    assert rows("poses.partial.csv") == [(1, 0, -1, 1000), (2, 0, -1, 2000)]


@pytest.mark.parametrize(
    ("error", "said"), [(KeyboardInterrupt(), "interrupted; kept 1"), (InputError("too far"), "2.png: too far; kept 1")]
)
def test_stopping_in_the_second_frame_keeps_the_first(models, capsys, error, said):
    models["default"] = Echo({2000: error})
    assert said in str(failure(PREDICT)) + capsys.readouterr().err
    assert rows("poses.partial.csv") == [(1, 0, -1, 1000)]


def test_demo_prints_the_paths_it_wrote(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "refinet_jax.demo", types.SimpleNamespace(run=lambda folder: [folder / "a.csv"]))
    cli.main(["demo"])
    assert capsys.readouterr().out == "refinet_demo/a.csv\n"


def test_prediction_imports_no_training_extra_and_no_other_formats_library():
    script = """
import importlib, pkgutil, sys
import numpy as np
import refinet_jax, refinet_jax.cli

for module in pkgutil.iter_modules(refinet_jax.__path__, "refinet_jax."):
    importlib.import_module(module.name)
poses = refinet_jax.Poses(np.ones((1, 1, 3)), np.ones((1, 1)), ["head"], None, None)
refinet_jax.Estimator.__call__ = lambda *frame: poses
refinet_jax.cli.main()
formats = "av", "c3d", "rerun", "rosbags", "scipy.spatial"
print(sorted({"tensorflow", "tensorflow_datasets", "tensorboardX", "numba", "h5py", *formats} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script, *WITH_KEYPOINTS], capture_output=True, text=True)
    assert done.stdout.endswith("[]\n"), done.stdout + done.stderr
    assert len(rows()) == 3


def rename_depth(*names):
    for frame, name in zip((1, 2, 10), names, strict=True):
        Path(f"depth/{frame}.png").rename(f"depth/{name}.png")


@pytest.mark.parametrize(
    "names",
    [("1305031102.95", "1305031102.983333", "1305031103.05"), ("1700000000950", "1700000000983", "1700000001050")],
)
def test_files_named_by_time_keep_their_order_and_pace(names):
    rename_depth(*names)
    summary = predict("depth", "5,5,2,1.5", "poses.jsonl", fps=25)
    lines = [json.loads(line) for line in Path("poses.jsonl").read_text().splitlines()]
    assert [line["time"] for line in lines] == [0, 0.04, 0.12]
    assert "1 gap in the time stamps" in str(summary)
    predict("depth", "5,5,2,1.5", "poses.csv")
    assert [row[3] for row in rows()] == [1000, 2000, 10000]


def test_a_video_whose_last_digits_are_out_of_order_is_refused():
    rename_depth("12-30-45-966", "12-30-45-999", "12-30-46-033")
    assert "12-30-46-033.png would come before 12-30-45-966.png" in failure([*PREDICT, "--fps=30"])


def test_a_depth_scale_of_one_leaves_millimetres():
    Path("camera.json").write_text(json.dumps({"fx": 5, "fy": 5, "cx": 2, "cy": 1.5, "depth_scale": 1.0}))
    cli.main(PREDICT)
    assert rows()[0] == (1, 0, -1, 1000)


def test_a_file_named_like_another_persons_is_not_removed():
    Path("study.person7.trc").write_text("mine")
    predict("depth/1.png", "camera.json", "study.trc")
    assert Path("study.person7.trc").read_text() == "mine"
