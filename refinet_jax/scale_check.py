"""Catches a wrong depth unit and wrong intrinsics, by the size that they give a body.

A size alone proves little: keypoints on a wall span a giant, and a crouching child a doll. So a frame is refused only
if another unit or focal length shows a body plainly, and the given one makes that body a size that nobody has.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Num

from refinet_jax import body_size
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import Skeleton
from refinet_jax.io.depth import MILLIMETRE, NO_RETURN

Depth = Num[np.ndarray, "H W"]

_FACTORS = (4.0, 10.0, 2.0, 100.0, 1000.0, 0.25, 0.1)  # How many times too far the usual mistakes put things.
_HUMAN = (0.62, 2.5)  # Heights in metres, with room for the error in measuring them.
_USUAL = (0.7, 2.15)  # Heights that need no second look.
_ABSURD = (0.4, 3.0)  # Keypoints that span such a height give no pose unless a body is seen there.
_CHILD, _ADULT = 1.2, 1.6
_ROOMS = (0.8, 9.0)  # The median depth of frames that show people.
# The default model's doubt, in metres, up to which a body is plain to see. Furniture more often looks like a child.
_PLAIN, _PLAIN_CHILD = 0.055, 0.04
_ORDINARY = 0.06  # A body of a usual height that is seen as well as this settles the matter.
_FAINT = 0.1  # More doubt than this is no sight of a body.
_SURER = 0.7  # Another scale must leave less than this share of the doubt.
_LEAD = 30  # How many more misfits than frames with people stop a recording before its end.


class Sighting(NamedTuple):
    """The person whom a model sees best in a frame."""

    doubt: float = math.inf
    """The mean sigma of the surer half of the limb joints, so that an upper body counts in full."""
    height: float = math.nan

    @property
    def ordinary(self) -> bool:
        return self.doubt < _ORDINARY and _USUAL[0] < self.height < _USUAL[1]


@functools.cache
def _limbs(skeleton: Skeleton) -> np.ndarray:
    return np.flatnonzero(skeleton.limbs)


def surest(skeleton: Skeleton, xyz: Float[np.ndarray, "P J 3"], sigma: Float[np.ndarray, "P J"]) -> Sighting:
    half = len(_limbs(skeleton)) // 2
    if not len(xyz) or not half:
        return Sighting()
    doubts = np.sort(sigma[:, _limbs(skeleton)])[:, :half].sum(axis=1) / half
    best = doubts.argmin()
    return Sighting(float(doubts[best]), float(body_size.height(skeleton, xyz[best, None])[0]))


class Misfit(InputError):
    """One frame speaks against the unit or the cameras that were given for all."""

    def describe(self, unit: float = MILLIMETRE) -> str:
        """The message, for depth that was read at `unit` metres a count."""
        return str(self)


class ScaleError(Misfit):
    """The depth's unit or the camera's focal length is wrong."""

    def __init__(self, finding: str, factor: float, focal: float | None = None) -> None:
        super().__init__(finding, factor, focal)
        self.finding, self.focal = finding, focal
        """What is wrong, and the focal length in pixels that would mend it where that is the likelier cause."""
        self.factor = factor
        """How many times too large the scene comes out."""

    def describe(self, unit: float = MILLIMETRE) -> str:
        def by_unit(factor: float) -> str:
            return f"{unit / factor * 1000:g} mm (--depth_unit={unit / factor:g})"

        if self.focal is None:
            cause = f"the depth unit is {by_unit(self.factor)} and not {unit * 1000:g} mm; if not, check the intrinsics"
        else:
            cause = f"the intrinsics are wrong, and the focal length is about {self.focal:.0f} pixels;"
            cause += f" if not, the depth unit is about {unit / self.factor * 1000:.2g} mm"
            if 1.5 < self.factor < 3:
                cause += f" or, if this is a child, {by_unit(4)}"
        return f"{self.finding}: most likely {cause}"

    def __str__(self) -> str:
        return self.describe()


class Tally:
    """Weighs a recording's misfits against its frames that show people, so that an odd frame stops nothing."""

    def __init__(self, unit: float) -> None:
        self.fitting = 0
        self._unit = unit
        self._causes: collections.Counter[float | None] = collections.Counter()
        self._messages: dict[float | None, str] = {}

    def against(self, misfit: Misfit, origin: str) -> None:
        """Counts a misfit, and raises one once they are well ahead."""
        cause = (0 if misfit.focal else misfit.factor) if isinstance(misfit, ScaleError) else None
        self._causes[cause] += 1
        self._messages.setdefault(cause, f"{origin}: {misfit.describe(self._unit)}")
        if self._causes.total() >= self.fitting + _LEAD:
            self.close()

    def close(self) -> None:
        """Raises the commonest misfit, unless more frames have shown people than have misfitted."""
        if self._causes.total() >= max(self.fitting, 1):
            raise Misfit(self._messages[self._causes.most_common(1)[0][0]])


@functools.lru_cache(8)
def check_intrinsics(camera: Camera) -> None:
    """Refuses intrinsics that no uncropped camera of this size has."""
    across, down = (camera.cx + 0.5) / camera.width, (camera.cy + 0.5) / camera.height
    if max(camera.fx, camera.fy) < 0.12 * max(camera.width, camera.height):
        cause = "the focal length must be in pixels, not in millimetres or as a fraction of the image"
    elif camera.fx > 20 * max(camera.width, camera.height):
        cause = "the focal length is far too long; it must be in pixels"
    elif not 0.4 < camera.fx / camera.fy < 2.5:
        cause = "fx and fy should be about equal; check the order of the numbers"
    elif abs(camera.cx) <= 1 and abs(camera.cy) <= 1:
        cause = "cx and cy should be near the image's middle; were the matrix's rows read as its columns?"
    elif max(across, down) < 0.35 or min(across, down) > 0.73:
        cause = (
            f"they seem to be for a resolution of about {2 * camera.cx + 1:.0f}x{2 * camera.cy + 1:.0f};"
            " if the frames are cropped and the intrinsics right, switch the check off (--nocheck_scale)"
        )
    else:
        return
    raise InputError(f"the intrinsics {camera} are not plausible: {cause}")


def _readings(depth: Depth) -> Float[np.ndarray, "n"]:
    """Some of the depths in metres, those too near or far to be real included."""
    sample = depth[::4, ::4]
    return sample[(sample > 0) & (sample < NO_RETURN)] * (1 if depth.dtype.kind == "f" else MILLIMETRE)


def _divided(depth: Depth, factor: float) -> Depth:
    """Keeps the type, so that nothing compiles again."""
    divided = np.where(depth < NO_RETURN, depth, 0) * np.float32(1 / factor)
    return divided if depth.dtype.kind == "f" else np.minimum(divided + 0.5, NO_RETURN).astype(depth.dtype)


def _suspects(readings: Float[np.ndarray, "n"], apparent: float) -> Iterator[tuple[float, bool]]:
    """The factors worth trying, and whether each is one of the focal length."""
    if math.isnan(apparent):
        median = np.median(readings)
        yield from ((factor, False) for factor in _FACTORS if _ROOMS[0] < median / factor < _ROOMS[1])
    elif apparent > 0:
        yield from ((factor, False) for factor in _FACTORS if 0.4 < apparent / factor < 2.4)
        yield apparent / _ADULT, True


def scale_holds(
    look: Callable[[Depth, Camera], Sighting], depth: Depth, camera: Camera, apparent: float | None
) -> bool:
    """Raises a `ScaleError` if the scale is plainly wrong. False if it is likely wrong, and so no pose should be given.

    Args:
        look: the default model on a frame, with the frame's keypoints if it has some.
        apparent: the height that those keypoints span, NaN if they do not tell, and None with no keypoints.
    """
    if apparent is not None and _USUAL[0] < apparent < _USUAL[1]:
        return True
    readings = _readings(depth)
    if len(readings) < 20:
        return True
    if readings.min() > 100:
        finding = "float depth must be in metres, but this has nothing under 100 (is it in millimetres?)"
        raise ScaleError(finding, 1000.0 if np.median(readings) > 800 else 100.0)
    if readings.max() < 0.03:
        raise ScaleError("the depth has nothing farther than 3 cm, as if metres were read as millimetres", 0.001)

    best, factor, of_focal = Sighting(), 1.0, False
    for suspect, focal in _suspects(readings, math.nan if apparent is None else apparent):
        longer = dataclasses.replace(camera, fx=camera.fx * suspect, fy=camera.fy * suspect)
        seen = look(depth, longer) if focal else look(_divided(depth, suspect), camera)
        impossible = seen.height > _USUAL[0] and not _HUMAN[0] < seen.height * suspect < _HUMAN[1]
        if impossible and _rank(seen, focal) < _rank(best, of_focal):
            best, factor, of_focal = seen, suspect, focal
    absurd = apparent is not None and (apparent < _ABSURD[0] or apparent > _ABSURD[1])
    if best.doubt == math.inf and not absurd:
        return True
    given = look(depth, camera)
    if not best.doubt < _SURER * given.doubt:
        return not absurd or given.doubt < _FAINT
    if best.doubt > (_PLAIN if best.height > _CHILD else _PLAIN_CHILD):
        return False
    finding = f"a person comes out {round(best.height * factor, 2):.3g} m tall"
    # Hardly any sensor counts in half millimetres, while many have a mode of half the resolution.
    raise ScaleError(finding, factor, camera.fx * factor if of_focal or factor == 2 else None)


def _rank(seen: Sighting, of_focal: bool) -> float:
    """Low for the likelier story: a wrong unit is the commoner mistake, and an adult the commoner person."""
    return (
        seen.doubt * (1.2 if of_focal else 1) * (2 if seen.height > _USUAL[1] else 1.5 if seen.height < _CHILD else 1)
    )


def check_inside(pixels: Float[np.ndarray, "n 2"], camera: Camera, found: bool) -> None:
    """Refuses a frame's sure keypoints if they belong to a bigger image. `found` is whether they gave a person.

    Legs may hang far out of the bottom of a frame, so that alone is no proof.
    """
    image = camera.color or camera
    beyond = pixels / (image.width, image.height)
    if len(pixels) < 5 or beyond.max() < 1.1:
        return
    wholly = np.median(beyond[:, 0]) > 1.2 or beyond[:, 1].min() > 1.1
    if wholly or (not found and (beyond.max(axis=1) > 1.05).mean() > 0.3):
        x, y = pixels.max(axis=0)
        reach = f"the keypoints reach x={x:.0f} and y={y:.0f}, far outside the {image.width}x{image.height}"
        if camera.color:
            raise Misfit(f"{reach} of the colour camera: give that camera for the images' resolution")
        raise Misfit(
            f"{reach} depth map: if they are from a colour image, give the colour camera too (--color_size, and"
            " --color_camera and --extrinsics if the camera file lacks them), or align the depth to colour"
        )
