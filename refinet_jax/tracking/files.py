"""Tracking for recordings: each frame's result draws on the frames after it too, in constant memory."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np
from jaxtyping import Float

from refinet_jax.poses import Poses
from refinet_jax.tracking.people import Outcome, People, TrackedPoses, cut_distance, median
from refinet_jax.tracking.person import LONGEST_STEP, Anatomy, Person, Sighting
from refinet_jax.tracking.smoothing import smooth, squared

Key = TypeVar("Key")

LOOK_AHEAD = 48
"""Each result has seen at least this many later frames, and waits for fewer than twice as many."""
_MARGIN = 12
"""Frames on either side of a batch that are smoothed along with it."""
_DENSE = 0.3
"""Seconds within which other frames can show that one frame is wrong."""

_Refined = tuple[Float[np.ndarray, "J 3"], Float[np.ndarray, "J"], int]


@dataclasses.dataclass
class _Frame(Generic[Key]):
    key: Key
    time: float
    poses: Poses
    step: float
    found: dict[int, tuple[Person, Sighting]]


def track(frames: Iterable[tuple[Key, float, Poses]]) -> Iterator[tuple[Key, float, TrackedPoses]]:
    """Tracks a video's (frame, seconds, poses), and yields the same for every frame, in order.

    `frame` can be anything, and is passed through. If `frames` raises an error, or on Ctrl-C, the frames that were
    waiting are yielded first.
    """
    people = People()
    past: collections.deque[_Frame[Key]] = collections.deque(maxlen=_MARGIN)
    waiting: collections.deque[_Frame[Key]] = collections.deque()

    def release(count: int) -> Iterator[tuple[Key, float, TrackedPoses]]:
        if not count:
            return
        refined = _refine_all(people.anatomy, [*past, *waiting], len(past), len(past) + count)
        for _ in range(count):
            frame = waiting[0]
            # Someone who is in no other frame is a false find, unless the other frames are too far off to tell.
            checked = min(each.step for each in itertools.islice(waiting, 2)) <= _DENSE
            outcomes = [
                Outcome(row, person, *refined[sighting])
                for row, (person, sighting) in frame.found.items()
                if person.sightings > 1 or not checked
            ]
            result = people.result(frame.poses, outcomes)
            past.append(waiting.popleft())
            yield frame.key, frame.time, result

    try:
        for key, time, poses in frames:
            found = {row: (person, person.last) for row, person in people.see(poses, time).items()}
            waiting.append(_Frame(key, time, poses, people.step, found))
            if len(waiting) == 2 * LOOK_AHEAD:
                yield from release(LOOK_AHEAD)
    except (Exception, KeyboardInterrupt):
        yield from release(len(waiting))
        raise
    yield from release(len(waiting))


def _refine_all(anatomy: Anatomy, frames: list[_Frame[Key]], start: int, stop: int) -> dict[Sighting, _Refined]:
    """The final joints, sigma and exchange of sides for at least the sightings in `frames[start:stop]`."""
    histories = collections.defaultdict(list)
    for number, frame in enumerate(frames):
        for person, sighting in frame.found.values():
            histories[person].append((number, sighting))
    refined: dict[Sighting, _Refined] = {}
    for history in histories.values():
        numbers, sightings = zip(*history, strict=True)
        if any(start <= number < stop for number in numbers):
            near = sum(number < stop + _MARGIN for number in numbers)
            refined.update(zip(sightings, _refine(anatomy, sightings, near), strict=False))
    return refined


def _refine(anatomy: Anatomy, sightings: tuple[Sighting, ...], count: int) -> Iterator[_Refined]:
    """The first `count` of one person's sightings, in the light of all of them."""
    ways = [sightings[-1].way]
    for later, earlier in itertools.pairwise(reversed(sightings)):
        ways.append(earlier.way if later.ways_before is None else int(later.ways_before[ways[-1]]))
    ways.reverse()
    pick = np.arange(len(ways))[:, None], anatomy.exchanges.orders[ways]
    times = np.array([each.time for each in sightings])
    xyz, sigma = np.array([each.xyz for each in sightings])[pick], np.array([each.sigma for each in sightings])[pick]
    cuts = np.array([each.cut for each in sightings])

    # Lengths are learnt going forward, so the best for a frame are the latest before the next cut.
    ends = np.append(np.flatnonzero(cuts), len(cuts))
    latest = np.minimum(ends[np.searchsorted(ends, np.arange(count), "right")] - 1, np.arange(count) + LOOK_AHEAD)
    lengths = np.array([sightings[each].lengths for each in latest])

    starts = cuts | (np.diff(times, prepend=-np.inf) > LONGEST_STEP)
    for i in np.flatnonzero(cuts[1:-1] & cuts[2:]) + 1:
        # One frame that jumps away and back is a bad estimate, and no cut.
        span = times[i + 1] - times[i - 1]
        if span <= _DENSE and median(squared(xyz[i + 1] - xyz[i - 1])[anatomy.body]) < cut_distance(span / 2) ** 2:
            starts[i : i + 2] = False
    for first, last in itertools.pairwise([*np.flatnonzero(starts[:count]), count]):
        xyz[first:last], sigma[first:last] = smooth(times[first:last], xyz[first:last], sigma[first:last])
    return zip(anatomy.limbs.hold(xyz[:count], sigma[:count], lengths), sigma, ways, strict=False)
