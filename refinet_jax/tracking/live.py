"""Tracking for a live camera: each frame's result comes at once, from that frame and those before."""

import math
import numbers

from refinet_jax.errors import InputError
from refinet_jax.poses import Poses
from refinet_jax.tracking.people import Outcome, People, TrackedPoses


class Tracker:
    """Follows people through the frames of one camera. Call it on every frame in turn, those with nobody too.

    Args:
        fps: frames a second. It can be left out if every call gives a time.
    """

    def __init__(self, fps: float | None = None) -> None:
        if fps is not None and not (isinstance(fps, numbers.Real) and 0 < float(fps) < math.inf):
            raise InputError(f"fps must be a positive number of frames a second, got {fps!r}")
        self._fps = fps
        self._time = 0.0
        self._people = People()

    def __call__(self, poses: Poses, time: float | None = None) -> TrackedPoses:
        """The people in `poses`, smoothed and with ids. `time` is in seconds, by default 1 / fps after the last."""
        if time is None:
            if self._fps is None:
                raise InputError("the tracker needs to know the time: use Tracker(fps=30), or tracker(poses, seconds)")
            time = self._time + 1 / self._fps
        found = self._people.see(poses, time)
        self._time = float(time)
        outcomes = []
        for row, person in found.items():
            xyz, sigma = person.filter.xyz, person.filter.sigma
            held = self._people.anatomy.limbs.hold(xyz[None], sigma[None], person.last.lengths[None])
            outcomes.append(Outcome(row, person, held[0], sigma, person.last.way))
        return self._people.result(poses, outcomes)
