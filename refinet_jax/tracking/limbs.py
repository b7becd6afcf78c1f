"""One person's limb lengths: learning them from the estimates, and holding poses to them."""

import itertools

import numpy as np
from jaxtyping import Float

from refinet_jax.geometry.skeletons import FOOT, Skeleton
from refinet_jax.tracking.smoothing import squared

_MEMORY = 10.0
"""Seconds after which a length counts for 1/e."""
_CHAINS = (("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle"))
HAND = ("hand", "thumb", "index", "pinky", "finger")


class Limbs:
    """The upper arms, forearms, thighs and shins that a skeleton has."""

    def __init__(self, skeleton: Skeleton) -> None:
        ends = [
            skeleton.indices(f"{side}_{part}" for part in pair)
            for chain in _CHAINS
            for pair in itertools.pairwise(chain)
            for side in ("left", "right")
        ]
        self._inner, self._outer = np.array([pair for pair in ends if len(pair) == 2], int).reshape(-1, 2).T
        joints = np.eye(len(skeleton))
        self._incidence = joints[self._outer] - joints[self._inner]
        self._leader = np.arange(len(skeleton))  # hands and feet go where their wrist or ankle goes
        for side, (end, parts) in itertools.product(("left", "right"), (("wrist", HAND), ("ankle", FOOT))):
            for leader in skeleton.indices([f"{side}_{end}"]):
                self._leader[skeleton.named(side) & skeleton.named(*parts)] = leader

    def measure(
        self, xyz: Float[np.ndarray, "*n J 3"], sigma: Float[np.ndarray, "*n J"]
    ) -> tuple[Float[np.ndarray, "*n limbs"], Float[np.ndarray, "*n limbs"]]:
        """Each limb's length and its variance, NaN where an end is missing."""
        lengths = np.sqrt(squared(xyz[..., self._outer, :] - xyz[..., self._inner, :]))
        return lengths, (sigma[..., self._outer] ** 2 + sigma[..., self._inner] ** 2) / 3

    def hold(
        self, xyz: Float[np.ndarray, "n J 3"], sigma: Float[np.ndarray, "n J"], lengths: Float[np.ndarray, "n limbs"]
    ) -> Float[np.ndarray, "n J 3"]:
        """The nearest poses with these lengths, in which the least sure joints have moved the most."""
        missing = np.isnan(sigma)
        free = ~(missing[:, self._inner] | missing[:, self._outer] | np.isnan(lengths))
        give = np.where(missing, 1, sigma**2)[..., None] * self._incidence.T
        coupling, identity = self._incidence @ give, np.eye(len(self._inner))
        start = moved = np.where(missing[..., None], 0, xyz)
        for _ in range(3):
            vectors = self._incidence @ moved
            now = np.sqrt(squared(vectors))
            directions = vectors * (free / (now + 1e-9))[..., None]
            system = coupling * (directions @ directions.swapaxes(1, 2) + 1e-6 * identity)
            tension = np.linalg.solve(system, np.where(free, lengths - now, 0)[..., None])
            moved = moved + give @ (tension * directions)
        return xyz + (moved - start)[:, self._leader]


class Lengths:
    """A running mean of limb lengths, weighted by precision, on which a far-off length has little pull."""

    def __init__(self, count: int) -> None:
        self.mean = np.full(count, np.nan)
        self._weight = np.zeros(count)

    @property
    def variance(self) -> Float[np.ndarray, "limbs"]:
        return 1 / (self._weight + 1e-9)

    def update(self, lengths: Float[np.ndarray, "limbs"], variance: Float[np.ndarray, "limbs"], step: float) -> None:
        mean = np.where(self._weight > 0, self.mean, lengths)
        change = lengths - mean
        self._weight *= np.exp(-min(step, 0.5) / _MEMORY)
        weight = np.fmax(1 / (variance * np.sqrt(1 + change**2 / (variance + self.variance))), 0)
        self._weight += weight
        self.mean = np.where(weight > 0, mean + change * weight * self.variance, mean)
