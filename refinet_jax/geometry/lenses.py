"""Lens distortion, in NumPy: it moves the point where a ray crosses the plane z = 1 to where the image shows it."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError

Plane = Float[np.ndarray, "*n"]

_WIDEST = 6.0  # The tangent of 80 degrees: no ray farther from the axis is modelled.
_STEPS = 8
_TOLERANCE = 1e-5


def _tangential(x: Plane, y: Plane, r2: Plane, p1: float, p2: float, cross: float = 2) -> tuple[Plane, Plane]:
    return cross * p1 * x * y + p2 * (r2 + 2 * x * x), cross * p2 * x * y + p1 * (r2 + 2 * y * y)


def _radial(r2: Plane, *terms: float) -> Plane:
    return 1 + r2 * np.polyval(terms[::-1], r2)


def _opencv(x: Plane, y: Plane, k: tuple[float, ...], cross: float = 2) -> tuple[Plane, Plane]:
    r2 = x * x + y * y
    scale = _radial(r2, k[0], k[1], k[4]) / _radial(r2, *k[5:8])
    dx, dy = _tangential(x, y, r2, k[2], k[3], cross)
    return x * scale + dx, y * scale + dy


def _rational_6kt(x: Plane, y: Plane, k: tuple[float, ...]) -> tuple[Plane, Plane]:
    x, y = _opencv(x - k[8], y - k[9], k, cross=1)
    return x + k[8], y + k[9]


def _realsense(x: Plane, y: Plane, k: tuple[float, ...]) -> tuple[Plane, Plane]:
    r2 = x * x + y * y
    scale = _radial(r2, k[0], k[1], k[4])
    dx, dy = _tangential(x * scale, y * scale, r2, k[2], k[3])
    return x * scale + dx, y * scale + dy


def _fisheye(x: Plane, y: Plane, k: tuple[float, ...]) -> tuple[Plane, Plane]:
    r = np.maximum(np.hypot(x, y), 1e-9)
    angle = np.arctan(r)
    scale = angle * _radial(angle * angle, *k) / r
    return x * scale, y * scale


class _Model(NamedTuple):
    bend: Callable[[Plane, Plane, tuple[float, ...]], tuple[Plane, Plane]]
    terms: int
    spellings: tuple[str, ...]


_MODELS = {
    "opencv": _Model(_opencv, 8, ("plumbbob", "rationalpolynomial", "brownconrady", "radtan")),
    "realsense": _Model(_realsense, 5, ("inversebrownconrady", "modifiedbrownconrady")),
    "rational_6kt": _Model(_rational_6kt, 10, ("rational6kt",)),
    "fisheye": _Model(_fisheye, 4, ("equidistant", "kannalabrandt4")),
}


def canonical(name: str, coefficients: Iterable[float]) -> tuple[str, tuple[float, ...]]:
    """One name and one full list of coefficients for each lens, however a maker spells it. A pinhole has none."""
    spelling, given = re.sub("[^a-z0-9]|^(rs2_)?distortion[._]", "", name.lower()), tuple(coefficients)
    if spelling == "none" or (not spelling and not any(given)):
        return "opencv", ()
    found = next((key for key, model in _MODELS.items() if spelling in (key, *model.spellings)), None)
    if found is None:
        raise InputError(f"the lens model {name!r} is not known; the models are {', '.join(_MODELS)}")
    count = _MODELS[found].terms
    if any(given[count:]):
        raise InputError(f"the lens model {name!r} has at most {count} distortion coefficients, got {len(given)}")
    if found != "fisheye" and not any(given):
        return "opencv", ()
    return found, (*given, *(0.0,) * count)[:count]


@functools.lru_cache(16)
def _radii(name: str, coefficients: tuple[float, ...]) -> tuple[Plane, Plane]:
    """True and distorted radii, as far out as the one grows with the other. Beyond that a polynomial folds back."""
    true = np.tan(np.linspace(0, np.arctan(_WIDEST), 512))
    right, left = (_MODELS[name].bend(side * true, 0 * true, coefficients)[0] for side in (1, -1))
    seen = (right - left) / 2
    count = 1 + np.append(np.diff(seen) > 0, False).argmin()
    return true[:count], seen[:count]


def distort(x: Plane, y: Plane, name: str, coefficients: tuple[float, ...]) -> tuple[Plane, Plane]:
    """Where the lens shows the rays through (x, y, 1). NaN for those that it does not reach."""
    if not coefficients:
        return x, y
    reached = x * x + y * y <= _radii(name, coefficients)[0][-1] ** 2
    return _MODELS[name].bend(np.where(reached, x, np.nan), np.where(reached, y, np.nan), coefficients)


def undistort(u: Plane, v: Plane, name: str, coefficients: tuple[float, ...]) -> tuple[Plane, Plane]:
    """The inverse of `distort`. NaN where no ray lands."""
    if not coefficients:
        return u, v
    true, seen = _radii(name, coefficients)
    # The table inverts the radial part; the small remainder is fed back until the ray lands on (u, v).
    aim_u, aim_v = u, v
    for _ in range(_STEPS):
        radius = np.maximum(np.hypot(aim_u, aim_v), 1e-9)
        scale = np.interp(radius, seen, true) / radius
        x, y = aim_u * scale, aim_v * scale
        landed_u, landed_v = _MODELS[name].bend(x, y, coefficients)
        aim_u, aim_v = aim_u + u - landed_u, aim_v + v - landed_v
        miss = np.hypot(u - landed_u, v - landed_v)
        if not (miss > _TOLERANCE).any():
            break
    return np.where(miss < 20 * _TOLERANCE, x, np.nan), np.where(miss < 20 * _TOLERANCE, y, np.nan)
