"""Brief exchanges of left and right, found as the cheapest path through the ways to exchange them.

A path pays for every break in the motion that it leaves, and for every moment that it overrules the estimator. So the
estimator's choice wins in the long run, whatever the first frame said, and a turn, which has no break, is left alone.
"""

import itertools

import numpy as np
from jaxtyping import Float, Int

from refinet_jax.geometry.skeletons import FOOT, Skeleton
from refinet_jax.tracking.limbs import HAND
from refinet_jax.tracking.smoothing import squared

_PATIENCE = 0.4
"""Seconds of overruling that cost as much as the clearest break."""
_MARGIN, _MARGIN_EACH = 1.0, 0.1
"""The evidence that a change of way needs, and what it needs more for each pair of joints."""
_CLEAR = 2.0
"""The evidence at which a break counts as half of the clearest."""


class Exchanges:
    """The ways in which a skeleton's sides get exchanged. The first is none at all."""

    def __init__(self, skeleton: Skeleton) -> None:
        twins = [
            (*skeleton.indices([joint]), *skeleton.indices([joint.replace("left", "right")]))
            for joint, left in zip(skeleton.joints, skeleton.named("left"), strict=True)
            if left
        ]
        self._left, self._right = np.array([pair for pair in twins if len(pair) == 2], int).reshape(-1, 2).T
        self.twin = np.arange(len(skeleton))
        self.twin[self._left], self.twin[self._right] = self._right, self._left

        arms = skeleton.named("elbow", "wrist", *HAND)
        legs = skeleton.named("knee", "ankle", *FOOT)
        arms &= ~legs
        shoulders, hips, none = skeleton.named("shoulder"), skeleton.named("hip"), np.zeros(len(skeleton), bool)
        ways = [a | b for a, b in itertools.product((none, arms, arms | shoulders), (none, legs, legs | hips))]
        masks = np.unique(np.array([*ways, ~(legs | hips), ~none]) & (self.twin != np.arange(len(skeleton))), axis=0)
        self.orders = np.where(masks, self.twin, np.arange(len(skeleton)))
        self._differ = (masks[:, None] ^ masks)[..., self._left].astype(float)
        self._margins = _MARGIN * self._differ.any(axis=-1) + _MARGIN_EACH * self._differ.sum(axis=-1)
        self._swings = (arms | legs)[self._left]

    def breaks(
        self,
        expected: Float[np.ndarray, "guesses J 3"],
        xyz: Float[np.ndarray, "J 3"],
        variance: Float[np.ndarray, "J"],
        step: float,
    ) -> Float[np.ndarray, "ways ways"]:
        """From 0 to 1, how badly the motion breaks with each way for the frame before and each for this one."""
        then, now = expected[:, self._left] - expected[:, self._right], xyz[self._left] - xyz[self._right]
        # At a few frames a second, swinging limbs can trade places between two frames, and so prove nothing.
        travel = step + 12 * step**2 * self._swings
        slack = (variance[self._left] + variance[self._right]) / 2 + travel**2
        evidence = np.log((squared(now + then).min(axis=0) + slack) / (squared(now - then).min(axis=0) + slack))
        cost = self._differ @ np.where(np.isnan(evidence), 0, evidence) + self._margins
        cost -= cost[0].min()
        return cost / (np.abs(cost) + _CLEAR)


class Sides:
    """The cheapest path to each way, for one person since the last cut."""

    def __init__(self, ways: int) -> None:
        self._overruled = np.arange(ways) > 0
        self._cost = np.zeros(ways)
        self._first = True
        self.best = 0

    def update(self, breaks: Float[np.ndarray, "ways ways"], step: float) -> Int[np.ndarray, "ways"]:
        """Sets `best` for a new frame. Returns, for each way, the way in the frame before that leads to it."""
        toll = self._overruled * min(step, 0.1) / _PATIENCE
        # The first frame pays a little less, so that of two frames that disagree the newer is believed.
        total = (self._cost + self._first * 0.9 * toll)[:, None] + breaks
        cost = total.min(axis=0) + toll
        self.best, self._first = int(cost.argmin()), False
        self._cost = cost - cost[self.best]
        return total.argmin(axis=0)
