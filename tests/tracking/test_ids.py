import itertools

import numpy as np
import pytest

from refinet_jax.tracking.assignment import assign
from tests.tracking.clips import alone, apart, body, both_forms, follow, noisy, poses, still, walk

TIMES = np.arange(60) / 30


def ids_of(form, paths, times=TIMES, hidden=lambda person, frame: False):
    """The ids that each person gets, when listed in a new order each frame. Nobody may leave their own path."""
    random = np.random.default_rng(1)
    orders = [[p for p in random.permutation(len(paths)) if not hidden(p, f)] for f in range(len(times))]
    seen = noisy(np.array(paths))
    ids = [set() for _ in paths]
    for f, frame in enumerate(follow(form, [seen[order, f] for f, order in enumerate(orders)], times)):
        assert len(frame) == len(orders[f])
        for row, number, xyz in zip(frame.index, frame.ids, frame.xyz, strict=True):
            ids[orders[f][row]].add(int(number))
            assert apart(xyz, paths[orders[f][row]][f]).max() < 0.07
    return ids


def assert_one_each(ids):
    assert sorted(map(sorted, ids)) == [[number] for number in range(len(ids))]


@both_forms
def test_a_shuffled_crowd_keeps_its_ids(form):
    assert_one_each(ids_of(form, [walk(TIMES, (0.6 * (i % 3), 0, 3 + 0.5 * (i // 3))) for i in range(6)]))


@both_forms
@pytest.mark.parametrize("fps", [5, 15, 30])
@pytest.mark.parametrize("hiding", [0, 0.25])
def test_two_people_cross(form, fps, hiding):
    times = np.arange(2 * fps) / fps
    paths = [walk(times, (-1.4, 0, 3), 1.4), walk(times, (1.4, 0, 3.3), -1.4)]
    assert_one_each(ids_of(form, paths, times, lambda person, frame: person == 1 and abs(times[frame] - 1) < hiding))


@both_forms
def test_someone_absent_keeps_their_id_and_a_newcomer_does_not_take_it(form):
    paths = [walk(TIMES), still(60, at=(2, 0, 4)), still(60, at=(-2, 0, 5))]
    assert_one_each(ids_of(form, paths, hidden=lambda person, frame: [15 < frame < 50, False, frame < 16][person]))


@both_forms
def test_frames_with_nobody_stay_empty_and_a_long_absence_ends_an_id(form):
    tracked = follow(form, [body()] * 5 + [[]] * 10 + [body()] * 5 + [[]] * 100 + [body()] * 5)
    assert [frame.ids.tolist() for frame in tracked] == [[0]] * 5 + [[]] * 10 + [[0]] * 5 + [[]] * 100 + [[1]] * 5
    assert tracked[5].xyz.shape == (0, 15, 3)


@both_forms
@pytest.mark.parametrize("jump", [0.15, 0.5, 3])
def test_a_cut_keeps_a_lone_id_and_nothing_leaks_across_it(form, jump):
    first, second = noisy(still(20)), noisy(still(20, at=(jump, 0, 3), size=0.95), 1)
    joined = alone(form, [*first, *second])
    np.testing.assert_allclose(joined, [*alone(form, first), *alone(form, second)], atol=1e-5)


@both_forms
def test_after_a_cut_build_tells_people_apart(form):
    tall = np.concatenate([still(30, at=(-1, 0, 3)), still(30, at=(1.2, 0, 4))])
    short = np.concatenate([still(30, at=(1, 0, 3), size=0.85), still(30, at=(-1.2, 0, 4), size=0.85)])
    assert_one_each(ids_of(form, [tall, short]))


@both_forms
def test_a_child_in_an_adults_place_is_someone_else(form):
    assert_one_each(ids_of(form, [still(60), still(60, size=0.6)], hidden=lambda person, f: person == (f < 30)))


@both_forms
def test_a_sprinter_is_smoothed_and_not_taken_for_a_string_of_cuts(form):
    truth = still(60) + TIMES[:, None, None] * [8, 0, 0]
    assert apart(alone(form, noisy(truth)), truth)[10:].mean() < 0.85 * apart(noisy(truth), truth).mean()


@both_forms
def test_a_runner_passes_a_bystander_at_5_fps(form):
    times = np.arange(10) / 5
    assert_one_each(ids_of(form, [walk(times, (-5, 0, 6), 5), still(10)], times))


@pytest.mark.parametrize("when", [0, 7, 47, 48, 95, 109])
def test_in_a_file_a_one_frame_ghost_takes_no_id(when):
    frames = [[body()] + [body((2, 0, 3))] * (f >= 100) for f in range(110)]
    frames[when].insert(0, body((-2, 0, 4)))
    assert [frame.ids.tolist() for frame in follow("file", frames)] == [[0]] * 100 + [[0, 1]] * 10


def test_people_seen_once_are_kept_where_no_nearby_frame_speaks_against_them():
    assert follow("file", [[body()]])[0].ids.tolist() == [0]
    assert [len(frame) for frame in follow("file", [[], [body()], []], [0, 10, 20])] == [0, 1, 0]


@both_forms
def test_a_fragment_listed_first_does_not_take_over(form):
    fragment = np.where(np.arange(15)[:, None] < 4, body((0.02, 0, 3)), np.nan)
    tracked = follow(form, [[*[fragment] * (f == 10), xyz] for f, xyz in enumerate(noisy(still(20)))])
    assert {frame.ids[-1] for frame in tracked} == {0}


@both_forms
def test_a_row_with_no_joint_is_left_out(form):
    frame = poses([np.full((15, 3), np.nan), body()])
    assert [each.index.tolist() for each in follow(form, [frame] * 3)] == [[1]] * 3


def test_assignment_matches_brute_force():
    random = np.random.default_rng(0)
    for _ in range(100):
        rows, columns = random.integers(1, 5, 2).tolist()
        cost = np.where(random.random((rows, columns)) < 0.2, np.nan, random.random((rows, columns)))
        padded = np.concatenate([np.nan_to_num(cost, nan=9), np.full((rows, rows), 0.8)], axis=1)
        best = padded[np.arange(rows), list(itertools.permutations(range(rows + columns), rows))].sum(axis=1).min()
        pairs = assign(cost, 0.8)
        assert len({column for _, column in pairs}) == len(pairs)
        assert sum(cost[pair] for pair in pairs) + 0.8 * (rows - len(pairs)) == pytest.approx(best)
