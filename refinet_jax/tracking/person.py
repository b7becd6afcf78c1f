"""What is known of one person so far. Both forms of tracking build it frame by frame."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.tracking.limbs import Lengths, Limbs
from refinet_jax.tracking.sides import Exchanges, Sides
from refinet_jax.tracking.smoothing import Filter

LONGEST_STEP = 0.5
"""Seconds without a sighting after which the motion before says nothing of the motion after."""


class Anatomy:
    """What tracking needs to know of a skeleton."""

    def __init__(self, joints: tuple[str, ...]) -> None:
        skeleton = Skeleton("tracked", joints)
        self.joints = joints
        self.limbs = Limbs(skeleton)
        self.exchanges = Exchanges(skeleton)
        # Faces and hands can have many joints, and would outvote the body.
        self.body = np.flatnonzero(skeleton.limbs) if skeleton.limbs.sum() >= 6 else np.arange(len(joints))


@dataclasses.dataclass(eq=False)
class Sighting:
    """One person in one frame, as the estimator gave them, and what was concluded at the time."""

    time: float
    xyz: Float[np.ndarray, "J 3"]
    sigma: Float[np.ndarray, "J"]
    cut: bool
    """Whether the body is not where its motion was leading."""
    way: int
    """The likeliest exchange of sides."""
    ways_before: Int[np.ndarray, "ways"] | None
    """For each exchange, the likeliest one in the sighting before. None where the motion starts afresh."""
    lengths: Float[np.ndarray, "limbs"]


class Person:
    """Someone followed through the frames. `id` is None until they first appear in a result."""

    def __init__(self, anatomy: Anatomy, time: float, xyz: Float[np.ndarray, "J 3"], sigma: Float[np.ndarray, "J"]):
        self.id: int | None = None
        self.sightings = 0
        self._anatomy = anatomy
        self.stride = np.zeros(3)
        """The body's velocity between its last two sightings, cut or not."""
        self.see(time, xyz, sigma, cut=True)

    def see(self, time: float, xyz: Float[np.ndarray, "J 3"], sigma: Float[np.ndarray, "J"], cut: bool) -> None:
        """Adds a sighting, which becomes `last`."""
        exchanges = self._anatomy.exchanges
        step = time - self.last.time if self.sightings else np.inf
        if self.sightings:
            self.stride = _mean((xyz - self.last.xyz)[self._anatomy.body]) / step
        if cut or step > LONGEST_STEP:
            self._sides, self.filter, ways_before = Sides(len(exchanges.orders)), Filter(xyz, sigma), None
            self.velocity, self._steps = np.zeros(3), 0
        else:
            order = exchanges.orders[self.last.way]
            breaks = exchanges.breaks(self.filter.forecasts(step)[:, order], xyz, self.last.sigma**2 + sigma**2, step)
            ways_before = self._sides.update(breaks, step)
            if (revised := ways_before[self._sides.best]) != self.last.way:
                self.filter.reorder(order[exchanges.orders[revised]])
            order = exchanges.orders[self._sides.best]
            self.filter.update(xyz[order], sigma[order], step)
            # A walker's speed over a step or so: it forecasts a hidden person better than the latest speed does.
            self._steps += 1
            self.velocity += (self.stride - self.velocity) * max(1 / self._steps, 1 - np.exp(-step / 0.2))
        lengths, variance = self._anatomy.limbs.measure(self.filter.xyz, self.filter.sigma)
        if cut:
            self.lengths = Lengths(len(lengths))
        self.lengths.update(lengths, variance, step)
        self.last: Sighting = Sighting(time, xyz, sigma, cut, self._sides.best, ways_before, self.lengths.mean)
        self.sightings += 1


def _mean(vectors: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "3"]:
    known = vectors[~np.isnan(vectors[:, 0])]
    return known.sum(axis=0) / max(len(known), 1)
