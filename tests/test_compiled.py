"""What is compiled when, and what is kept between runs."""

import concurrent.futures
import contextlib
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import refinet_jax as rj
from refinet_jax import compiled, runner
from refinet_jax.scale_check import Misfit
from tests.scenes import model, room


@contextlib.contextmanager
def compilations():
    seen = []

    def listen(event, seconds, **_):
        seen.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize(("name", "skeleton"), [("default", None), ("voting", "coco17")])
def test_nothing_compiles_after_a_warm_up(name, skeleton):
    scene, estimator = room(120, 168), model(name)
    with compilations() as seen:
        estimator.warm_up(scene.camera, skeleton)
    assert seen, "no other test has this size"
    with compilations() as seen:
        for people in (0, 1, 2, 5):
            keypoints = skeleton and scene.keypoints[np.arange(people) % 2]
            assert len(estimator(scene.depth, scene.camera, keypoints)) == (people if skeleton else 2)
        assert not estimator(scene.depth * 0, scene.camera, keypoints)
        with pytest.raises(Misfit):
            estimator(scene.depth * 4, scene.camera, keypoints)
    assert not seen


def test_a_person_is_the_same_alone_and_in_a_crowd():
    scene = room()
    crowd = model()(scene.depth, scene.camera, scene.keypoints[np.arange(9) % 2])
    assert sorted(crowd.index) == list(range(9))
    for row, xyz in zip(crowd.index, crowd.xyz, strict=True):
        np.testing.assert_array_equal(xyz, model()(scene.depth, scene.camera, scene.keypoints[row % 2]).xyz[0])


def test_a_crowd_is_still_served_once_python_has_closed_the_threads(monkeypatch):
    with concurrent.futures.ThreadPoolExecutor() as closed:
        monkeypatch.setattr(runner, "_threads", lambda: closed)
    assert len(model()(room().depth, room().camera, room().keypoints)) == 2


def scaled(factor, x):
    return factor * x


def test_a_stored_trace_serves_only_its_own_settings_and_is_replaced_if_damaged(tmp_path, monkeypatch):
    def run(factor, x):
        compiled._compiled.cache_clear()
        return compiled.compiled(scaled, (factor,), (x,))(x)[0].tolist()

    monkeypatch.setattr(compiled, "_traces", tmp_path)
    monkeypatch.setattr(compiled, "_compiled", compiled.functools.cache(compiled._compiled.__wrapped__))
    one, two = np.ones(1, np.float32), np.ones(2, np.float32)
    assert [run(2, one), run(3, one), run(2, two), run(2, one)] == [[2], [3], [2, 2], [2]]
    assert len(list(tmp_path.iterdir())) == 3
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(np.float32(3).tobytes(), np.float32(5).tobytes())[:-1] + b"x")
    assert run(3, one) == [3]
    monkeypatch.setattr(jax.export, "export", None)
    assert run(3, one) == [3]
    monkeypatch.setattr(compiled, "_IMPORTED_CODE", "since edited")
    assert run(4, one) == [4]
    assert len(list(tmp_path.iterdir())) == 3


def test_the_command_gives_the_librarys_poses_from_its_cache_and_with_none(tmp_path):
    scene, cache = room(), tmp_path / "cache"
    Image.fromarray(scene.depth).save(tmp_path / "0.png")
    np.save(tmp_path / "0.npy", scene.keypoints)
    camera = ",".join(map(str, scene.camera.intrinsics.tolist()))
    flags = "--depth=0.png", "--keypoints=0.npy", f"--camera={camera}", "--output=poses.npz"
    expected, stored = rj.load()(scene.depth, scene.camera, scene.keypoints).xyz, []
    for home in (cache, cache, tmp_path / "0.png"):
        command = [sys.executable, "-m", "refinet_jax", "predict", *flags]
        settings = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
        done = subprocess.run(command, cwd=tmp_path, env=settings | {"XDG_CACHE_HOME": str(home)}, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        np.testing.assert_allclose(np.load(tmp_path / "poses.npz")["xyz"], expected, atol=1e-4)
        stored.append({path: path.stat().st_mtime_ns for path in cache.rglob("*step*")})
    assert len(stored[0]) == 2, "the trace and the executable"
    assert stored[1] == stored[0]
