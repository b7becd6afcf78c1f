import gc
import itertools

import numpy as np
import pytest

import refinet_jax as rj
from refinet_jax.tracking.files import LOOK_AHEAD
from refinet_jax.tracking.person import Person, Sighting
from tests.tracking.clips import alone, apart, body, both_forms, noisy, poses, still, walk


def test_fps_stands_for_time_stamps_and_the_input_is_untouched():
    seen = noisy(walk(np.arange(20) / 15))
    tracker, frames = rj.Tracker(fps=15), list(map(poses, seen))
    tracked = [tracker(frame) for frame in frames]
    assert isinstance(tracked[0], rj.Poses)
    np.testing.assert_allclose([each.xyz[0] for each in tracked], alone("live", seen, np.arange(20) / 15), atol=1e-5)
    np.testing.assert_array_equal([frame.xyz[0] for frame in frames], seen.astype(np.float32))


@both_forms
def test_a_repeated_stamp_and_a_clock_set_back_count_as_one_step(form):
    times = np.arange(30) / 30
    seen, stamps = noisy(walk(times)), times.copy()
    stamps[10:] -= 1 / 30
    stamps[20:] -= 100
    np.testing.assert_allclose(alone(form, seen, stamps), alone(form, seen, times), atol=1e-4)


def test_a_file_streams_and_forgets():
    read = []

    def endless():
        for frame in itertools.count():
            read.append(frame)
            yield f"frame {frame}", frame / 5, poses([body(), body((2 + 2 * (frame // 4 % 50), 0, 3))])

    def held():
        return sum(type(each) in (Person, Sighting) for each in gc.get_objects())

    gc.collect()
    counts = []
    for frame, (key, time, _) in enumerate(itertools.islice(rj.track(endless()), 8 * LOOK_AHEAD + 1)):
        assert (key, time) == (f"frame {frame}", frame / 5)
        assert LOOK_AHEAD <= read[-1] - frame < 2 * LOOK_AHEAD
        if frame in (2 * LOOK_AHEAD, 8 * LOOK_AHEAD):
            counts.append(held())
    assert 0 < counts[1] <= counts[0] + 2


def test_batches_leave_no_seams():
    steps = apart(np.diff(alone("file", noisy(still(5 * LOOK_AHEAD))), axis=0), 0).mean(axis=1)
    assert steps[LOOK_AHEAD - 1 :: LOOK_AHEAD].mean() < 1.5 * np.median(steps)


@pytest.mark.parametrize("error", [rj.InputError("12.png is corrupt"), KeyboardInterrupt()])
@pytest.mark.parametrize("count", [0, 1, 110])
def test_finished_frames_come_out_before_an_error(error, count):
    def failing():
        yield from ((frame, frame / 30, poses(body())) for frame in range(count))
        raise error

    kept = []
    with pytest.raises(type(error)) as caught:
        for frame, _, tracked in rj.track(failing()):
            kept.append((frame, len(tracked)))
    assert caught.value is error
    assert kept == [(frame, 1) for frame in range(count)]


@pytest.mark.parametrize("fps", [0, -30, np.nan, np.inf, "30"])
def test_a_bad_frame_rate_is_refused(fps):
    with pytest.raises(rj.InputError, match="fps must be"):
        rj.Tracker(fps)


def test_bad_calls_name_their_cause_and_leave_the_tracker_usable():
    tracker = rj.Tracker()
    tracker(poses(body()), 0)
    for arguments, cause in [
        ((poses(body()),), "needs to know the time"),
        ((poses(body()), np.nan), "finite number of seconds"),
        ((body(), 0.1), "got ndarray"),
        ((poses(body()[:1], joints=("head",)), 0.1), "other joints"),
    ]:
        with pytest.raises(rj.InputError, match=cause):
            tracker(*arguments)
    assert tracker(poses(body()), 0.1).ids.tolist() == [0]
