import json
import subprocess
import sys

import numpy as np
import pytest

from data_prep import builder
from experiments.benchmark import clips, prediction
from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import BODY26
from tests import figures
from tests.training.processes import long


@pytest.fixture(scope="module")
def clip():
    return clips.rendered("320x240:3:4")


def benchmark(*flags):
    done = subprocess.run([sys.executable, "-m", "experiments.benchmark", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_timed_calls_find_the_scenes_people(clip, monkeypatch):
    monkeypatch.setattr(prediction, "_CALLS", 1)
    figures = prediction.library("default", None, clip)
    assert figures["people"] == 3
    assert 0 < figures["median_ms"] <= figures["p99_ms"]


def test_the_command_is_timed_on_the_same_frames_as_the_library(clip, tmp_path):
    depth, camera, keypoints = (type(tmp_path)(flag.partition("=")[2]) for flag in clip.write(tmp_path, 14))
    again = clips.recorded(depth, camera, keypoints, BODY26)
    assert again.camera == clip.camera
    np.testing.assert_array_equal(again.depths, clip.depths + clip.depths[:2])
    np.testing.assert_allclose(again.people, clip.people + clip.people[:2], atol=0.01)


@pytest.mark.parametrize("scene", ["640x480", "640x480:0:3", "640:1:3"])
def test_a_bad_scene_is_refused(scene):
    with pytest.raises(InputError, match="WIDTHxHEIGHT:PEOPLE:METRES"):
        clips.rendered(scene)


@long
def test_the_job_times_the_command_and_training(tmp_path):
    (row,) = benchmark("--interface=command", "--model=untrained:lifter", "--scenes=160x120:1:3", "--frames=3")
    assert (row["frames"], row["keypoints"]) == (3, True)
    assert 100 < row["peak_mb"] < 1000
    builder.build(tmp_path, figures.Figures(1).layout, {"kind": "figures"}, {"train": builder.Split(4, figures.record)})
    (row,) = benchmark("--interface=training", f"--data_dir={tmp_path}", "--config=refinet_b", "--steps=3")
    assert row["module"] == "b"
    assert row["frame_ms"] > 0
