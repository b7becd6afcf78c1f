"""What holds for every format."""

import contextlib
import importlib.util
import re
import resource
import tracemalloc

import numpy as np
import pytest

from refinet_jax.errors import InputError
from refinet_jax.outputs import EXTENSIONS, PoseWriter, markers
from tests.outputs import readers, walker

POSES = walker.seen(walker.walking_away(frames=12))
DEPTH = walker.depth_of([walker.FLOOR, walker.WALL])


@pytest.fixture(params=EXTENSIONS)
def path(request, tmp_path):
    if request.param == ".rrd":
        pytest.importorskip("rerun")
    return tmp_path / f"out{request.param}"


@contextlib.contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_file_appears_under_its_name_only_at_the_end(path):
    loud = path.parent / "new" / path.name.upper()
    with PoseWriter(loud, fps=30) as writer:
        for frame in range(3):
            walker.add(writer, frame, {0: POSES[frame]}, depth=DEPTH)
        assert not loud.exists()
    assert list(loud.parent.iterdir()) == writer.paths == [loud]
    assert readers.FRAMES[path.suffix](loud.rename(path)) == 3


def test_ctrl_c_keeps_finished_frames_and_the_old_output(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt) as stopped, PoseWriter(path, fps=30) as writer:
        for frame in range(2):
            walker.add(writer, frame, {0: POSES[frame]}, depth=DEPTH)
        raise KeyboardInterrupt
    assert stopped.value.__notes__ == [f"kept 2 finished frames in {path.with_suffix('.partial' + path.suffix)}"]
    assert readers.FRAMES[path.suffix](writer.partial) == 2
    assert path.read_text() == "old"


def test_a_full_disk_keeps_the_frames_that_fit(path):
    walker.write(path, walker.alone(POSES), depth=DEPTH)
    whole = path.read_bytes()
    with (
        pytest.raises(InputError, match=r"cannot write .*out\.partial") as failed,
        files_of_at_most(len(whole) * 9 // 10),
    ):
        walker.write(path, walker.alone(POSES), depth=DEPTH)
    kept, partial = re.fullmatch(r"kept (\d+) finished frames in (.*)", *failed.value.__notes__).groups()
    assert 4 <= int(kept) == readers.FRAMES[path.suffix](path.parent / partial) < len(POSES)
    assert path.read_bytes() == whole


def test_ctrl_c_while_the_file_is_put_together_loses_nothing(tmp_path, monkeypatch):
    def interrupt(self, path, track):
        path.write_text("half")
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(markers.Trc, "write_track", interrupt)
    with pytest.raises(KeyboardInterrupt):
        walker.write(tmp_path / "p.trc", walker.alone(POSES))
    assert [(file.name, len(readers.trc(file)[1])) for file in tmp_path.iterdir()] == [("p.partial.trc", 12)]


def test_nothing_is_left_when_no_frame_finished(path):
    with pytest.raises(KeyboardInterrupt), PoseWriter(path, fps=30):
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="cannot write"), files_of_at_most(10):
        walker.write(path, walker.alone(POSES), depth=DEPTH)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("name", ["p.trc", "p.partial.trc", "p.person2.trc", "p.partial.person2.from9.trc"])
def test_an_input_is_never_overwritten(tmp_path, name):
    (tmp_path / name).touch()
    (tmp_path / "link.json").symlink_to(tmp_path / name)
    with pytest.raises(InputError, match="overwrite the input"):
        PoseWriter(tmp_path / "p.trc", inputs=[tmp_path / "link.json"], fps=30)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("p.json", {}, r"must be a \.csv, \.jsonl"),
        ("p.trc", {}, "needs the frame rate"),
        ("p.bvh", {"length": 2}, "needs the frame rate"),
        ("p.mp4", {"fps": float("nan")}, "must be a positive number"),
        ("p.c3d", {"fps": 30, "length": 65_535}, "at most 65,534 frames"),
        ("p.rrd", {}, r"pip install 'refinet-jax\[rerun\]'"),
    ],
)
def test_what_cannot_work_is_refused_before_any_frame(tmp_path, monkeypatch, name, options, cause):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=cause):
        PoseWriter(tmp_path / name, **options)


@pytest.mark.parametrize("name", ["p.npz", "p.c3d"])
def test_memory_does_not_grow_with_the_run(tmp_path, monkeypatch, name):
    monkeypatch.setattr("refinet_jax.outputs.motion._FLOOR_POSES", 20)
    monkeypatch.setattr("refinet_jax.outputs.motion._BLOCK", 20)

    def peak(frames):
        run = walker.alone([POSES[0]] * frames)
        tracemalloc.start()
        walker.write(tmp_path / name, run)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)  # imports
    assert peak(600) - peak(100) < 500 * POSES[0].astype(np.float32).nbytes / 2


def test_a_users_file_named_like_another_persons_is_not_overwritten(tmp_path):
    (mine := tmp_path / "p.person1.trc").write_text("mine")
    frames = {frame: {0: pose, 1: pose + 1} for frame, pose in enumerate(POSES)}
    with pytest.raises(InputError, match=r"would overwrite .*p\.person1\.trc") as refused:
        walker.write(tmp_path / "p.trc", frames)
    assert "kept 12 finished frames" in refused.value.__notes__[0]
    assert mine.read_text() == "mine"
    assert {file.name for file in tmp_path.iterdir()} == {mine.name, "p.partial.trc", "p.partial.person1.trc"}


def test_a_frame_number_of_twenty_digits_is_written_or_refused(path):
    frames = {20270104123045123456: {0: POSES[0]}}
    refused = path.suffix in (".npz", ".rrd")
    with pytest.raises(InputError, match="too large") if refused else contextlib.nullcontext():
        walker.write(path, frames, depth=DEPTH)
    assert list(path.parent.iterdir()) == ([] if refused else [path])
