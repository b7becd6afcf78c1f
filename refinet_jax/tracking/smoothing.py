"""Smoothing of joint paths, forward only or both ways, under one model.

A joint moves at a velocity that drifts, the faster the more it has been accelerating: a resting joint is smoothed hard
and a quick one hardly at all. Of an estimate's error, a part is new in each frame and averages out. The rest comes from
the pose and the view, and stays.
"""

import itertools

import numpy as np
from jaxtyping import Bool, Float, Int

_FRESH = 0.3
"""The share of sigma squared that is treated as new in each frame."""
_LASTING = 0.95
"""The share of sigma squared that no smoothing takes away, by what it does to real errors."""
_MOVED = 0.25
"""The share of a correction's square that joins sigma squared, as the correction may be wrong."""
_CALM = 0.03
"""The drift of a resting joint's velocity, in (m/s)^2 a second along each axis."""
_FIRST_DRIFT, _FIRST_SPEED = 3.0, 3.0
_PASSES = 3
_IGNORED = 1e8
"""A factor on a variance that leaves its reading no say."""


def squared(vectors: Float[np.ndarray, "*n D"]) -> Float[np.ndarray, "*n"]:
    return np.vecdot(vectors, vectors)


def _readings(
    xyz: Float[np.ndarray, "*n 3"], sigma: Float[np.ndarray, "*n"]
) -> tuple[Float[np.ndarray, "*n 4"], Float[np.ndarray, "*n"]]:
    """Positions with log sigma beside them, which is smoothed alike, and their fresh variance along an axis."""
    return np.concatenate([xyz, np.log(sigma)[..., None]], axis=-1), _FRESH / 3 * sigma**2


def _result(
    smoothed: Float[np.ndarray, "*n 4"], variance: Float[np.ndarray, "*n"], readings: Float[np.ndarray, "*n 4"]
) -> tuple[Float[np.ndarray, "*n 3"], Float[np.ndarray, "*n"]]:
    """Positions and sigma, with NaN wherever there was no reading."""
    correction = (smoothed - readings)[..., :3]
    lasting = np.exp(2 * np.minimum(smoothed[..., 3], readings[..., 3] + 1))
    # Where a doubtful reading gave way to its neighbours, the doubt of bridging it counts in full.
    left = np.maximum((1 - _LASTING) * 3 * variance / _FRESH, 3 * variance - _FRESH * lasting)
    total = _LASTING * lasting + left + _MOVED * squared(correction)
    return readings[..., :3] + correction, np.sqrt(total)


def _leap(step: Float[np.ndarray, "*n"] | float) -> Float[np.ndarray, "*n"] | float:
    """How far from its course a joint can get in `step` seconds."""
    return 0.08 + 4 * step + 20 * step**2


class Filter:
    """A Kalman filter for each joint of one person. `xyz` and `sigma` are its latest result."""

    def __init__(self, xyz: Float[np.ndarray, "J 3"], sigma: Float[np.ndarray, "J"]) -> None:
        self._position, self._velocity = np.zeros((2, len(xyz), 4))
        self._covariance = np.zeros((3, len(xyz)))  # of position, of both, of velocity
        self._drift = np.zeros(len(xyz))
        self._doubted, self._known = np.zeros((2, len(xyz)), bool)
        self.update(xyz, sigma, 1.0)

    def forecasts(self, step: float) -> Float[np.ndarray, "2 J 3"]:
        """Where the joints will be in `step` seconds if they stop, and if they carry on."""
        return np.array([self.xyz, self.xyz + step * self._velocity[:, :3]])

    def reorder(self, order: Int[np.ndarray, "J"]) -> None:
        self._position, self._velocity = self._position[order], self._velocity[order]
        self._covariance, self._drift = self._covariance[:, order], self._drift[order]
        self._doubted, self._known = self._doubted[order], self._known[order]

    def update(self, xyz: Float[np.ndarray, "J 3"], sigma: Float[np.ndarray, "J"], step: float) -> None:
        """Takes in a frame that came `step` seconds after the last."""
        readings, noise = _readings(xyz, sigma)
        travel = squared(xyz - self._position[:, :3])
        self._position += step * self._velocity
        a, b, c = self._covariance
        a, b = a + step * (2 * b + step * c), b + step * c
        surprise = readings - self._position
        miss = squared(surprise[:, :3])
        seen = ~np.isnan(miss)

        # A leap is doubted once. The joint starts afresh if the next frame is far off too, or if it has only stopped.
        reach = _leap(step) ** 2 + 9 * (a + noise)
        leapt = miss > reach
        fresh = seen & ~self._known | leapt & (self._doubted | (travel < reach))
        self._doubted = leapt & ~fresh
        used = seen & ~leapt
        unexplained = np.where(used, np.maximum(miss / 3 - 2.5 * (a + noise), 0), 0)
        self._drift = self._drift / 2 + unexplained / step**3
        drift = (_CALM + self._drift) * step
        a, b, c = a + drift * step**2 / 3, b + drift * step / 2, c + drift

        trust = np.where(used, 1 / (a + noise), 0)
        surprise = np.where(used[:, None], surprise, 0) * trust[:, None]
        self._position += a[:, None] * surprise
        self._velocity[:, :3] += b[:, None] * surprise[:, :3]
        self._covariance = np.array([a - a * a * trust, b - a * b * trust, c - b * b * trust])
        if fresh.any():
            self._position[fresh], self._velocity[fresh], self._drift[fresh] = readings[fresh], 0, 0
            self._covariance[:, fresh] = np.broadcast_arrays(noise[fresh], 0, _FIRST_SPEED**2)
        self._known = seen | self._known & (self._covariance[0] < 0.1**2)
        self.xyz, self.sigma = _result(self._position, self._covariance[0], readings)


def _spikes(steps: Float[np.ndarray, "n-1"], xyz: Float[np.ndarray, "n J 3"]) -> Bool[np.ndarray, "n J"]:
    """The joints that leap away for one or two frames, and come back to their course."""
    spikes = np.zeros(xyz.shape[:2], bool)
    leaps = squared(np.diff(xyz, axis=0))
    for width in (1, 2):
        count = len(steps) - width
        far = np.minimum(leaps[:count], leaps[width:])
        reach = 0.7 * width * _leap(np.maximum(steps[:count], steps[width:])[:, None])
        found = (far > reach**2) & (far > 4 * squared(xyz[width + 1 :] - xyz[:count]))
        for offset in range(1, width + 1):
            spikes[offset : offset + count] |= found
    return spikes


def _unbroken(xyz: Float[np.ndarray, "n J 3"], noise: Float[np.ndarray, "n J"]) -> Bool[np.ndarray, "n-2 J"]:
    """False for three frames within which a joint jumps and stays, as at a cut that leaves the trunk in place."""
    leaps = np.pad(squared(np.diff(xyz, axis=0)), ((1, 1), (0, 0)))
    jumps = leaps[1:-1] > np.maximum(9 * np.maximum(leaps[:-2], leaps[2:]), 40 * (noise[:-1] + noise[1:]))
    return ~(jumps[:-1] | jumps[1:])


def smooth(
    times: Float[np.ndarray, "n"], xyz: Float[np.ndarray, "n J 3"], sigma: Float[np.ndarray, "n J"]
) -> tuple[Float[np.ndarray, "n J 3"], Float[np.ndarray, "n J"]]:
    """The likeliest paths through a stretch with no cut, and their sigma, by reweighted least squares."""
    count, joints = sigma.shape
    if count < 3:
        return xyz, sigma
    readings, noise = _readings(xyz, sigma)
    steps = np.diff(times)
    noise = np.where(np.isnan(noise) | _spikes(steps, xyz), _IGNORED, noise)
    # About their mean, a joint's readings leave nothing for the ignored ones to pull on.
    centre = np.nansum(readings, axis=0) / np.maximum(np.isfinite(readings).sum(axis=0), 1)
    targets = np.nan_to_num(readings - centre)
    spans = (steps[:-1, None] + steps[1:, None]) / 2
    taps = np.stack([1 / steps[:-1], -1 / steps[:-1] - 1 / steps[1:], 1 / steps[1:]])[..., None]
    taps = taps * _unbroken(xyz, noise)
    rows, every = np.arange(count - 2), np.arange(count)

    weights, drift = 1 / noise, np.full((count - 2, joints), _FIRST_DRIFT)
    for remaining in reversed(range(_PASSES)):
        system = np.zeros((count, count, joints))
        system[every, every] = weights + 1e-4
        for i, j in itertools.product(range(3), repeat=2):
            system[rows + i, rows + j] += taps[i] * taps[j] / (drift * spans)
        system, pull = system.transpose(2, 0, 1), (weights[..., None] * targets).swapaxes(0, 1)
        if remaining:
            paths = np.linalg.solve(system, pull[..., :3]).swapaxes(0, 1)
            swerves = sum(taps[i, ..., None] * paths[i : i + count - 2] for i in range(3))
            shown = np.pad(squared(np.asarray(swerves)) / (3 * spans), ((1, 1), (0, 0)), "edge")
            drift = _CALM + (shown[:-2] + 2 * shown[1:-1] + shown[2:]) / 4
            weights = 1 / (noise + squared(paths - targets[..., :3]) / 9)  # heavy tails
    covariance = np.linalg.inv(system)
    return _result(centre + (covariance @ pull).swapaxes(0, 1), covariance[:, every, every].T, readings)
