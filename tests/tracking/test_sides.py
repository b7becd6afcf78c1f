import numpy as np
import pytest

from refinet_jax.geometry.skeletons import ITOP15
from tests.tracking.clips import WRIST, alone, apart, body, both_forms, follow, noisy, still, walk

PARTS = {
    "body": ITOP15.limbs,
    "arms": ITOP15.named("shoulder", "elbow", "wrist"),
    "legs": ITOP15.named("hip", "knee", "ankle"),
    "below_the_shoulders": ITOP15.named("elbow", "wrist"),
    "below_the_hips": ITOP15.named("knee", "ankle"),
}


def exchanged(path, frames, part="body"):
    result = path.copy()
    result[frames] = path[frames][:, np.where(PARTS[part], ITOP15.mirror, np.arange(15))]
    return result


@both_forms
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("fps", [15, 30])
@pytest.mark.parametrize("moving", [False, True])
def test_two_frames_of_thirty_are_repaired(form, part, fps, moving):
    times = np.arange(30) / fps
    truth = walk(times) if moving else still(30)
    assert apart(alone(form, exchanged(noisy(truth), [10, 11], part), times), truth).max() < 0.06


@both_forms
@pytest.mark.parametrize("wrong", [1, 2, 3])
def test_wrong_first_frames_do_not_set_the_sides(form, wrong):
    truth = walk(np.arange(30) / 30)
    error = apart(alone(form, exchanged(noisy(truth), range(wrong))), truth)
    assert error[2 * wrong - 1 if form == "live" else 0 :].max() < 0.06


@both_forms
def test_a_lasting_exchange_is_believed(form):
    seen = exchanged(still(90), range(45, 90))
    error = apart(alone(form, seen), seen).max(axis=1)
    assert error[:45].max() < 0.06
    assert error[60:].max() < 0.06


@both_forms
@pytest.mark.parametrize("fps", [7.5, 15, 30])
def test_a_quick_turn_and_back_is_left_alone(form, fps):
    times = np.arange(int(2 * fps)) / fps
    truth = np.array([body(turn=np.interp(t, [0.5, 0.8, 0.9, 1.2], [0, np.pi, np.pi, 0])) for t in times])
    assert apart(alone(form, noisy(truth), times), truth).max() < 0.07


@both_forms
@pytest.mark.parametrize("fps", [3.75, 7.5, 15])
def test_a_runners_limbs_are_left_to_cross(form, fps):
    times = np.arange(30) / fps
    truth = walk(times, speed=3, pace=1.5)
    assert apart(alone(form, noisy(truth), times), truth).max() < 0.1


@both_forms
def test_a_missing_joint_and_its_flag_change_sides_too(form):
    truth = still(20)
    truth[:, WRIST] = np.nan
    for frame in follow(form, exchanged(truth, [10, 11])):
        assert np.flatnonzero(np.isnan(frame.xyz[0, :, 0])).tolist() == [WRIST]
        assert np.flatnonzero(~frame.measured[0]).tolist() == [WRIST]
