import dataclasses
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
    assert figures["plain_gflop"] == pytest.approx(0.22, rel=0.1)


def test_a_clip_is_read_back_as_it_was_written_for_the_command(clip, tmp_path):
    flags = clip.write(tmp_path, 14)
    again = clips.recorded(flags["depth"], flags["camera"], flags["keypoints"], BODY26)
    assert (again.camera, flags["skeleton"]) == (clip.camera, "coco17")
    np.testing.assert_array_equal(again.depths, clip.depths + clip.depths[:2])
    np.testing.assert_allclose(again.people, clip.people + clip.people[:2], atol=0.01)


def test_frames_with_nobodys_keypoints_are_not_timed(clip, tmp_path):
    flags = dataclasses.replace(clip, people=[clip.people[0][:0], *clip.people[1:]]).write(tmp_path, 3)
    again = clips.recorded(flags["depth"], flags["camera"], flags["keypoints"], BODY26)
    np.testing.assert_array_equal(again.depths, clip.depths[1:3])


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
