"""Checks that labels land on the body, and finds the likely cause where they do not.

A cause is found by undoing it: each common mistake is corrected in turn, and the one that mends the labels is named.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from data_prep import surface
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.records import Record

_WINDOW = 0.025 * np.stack(np.meshgrid(np.arange(-2, 3), np.arange(-2, 3)), axis=-1).reshape(-1, 2)
"""Where a surface is looked for, in metres across the line of sight."""
_BEFORE, _BENEATH = 0.1, 0.3
"""A joint on the body lies at most this far before a surface, or beneath it."""
_FEWEST_SHOWN, _FEWEST_FRAMES = 4, 8

_SOUND, _DOUBTFUL, _HOPELESS = 0.1, 0.2, 0.45
"""Shares of stray joints: above these a cause is sought, a warning given, and the labels refused with no cause."""
_LEAST_ON, _HALF, _NEARLY_ALL = 0.15, 0.5, 0.85
"""Shares of joints on the body. From above, or behind furniture, sound labels can fall below half."""
_LEAST_GAIN = 0.07
_LUCK = 0.4
"""Divided by the number of frames, this widens the limits: a few frames can be odd by chance."""

_AXES = {
    (1, -1, 1): "the labels' y points up; it must point down",
    (-1, 1, 1): "the labels or the depth maps are mirrored left to right",
    (-1, -1, 1): "the labels' x points left and their y up; they must point right and down",
    (1, -1, -1): "the labels' y points up and their z backward, as in OpenGL; they must point down and forward",
    (1, 1, -1): "the labels' z points backward; it must point forward",
}
_UNITS = {1000: "millimetres", 100: "centimetres", 39.37: "inches"}
_LAGS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30)
_NO_CAUSE = "the labels belong to another camera (world coordinates, wrong intrinsics) or to other frames"


@dataclasses.dataclass(frozen=True)
class Fit:
    """Counts of labelled joints. Those that are neither `on` nor `stray` are hidden or outside the frame."""

    joints: int
    on: int
    stray: int
    """In the frame, with nothing at or before them: in mid-air, or over a hole."""

    @property
    def on_share(self) -> float:
        return self.on / max(self.joints, 1)

    @property
    def stray_share(self) -> float:
        return self.stray / max(self.on + self.stray, 1)


@dataclasses.dataclass(frozen=True)
class Verdict:
    refusal: str | None = None
    warning: str | None = None


def spread(count: int, most: int) -> Int[np.ndarray, "n"]:
    """At most `most` indices, evenly from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def measure(records: Sequence[Record]) -> Fit:
    """Judges the joints marked visible, or all of a record's labels if it marks hardly any."""
    joints = on = stray = 0
    for record in records:
        points, depth, intrinsics = record["joints"], record["depth"], record["intrinsics"]
        judged = np.isfinite(points).all(axis=-1)
        points = points[judged & record["visible"] if np.sum(record["visible"]) >= _FEWEST_SHOWN else judged]
        around = points[:, None] + np.pad(_WINDOW, ((0, 0), (0, 1)))
        gaps = points[:, 2:] - surface.depth_at(depth, surface.project(around, intrinsics))
        inside = surface.in_frame(surface.project(points, intrinsics), depth.shape)
        joints += len(points)
        on += int(np.sum(inside & ((gaps > -_BEFORE) & (gaps < _BENEATH)).any(axis=1)))
        stray += int(np.sum(inside & ~(gaps > -_BEFORE).any(axis=1)))
    return Fit(joints, on, stray)


def _changed(records: Sequence[Record], field: str, change: Callable[[np.ndarray], np.ndarray]) -> list[Record]:
    return [record | {field: change(record[field])} for record in records]  # type: ignore[literal-required,misc]


def _scale_mistake(records: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    """A wrong unit leaves the pixels right. The size of the skeleton tells whose unit it is."""
    ratios, sizes = [], []
    for record in records:
        points = record["joints"][np.isfinite(record["joints"]).all(axis=-1) & (record["joints"][:, 2] > 0)]
        if len(points):
            pixels = surface.project(points / points[:, 2:], record["intrinsics"])
            ratios += list(points[:, 2] / surface.depth_at(record["depth"], pixels))
            sizes.append(np.linalg.norm(np.ptp(points, axis=0)))
    if not np.isfinite(ratios).any():
        return
    ratio = float(np.nanmedian(ratios))
    if 0.8 < ratio < 1.25:
        return
    if 0.3 < np.median(sizes) < 3.5:
        cause = f"the depth unit is wrong: the depth maps read {1 / ratio:.2g} times the labels' distance"
        yield cause, _changed(records, "depth", functools.partial(np.multiply, np.float32(ratio)))
    else:
        unit = next((name for size, name in _UNITS.items() if 0.8 < ratio / size < 1.25), f"units of {1 / ratio:.2g} m")
        yield f"the labels are in {unit}, not metres", _changed(records, "joints", lambda joints: joints / ratio)


def _mistakes(records: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    """Each cause, with the records as they would be without it."""
    yield "the depth maps' byte order is wrong", _changed(records, "depth", np.ndarray.byteswap)
    yield from _scale_mistake(records)
    for signs, cause in _AXES.items():
        yield cause, _changed(records, "joints", functools.partial(np.multiply, signs))
    for factor in (1 / 3, 0.5, 2 / 3, 1.5, 2, 3):
        cause = f"the camera is wrong: its intrinsics are for images {1 / factor:.2g} times this size"
        yield cause, _changed(records, "intrinsics", functools.partial(np.multiply, factor))
    for factor in (0.4, 0.5, 0.6, 0.7, 0.8, 1.25, 1.45, 1.7, 2, 2.5):
        cause = f"the camera is wrong: a focal length about {factor:g} times as long fits"
        yield cause, _changed(records, "intrinsics", functools.partial(np.multiply, (factor, factor, 1, 1)))
    for axis, name in enumerate("xyz"):
        for metres in (-0.5, -0.3, -0.2, -0.1, 0.1, 0.2, 0.3, 0.5):
            cause = f"the labels are in another camera's frame: they fit when moved by about {metres:g} m in {name}"
            yield cause, _changed(records, "joints", functools.partial(np.add, metres * np.eye(3)[axis]))


def _lags(
    record: Callable[[int], Record], count: int, indices: Sequence[int], records: Sequence[Record]
) -> Iterator[tuple[str, list[Record]]]:
    for lag in (sign * lag for lag in _LAGS if 2 * lag <= count for sign in (1, -1)):
        others = (record(min(max(index + lag, 0), count - 1)) for index in indices)
        cause = f"the frames are out of step: the labels fit the depth map about {abs(lag)} "
        cause += f"record{'s' * (abs(lag) > 1)} {'later' if lag > 0 else 'earlier'}"
        yield cause, [own | {"depth": other["depth"]} for own, other in zip(records, others, strict=True)]


def judge(record: Callable[[int], Record], count: int, most: int) -> Verdict:
    """Judges `most` of `count` consecutive records. Others are read only if those look wrong."""
    indices = spread(count, most).tolist()
    records = [record(index) for index in indices]
    fit, luck = measure(records), _LUCK / len(records)
    lost, astray = fit.on_share < _LEAST_ON, fit.stray_share > _SOUND
    if not fit.joints or (fit.on_share >= _HALF and not astray):
        return Verdict()
    undone = itertools.chain(_mistakes(records), _lags(record, count, indices, records))
    cause, best = max(((cause, measure(mended)) for cause, mended in undone), key=lambda t: t[1].on - t[1].stray)
    found = f"only {fit.on_share:.0%} of the labelled joints land on the body"
    if lost or astray:
        mends = best.stray_share < min(_DOUBTFUL, 1 if lost else fit.stray_share / 2) and best.on_share > 2 * _LEAST_ON
    else:  # Most joints are behind something, which is sound unless one change brings out nearly all.
        mends = best.on_share > _NEARLY_ALL and len(records) >= _FEWEST_FRAMES
    gains = best.on_share > fit.on_share + _LEAST_GAIN + luck
    if mends and gains:
        return Verdict(refusal=f"{found}; likely cause: {cause}")
    if lost or fit.stray_share > _HOPELESS + luck:
        return Verdict(refusal=f"{found}; likely cause: {_NO_CAUSE}")
    if gains and best.on_share > 2 * fit.on_share:
        return Verdict(warning=f"{found}; possible cause: {cause}")
    if fit.stray_share > _DOUBTFUL + luck:
        return Verdict(warning=f"{found}; some may belong to other frames")
    return Verdict()


def sides_look_swapped(joints: Float[np.ndarray, "n J 3"], skeleton: Skeleton) -> bool:
    """Whether bent knees point backward, as they do if left and right are exchanged. Such labels still fit the body."""
    legs = skeleton.indices(f"{side}_{part}" for part in ("hip", "knee", "ankle") for side in ("left", "right"))
    if len(legs) < 6:
        return False
    hips, knees, ankles = np.split(joints[:, legs], 3, axis=1)
    limbs = np.stack(np.broadcast_arrays(hips[:, :1] - hips[:, 1:], knees - hips, ankles - knees), axis=-2)
    limbs = limbs[np.isfinite(limbs).all(axis=(-1, -2))]
    bends = np.linalg.det(limbs) / np.maximum(np.linalg.norm(limbs, axis=-1).prod(axis=-1), 1e-9)
    return bool(np.sum(bends < -0.25) > 5 + 4 * np.sum(bends > 0.25))
