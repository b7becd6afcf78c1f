"""Real processes, really killed."""

import random
import re
import shutil
import signal
import time

import numpy as np
import pytest

from refinet_jax.training.checkpoints import newest_steps, read_run
from tests.training import processes
from tests.training.tiny import flat

KILLS = 20 if processes.LONG else 2
STEPS = 6 + 4 * KILLS
ARGUMENTS = "--methods=b", f"--steps={STEPS}", "--save_seconds=0"
PAIR = {"processes": 2, "devices": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    processes.results(folder / "unbroken", *ARGUMENTS, **PAIR)
    yield folder
    shutil.rmtree(folder)


def newest(workdir):
    return newest_steps(workdir / "b").get("b", 0)


def weights(workdir):
    return flat(read_run(workdir / "b").variables)


def wait_for(condition, started):
    deadline = time.monotonic() + processes.TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        assert started[0].poll() is None, started[0].ended()[1]
        time.sleep(0.003)


def wait_for_a_moment(kind, workdir, started, dice):
    """0: in the middle of a save. 1: some time after one. 2: at any time from the start up to one."""
    before, latest = newest(workdir), time.monotonic() + dice.uniform(0, 15)
    wait_for(lambda: newest(workdir) > before or (kind == 2 and time.monotonic() > latest), started)
    if kind == 0:
        wait_for(lambda: any(workdir.glob("b/b/*tmp")), started)
    time.sleep(dice.uniform(0, (0.03, 0.4, 0)[kind]))


def test_kills_lose_no_finished_checkpoint_and_change_no_weight(folder):
    workdir, dice, cut_short = folder / "killed", random.Random(0), 0
    for kill in range(KILLS):
        with processes.job(workdir, *ARGUMENTS, **PAIR) as started:
            wait_for_a_moment(kill % 3, workdir, started, dice)
            finished = newest(workdir)
            for process in started if kill % 3 != 1 else [started[kill % 2]]:
                process.kill()
            assert all(process.ended()[0] != 0 for process in started), "a process that is left alone must end too"
        cut_short += any(workdir.glob("b/b/*tmp"))
        assert finished <= newest(workdir) < STEPS
        assert np.isfinite(weights(workdir)).all()
    print(f"{cut_short} of {KILLS} kills left a save cut short")
    processes.results(workdir, *ARGUMENTS, **PAIR)
    np.testing.assert_array_equal(weights(workdir), weights(folder / "unbroken"))
    assert not any(workdir.glob("b/b/*tmp"))


@processes.long
def test_sigterm_to_one_process_saves_and_another_device_count_goes_on(folder):
    workdir, arguments = folder / "stopped", ARGUMENTS[:2]
    with processes.job(workdir, *arguments, **PAIR) as started:
        wait_for((workdir / "b/b/logs").exists, started)
        started[1].terminate()
        ends = [process.ended() for process in started]
    assert [status for status, _ in ends] == [128 + signal.SIGTERM] * 2, ends
    assert 0 < int(re.findall(r"saved step (\d+)", ends[0][1])[0]) == newest(workdir) < STEPS
    start = weights(workdir)
    processes.results(workdir, *arguments, processes=1, devices=1)
    unbroken = weights(folder / "unbroken")
    assert np.linalg.norm(weights(workdir) - unbroken) < 0.1 * np.linalg.norm(start - unbroken)
