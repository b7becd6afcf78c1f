"""Who is who from one frame to the next, and where the video cuts."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from refinet_jax.errors import InputError
from refinet_jax.poses import Poses
from refinet_jax.tracking.assignment import assign
from refinet_jax.tracking.person import Anatomy, Person
from refinet_jax.tracking.smoothing import squared

_MEMORY = 3.0
"""Seconds for which an absent person keeps their id."""
_GLIMPSE_MEMORY = 0.5
"""The same for someone seen only once."""
_RECENT = 0.25
"""Seconds of absence after which a pose that is far away can no longer be the same person."""
_USUAL_SIGMA = 0.05
"""Stands in for a sigma that is not a number."""
_OTHER_SIZE = 0.2
"""The fraction by which limbs must differ to be someone else's."""


@dataclasses.dataclass(frozen=True)
class TrackedPoses(Poses):
    """Poses with an id for each person. The rows keep the estimator's order, the most confident first."""

    ids: Int[np.ndarray, "people"]
    """The same number for the same person in every frame, counted from 0 in order of appearance."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One person's part of a tracked frame."""

    row: int
    person: Person
    xyz: Float[np.ndarray, "J 3"]
    sigma: Float[np.ndarray, "J"]
    way: int


def median(values: Float[np.ndarray, "*n m"]) -> Float[np.ndarray, "*n"]:
    """The upper median of the numbers that are not NaN, or NaN. Far quicker on small arrays than NumPy's."""
    rows = np.sort(values, axis=-1).reshape(-1, values.shape[-1])
    return rows[np.arange(len(rows)), (rows == rows).sum(axis=1) // 2].reshape(values.shape[:-1])


def cut_distance(step: Float[np.ndarray, "*n"] | float) -> Float[np.ndarray, "*n"] | float:
    """How far a body's middling joint can stray from its forecast in `step` seconds of unbroken video."""
    return 0.06 + 0.9 * step


class People:
    """Everyone who is in view, or was a moment ago."""

    def __init__(self) -> None:
        self.anatomy: Anatomy
        self.clock = 0.0
        """Seconds since the first frame. Unlike time stamps, it always advances."""
        self.step = math.inf
        """Seconds between the last two frames."""
        self._stamp: float | None = None
        self._people: list[Person] = []
        self._ids = 0

    def see(self, poses: Poses, time: float) -> dict[int, Person]:
        """Takes in a frame, and returns who is in each row that has any joint."""
        self._advance(poses, time)
        xyz, sigma = _cleaned(poses)
        rows = np.flatnonzero(~np.isnan(sigma).all(axis=1))
        xyz, sigma = xyz[rows], sigma[rows]
        self._people = [
            person
            for person in self._people
            if self._absence(person) <= (_MEMORY if person.sightings > 1 else _GLIMPSE_MEMORY)
        ]
        matches = self._match(xyz, sigma) if self._people and len(rows) else {}
        found = {}
        for i, row in enumerate(rows.tolist()):
            if i in matches:
                found[row], cut = matches[i]
                found[row].see(self.clock, xyz[i], sigma[i], cut)
            else:
                found[row] = Person(self.anatomy, self.clock, xyz[i], sigma[i])
                self._people.append(found[row])
        return found

    def result(self, poses: Poses, outcomes: Sequence[Outcome]) -> TrackedPoses:
        """The tracked form of `poses`. People get their ids here."""
        for outcome in outcomes:
            if outcome.person.id is None:
                outcome.person.id, self._ids = self._ids, self._ids + 1
        rows, shape = np.array([each.row for each in outcomes], int), (len(outcomes), len(poses.joints))
        orders = self.anatomy.exchanges.orders[[each.way for each in outcomes]]
        return TrackedPoses(
            xyz=np.array([each.xyz for each in outcomes], np.float32).reshape(*shape, 3),
            sigma=np.array([each.sigma for each in outcomes], np.float32).reshape(shape),
            joints=poses.joints,
            index=poses.index[rows],
            measured=poses.measured[rows[:, None], orders],
            ids=np.array([each.person.id for each in outcomes], int),
        )

    def _advance(self, poses: Poses, time: float) -> None:
        if not isinstance(poses, Poses):
            raise InputError(f"tracking takes the Poses that an estimator returns, got {type(poses).__name__}")
        try:
            stamp = float(time)
        except (TypeError, ValueError):
            stamp = math.nan
        if not math.isfinite(stamp):
            raise InputError(f"a frame's time must be a finite number of seconds, got {time!r}")
        if self._stamp is None:
            self.anatomy = Anatomy(tuple(poses.joints))
        elif tuple(poses.joints) != self.anatomy.joints:
            raise InputError("these poses have other joints than the frames before: use one tracker for each model")
        else:
            # Recorders repeat stamps and clocks get set back. The frames are in order all the same.
            self.step = stamp - self._stamp if stamp > self._stamp + 1e-3 else min(self.step, 0.1)
            self.clock += self.step
        self._stamp = stamp

    def _absence(self, person: Person) -> float:
        """Seconds from the last sighting to the frame before this one."""
        return max(self.clock - self.step - person.last.time, 0)

    def _match(
        self, xyz: Float[np.ndarray, "P J 3"], sigma: Float[np.ndarray, "P J"]
    ) -> dict[int, tuple[Person, bool]]:
        """For the poses of known people: who it is, and whether they have jumped."""
        people = self._people
        steps = np.array([[self.clock - person.last.time] for person in people])
        absences = np.array([[self._absence(person)] for person in people])
        distance = self._distance(xyz, np.array([person.velocity for person in people]) * np.minimum(steps, 1.5))
        jumped = ~(distance < cut_distance(steps) + 0.5 * median(sigma[:, self.anatomy.body]))
        if jumped.all(axis=0).any():
            # A runner's second frame looks like a cut. Their third must not.
            strides = np.array([person.stride * person.last.cut for person in people])
            running = self._distance(xyz, strides * steps) < cut_distance(steps)
            jumped &= ~running
            distance = np.where(running, np.minimum(distance, cut_distance(steps)), distance)
        misfit = self._misfit(xyz, sigma)
        present = absences < 1e-6
        unpaced = present & np.array([[person.last.cut] for person in people])  # their speed is not known yet
        near = distance < np.minimum(0.5 + (2 + 4 * unpaced) * steps, 1.5 + unpaced)
        # People seen just now and more than once have first claim, and whole poses come before fragments.
        glimpsed = np.array([[person.sightings == 1] for person in people])
        handicap = 0.15 * ~present + 0.1 * glimpsed + 0.2 * np.isnan(sigma).mean(axis=1)
        fits = ~jumped & present | (misfit < _OTHER_SIZE)
        pairs = assign(np.where(near & fits, distance + misfit + handicap, np.inf), 3.0)
        if all(jumped[pair] for pair in pairs):
            # Nobody carries on, so this is a cut, and build says more than place.
            cost = 0.3 * np.fmin(distance, 2) + 3 * misfit + handicap
            pairs = assign(np.where((near | (absences <= _RECENT)) & fits, cost, np.inf), 3.0)
        return {pose: (people[person], bool(jumped[person, pose])) for person, pose in pairs}

    def _distance(
        self, xyz: Float[np.ndarray, "P J 3"], shifts: Float[np.ndarray, "known 3"]
    ) -> Float[np.ndarray, "known P"]:
        """The middling distance from each known person's shifted joints to each pose's, whichever side is which."""
        body = self.anatomy.body
        expected = (np.array([person.filter.xyz[body] for person in self._people]) + shifts[:, None])[:, None]
        twins = self.anatomy.exchanges.twin[body]
        return np.sqrt(median(np.fmin(squared(xyz[:, body] - expected), squared(xyz[:, twins] - expected))))

    def _misfit(self, xyz: Float[np.ndarray, "P J 3"], sigma: Float[np.ndarray, "P J"]) -> Float[np.ndarray, "known P"]:
        """By what fraction each pose's limbs are longer or shorter than each known person's. Doubt shrinks it."""
        lengths, variance = self.anatomy.limbs.measure(xyz, sigma)
        known = np.array([person.lengths.mean for person in self._people])[:, None] + 1e-3
        variance = variance + np.array([person.lengths.variance for person in self._people])[:, None]
        ratio, weight = np.log((lengths + 1e-3) / known), known**2 / variance
        usable = ~np.isnan(ratio)
        total = np.where(usable, ratio * weight, 0).sum(axis=-1)
        return np.abs(total) / (np.where(usable, weight, 0).sum(axis=-1) + 0.15**-2)


def _cleaned(poses: Poses) -> tuple[Float[np.ndarray, "P J 3"], Float[np.ndarray, "P J"]]:
    """Copies in which a joint is either all NaN, or finite with a usable sigma."""
    xyz, sigma = np.asarray(poses.xyz, float), np.asarray(poses.sigma, float)
    known = np.isfinite(xyz).all(axis=-1)
    sigma = np.where(np.isnan(sigma), _USUAL_SIGMA, np.minimum(np.maximum(sigma, 1e-3), 10))
    return np.where(known[..., None], xyz, np.nan), np.where(known, sigma, np.nan)
