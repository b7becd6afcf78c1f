"""Files that a release wrote must open in every later one. A `stored/vN` never changes; a new version gets another.

Each has two records of `figures`, a checkpoint after the first of two steps on them, its weights file, and the joints
that the release gave on the first record: from those two, and at the end of the run.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import refinet_jax as rj
from refinet_jax.io import weights
from refinet_jax.methods.pose import Pose
from refinet_jax.training import checkpoints, loop, shard_format
from refinet_jax.training.config import Config, Schedule, Stage
from refinet_jax.training.shards import Shards
from tests import figures

STORED = Path(__file__).parent / "stored"
each_version = pytest.mark.parametrize("folder", sorted(STORED.glob("v*")), ids=lambda path: path.name)


def assert_joints(model, folder, name):
    record = figures.record(0)
    poses = rj.load(model, check_scale=False)(record["depth"], figures.CAMERA, figures.keypoints(record["joints"]))
    np.testing.assert_allclose(poses.xyz[0], json.loads((folder / "joints.json").read_text())[name], atol=1e-4)


def test_todays_versions_are_stored():
    assert (STORED / f"v{max(shard_format.VERSION, checkpoints.FORMAT_VERSION, weights.FORMAT_VERSION)}").is_dir()


@each_version
def test_shards_give_their_records(folder):
    (batch,) = Shards(folder / "data", "train").in_order(2)
    for name, value in figures.record(1).items():
        np.testing.assert_allclose(batch[name][1], value, atol=1e-6)


@each_version
@pytest.mark.parametrize("name", ["run", "weights.safetensors"])
def test_models_give_the_same_joints(folder, name):
    assert_joints(folder / name, folder, name)


@each_version
def test_a_checkpoint_resumes_to_the_same_end(folder, tmp_path):
    shutil.copytree(folder / "run", tmp_path / "run")
    method = Pose(32, widths=(4, 4, 32), depths=(0, 0, 0), joint_width=8, joint_depth=0)
    loop.train(Config({"pose": Stage(method, Schedule(4, 1, 2))}), Shards(folder / "data", "train"), tmp_path / "run")
    assert_joints(tmp_path / "run", folder, "resumed")
