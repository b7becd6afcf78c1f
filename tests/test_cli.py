"""The `refinet` command and `refinet_jax.predict` behind it, with a stand-in for the estimator."""

import json
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import refinet_jax
from refinet_jax import cli
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import write_camera

PREDICT = ["predict", "--depth=depth", "--camera=camera.json", "--output=poses.csv"]
WITH_KEYPOINTS = [*PREDICT, "--keypoints=keypoints.json"]


def echo(depth, camera, keypoints, skeleton=None):
    """Puts each person's one joint at (first keypoint's x, 0, first pixel's depth); finds one person unaided."""
    xs = [-1] if keypoints is None else keypoints[:, 0, 0]
    xyz = np.array([[x, 0, depth[0, 0]] for x in xs], np.float32).reshape(-1, 1, 3)
    return types.SimpleNamespace(xyz=xyz, sigma=np.ones((len(xyz), 1)), joints=("head",))


def write_keypoints(*frames):
    Path("keypoints.json").write_text(json.dumps([{"image_id": f, "keypoints": [f, 1, 1] * 17} for f in frames]))


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """A working folder with frames 1, 2 and 10, and the estimators that `--model` can name."""
    monkeypatch.chdir(tmp_path)
    Path("depth").mkdir()
    for frame in (1, 2, 10):
        Image.fromarray(np.full((3, 4), 1000 * frame, np.uint16)).save(f"depth/{frame}.png")
    write_camera(Path("camera.json"), Camera(fx=5, fy=5, cx=2, cy=1, width=4, height=3))
    write_keypoints(10, 5, 1, 10)
    models = {"default": echo}
    monkeypatch.setattr(refinet_jax, "load", models.__getitem__, raising=False)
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
    ],
)
def test_mistakes_are_one_line(argv, cause):
    message = failure(argv)
    assert message.startswith("error: ") and cause in message and "\n" not in message


def test_a_camera_for_another_size_is_refused_before_the_model_loads(models):
    models.clear()
    write_camera(Path("camera.json"), Camera(fx=5, fy=5, cx=2, cy=1, width=640, height=480))
    assert "1.png is 4x3 but the camera is for 640x480" in failure(PREDICT)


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
    def stop(depth, camera, keypoints, skeleton):
        if depth[0, 0] == 2000:
            raise error
        return echo(depth, camera, keypoints)

    models["default"] = stop
    assert said in str(failure(PREDICT)) + capsys.readouterr().err
    assert rows("poses.partial.csv") == [(1, 0, -1, 1000)]


def test_demo_prints_the_paths_it_wrote(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "refinet_jax.demo", types.SimpleNamespace(run=lambda folder: [folder / "a.csv"]))
    cli.main(["demo"])
    assert capsys.readouterr().out == "refinet_demo/a.csv\n"


def test_prediction_imports_no_training_extra_and_no_other_formats_library():
    script = """
import importlib, pkgutil, sys, types
import numpy as np
import refinet_jax, refinet_jax.cli

for module in pkgutil.iter_modules(refinet_jax.__path__, "refinet_jax."):
    importlib.import_module(module.name)
poses = types.SimpleNamespace(xyz=np.ones((1, 1, 3)), sigma=np.ones((1, 1)), joints=["head"])
refinet_jax.load = lambda model: lambda *frame, skeleton: poses
refinet_jax.cli.main()
formats = "av", "c3d", "rerun"
print(sorted({"tensorflow", "tensorflow_datasets", "tensorboardX", "numba", "h5py", *formats} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script, *WITH_KEYPOINTS], capture_output=True, text=True)
    assert done.stdout.endswith("[]\n"), done.stdout + done.stderr
    assert len(rows()) == 3
