import json
import shutil
import signal

import jax
import numpy as np
import pytest
import safetensors.numpy
from etils import epath

import refinet_jax as rj
from data_prep import builder
from experiments import configs, evaluate
from refinet_jax.geometry.skeletons import ITOP15, from_joints
from refinet_jax.io.weights import write_weights
from refinet_jax.training import checkpoints, evaluation, lock, loop
from refinet_jax.training.checkpoints import best_steps, read_run
from refinet_jax.training.saving import Saving, Stopped
from tests import figures

CONFIG = configs.named("refinet_b").overridden(["steps=20", "batch_size=16"])
DATA = figures.Figures()
RECORD = figures.record(99)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    loop.train(CONFIG, DATA, workdir, saving=Saving(keep=0))
    yield workdir
    shutil.rmtree(workdir)


@pytest.fixture
def nearly_done(run, tmp_path):
    shutil.copytree(run / "b/18", tmp_path / "b/18")
    return tmp_path


def saved(workdir):
    return sorted(int(path.name) for path in (workdir / "b").iterdir() if path.name.isdecimal())


def test_a_run_saves_at_each_tenth_and_logs_scalars(run):
    assert saved(run) == list(range(2, 21, 2))
    events = next((run / "b/logs").iterdir()).read_bytes()
    assert all(tag in events for tag in (b"loss/offsets", b"learning_rate", b"validation/error_mm", b"time/input_wait"))


def test_a_resumed_run_ends_with_the_same_weights_and_saves_on_time(run, nearly_done):
    (nearly_done / "b/20.orbax-checkpoint-tmp").mkdir()
    loop.train(CONFIG, DATA, nearly_done, saving=Saving(seconds=0))
    assert {path.name for path in (nearly_done / "b").iterdir()} == {"18", "19", "20", "logs"}
    jax.tree.map(np.testing.assert_array_equal, *(read_run(each).modules["b"].variables for each in (run, nearly_done)))


def test_sigterm_saves_at_once_and_the_run_goes_on_to_the_same_end(run, nearly_done):
    class Preempted(figures.Figures):
        def batches(self, size, seed, start=0, rows=slice(None)):
            if start:
                signal.raise_signal(signal.SIGTERM)
            return super().batches(size, seed, start, rows)

    with pytest.raises(Stopped, match="saved step 19"):
        loop.train(CONFIG, Preempted(), nearly_done)
    spreads = (read_run(nearly_done, {"b": step}).modules["b"].spread for step in (18, 19))
    np.testing.assert_array_equal(*spreads)
    loop.train(CONFIG, DATA, nearly_done)
    jax.tree.map(np.testing.assert_array_equal, *(read_run(each).variables for each in (run, nearly_done)))


def test_pruning_keeps_the_newest_and_the_best(run, tmp_path):
    for step in (4, 6, 16, 18):
        shutil.copytree(run / f"b/{step}", tmp_path / f"b/{step}")
    metadata = tmp_path / "b/6/_CHECKPOINT_METADATA"
    stored = json.loads(metadata.read_text())
    stored["custom_metadata"]["validation"]["error_mm"] = 0.5
    metadata.write_text(json.dumps(stored))
    loop.train(CONFIG, DATA, tmp_path, saving=Saving(keep=2))
    assert saved(tmp_path) == [6, 18, 20]
    assert best_steps(tmp_path) == {"b": 6}


def test_a_checkpoint_that_was_cut_short_in_a_bucket_is_passed_over_and_replaced(run, nearly_done, monkeypatch):
    monkeypatch.setattr(checkpoints, "in_bucket", lambda _: True)
    shutil.copytree(run / "b/20", nearly_done / "b/20", ignore=shutil.ignore_patterns("commit_success.txt", "d"))
    assert best_steps(nearly_done) == {"b": 18}
    loop.train(CONFIG, DATA, nearly_done)
    jax.tree.map(np.testing.assert_array_equal, *(read_run(each).variables for each in (run, nearly_done)))


def test_a_follower_sees_each_new_checkpoint_and_ends_with_the_run(run, nearly_done, monkeypatch):
    monkeypatch.setattr(evaluate, "_POLL_SECONDS", 0)
    with pytest.raises(rj.InputError, match="no new checkpoint"):
        list(evaluate.follow(epath.Path(nearly_done), patience=0.1))
    follower = evaluate.follow(epath.Path(nearly_done), patience=60)
    assert next(follower)[0] == {"b": 18}
    loop.train(CONFIG, DATA, nearly_done)
    assert [steps for steps, _ in follower] == [{"b": 20}]


def test_other_settings_data_or_skeletons_are_refused(run):
    with pytest.raises(rj.InputError, match=r"trained with noise_px=3\.0, not 4\.0"):
        loop.train(CONFIG.overridden(["noise_px=4"]), DATA, run)
    with pytest.raises(rj.InputError, match="another skeleton"):
        loop.train(configs.named("refinet_a"), figures.Figures(4, from_joints(ITOP15.joints[:8])), run)
    with pytest.raises(rj.InputError, match="trained on other data"):
        loop.train(CONFIG, figures.Figures(5), run)
    with pytest.raises(rj.InputError, match="another --init"):
        loop.train(CONFIG, DATA, run, initial=read_run(run))
    with pytest.raises(rj.InputError, match="precision=float32, not bfloat16"):
        loop.train(configs.named("refinet").overridden(["steps=20", "batch_size=16", "precision=bfloat16"]), DATA, run)
    with lock.held(epath.Path(run)), pytest.raises(rj.InputError, match="another job is training"):
        loop.train(CONFIG, DATA, run)
    with pytest.raises(rj.InputError, match="of different models"):
        loop.train(configs.named("default"), DATA, run)
    with pytest.raises(rj.InputError, match="module c cannot be built"):
        loop.train(configs.named("refinet").overridden(["cube_mm=()"]), DATA, run)
    assert [path.name for path in run.iterdir() if path.is_dir()] == ["b"]
    with pytest.raises(rj.InputError, match="another skeleton"):
        evaluation.check_joints(from_joints(ITOP15.joints[:8]), ITOP15)


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_checkpoint(nearly_done):
    class Broken(figures.Figures):
        def batches(self, size, seed, start=0, rows=slice(None)):
            for batch in super().batches(size, seed, start, rows):
                batch["joints"][1:, 4] = 1e30
                yield batch

    with pytest.raises(rj.InputError, match="turned NaN by step 20"):
        loop.train(CONFIG, Broken(), nearly_done)
    assert saved(nearly_done) == [18]
    assert read_run(nearly_done).skeleton == ITOP15


def test_a_damaged_checkpoint_is_named(nearly_done):
    largest = max((path for path in (nearly_done / "b/18/variables").rglob("*")), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    with pytest.raises(rj.InputError, match=r"cannot read the checkpoint .*18"):
        rj.load(nearly_done)


def test_one_module_is_a_usable_model_that_fills_in_joints(run):
    keypoints = figures.keypoints(RECORD["joints"])
    keypoints[4] = 0
    poses = rj.load(run)(RECORD["depth"], figures.CAMERA, keypoints)
    assert poses.joints == ITOP15.joints
    assert np.isfinite(poses.xyz).all()
    assert poses.sigma[0, 4] > 0
    assert np.median(np.linalg.norm(poses.xyz[0] - RECORD["joints"], axis=-1)) < figures.RADIUS


def test_a_run_folder_named_like_a_shipped_model_is_not_shadowed(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "refinet").symlink_to(run)
    with pytest.raises(rj.InputError, match=r"say \./refinet"):
        rj.load("refinet")
    assert rj.load("./refinet").modules == ("b",)


def test_exported_weights_give_the_same_joints(run, tmp_path):
    path = tmp_path / "model.safetensors"
    write_weights(path, read_run(run))
    inputs = RECORD["depth"], figures.CAMERA, figures.keypoints(RECORD["joints"])
    exported, original = rj.load(path)(*inputs), rj.load(run)(*inputs)
    np.testing.assert_allclose(exported.xyz, original.xyz, atol=1e-3)
    np.testing.assert_array_equal(exported.sigma, original.sigma)

    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(rj.InputError, match="cut off"):
        rj.load(path)
    safetensors.numpy.save_file({}, path, {"refinet_jax": json.dumps({"format_version": 99})})
    with pytest.raises(rj.InputError, match="format version 99"):
        rj.load(path)


def test_evaluation_from_shards_says_how_it_started_and_repeats(run, tmp_path):
    builder.build(tmp_path, DATA.layout, {"kind": "figures"}, {"test": builder.Split(9, figures.record)}, workers=1)
    model = read_run(run)
    report = evaluate.evaluate(model, tmp_path)
    assert (report["frames"], report["start"]) == (9, "noise")
    assert report["lifting"]["error_mm"] == pytest.approx(1000 * figures.RADIUS, rel=0.2)
    assert report == evaluate.evaluate(model, tmp_path) != evaluate.evaluate(model, tmp_path, seed=1)
    assert "seeded Gaussian noise" in evaluate.table(json.loads(json.dumps(report)))
    with pytest.raises(rj.InputError, match="no detector keypoints"):
        evaluate.evaluate(model, tmp_path, start="detector")
