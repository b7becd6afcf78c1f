"""From joint positions to a tree of body parts, each with an orientation. See `rig` for the rest pose."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from refinet_jax.geometry.floor import unit

Points = Float[np.ndarray, "n 3"]
X, Y, Z = np.eye(3)

_SIDES = {"left": 1.0, "right": -1.0}
_TRUNK = ("neck", "torso", "spine", "pelvis")
# Each joint's parents in order of preference. One that has none of them hangs from the root.
_PARENTS = {"spine": _TRUNK[3:], "torso": _TRUNK[2:], "neck": _TRUNK[1:], "head": _TRUNK, "nose": ("head",)}
_PARENTS |= {f"{side}_{part}": ("head",) for side in _SIDES for part in ("eye", "ear")}
_PARENTS |= {f"{side}_shoulder": (*_TRUNK[1:], "neck") for side in _SIDES}
_PARENTS |= {
    f"{side}_{chain[place]}": tuple(f"{side}_{part}" for part in chain[place - 1 :: -1])
    for side in _SIDES
    for chain in (
        ("shoulder", "elbow", "wrist", "hand"),
        *(("hip", "knee", "ankle", end) for end in ("heel", "big_toe", "small_toe", "foot")),
    )
    for place in range(1, len(chain))
}
# A joint that a rig needs and the skeleton lacks is the middle of two others.
_MIDDLES = {
    "pelvis": ("left_hip", "right_hip"),
    "neck": ("left_shoulder", "right_shoulder"),
    "head": ("left_ear", "right_ear"),
    "spine": ("pelvis", "neck"),
}


def swing(start: Float[np.ndarray, "3"], ends: Points) -> Rotation:
    """The least rotations that turn the unit vector `start` towards `ends`."""
    ends = unit(ends)
    quaternions = np.column_stack([np.cross(start, ends), 1 + ends @ start])
    opposite = quaternions[:, 3] < 1e-9
    quaternions[opposite] = [*np.cross(start, X if abs(start[0]) < 0.9 else Z), 0]
    return Rotation.from_quat(quaternions)


def _aimed(frame: Rotation, axis: Float[np.ndarray, "3"], along: Points | None) -> Rotation:
    """`frame`, swung so that its `axis` points `along`."""
    return frame if along is None else frame * swing(axis, frame.inv().apply(along))


def _twisted(
    frame: Rotation, axis: Float[np.ndarray, "3"], side: Float[np.ndarray, "3"], to: Points | None, hinge: bool = False
) -> Rotation:
    """`frame`, turned about its `axis` so that its `side` points as nearly as it can `to`.

    A hinge's `to` is the next bone's direction. That says nothing of twist where the limb is nearly straight, and is
    noise where it bends backwards, so the turn fades out in both cases.
    """
    if to is None:
        return frame
    local = frame.inv().apply(unit(to))
    sine, cosine = local @ np.cross(axis, side), local @ side
    angle = np.arctan2(sine, cosine)
    if hinge:
        angle *= np.interp(np.hypot(sine, cosine), [0.15, 0.5], [0, 1]) * np.interp(abs(angle), [2.1, np.pi], [1, 0])
    return frame * Rotation.from_rotvec(angle[:, None] * axis)


def _bridged(vectors: Points, before: Float[np.ndarray, "3"] | None, usual: Float[np.ndarray, "3"]) -> Points:
    """`vectors` with its NaN rows interpolated in direction and length. `before` is the row ahead of the first."""
    rows = np.vstack([np.full(3, np.nan) if before is None else before, vectors])
    known = np.flatnonzero(np.isfinite(rows[:, 0]))
    if not len(known):
        return np.tile(usual, (len(vectors), 1))
    table = np.column_stack([rows, np.linalg.norm(rows, axis=-1)])[known]
    table = np.column_stack([np.interp(np.arange(1, len(rows)), known, column) for column in table.T])
    return unit(table[:, :3]) * table[:, 3:]


class Body:
    """The joints that were ever seen in `blocks`, with those that a rig needs besides."""

    def __init__(self, joints: tuple[str, ...], blocks: Iterable[Float[np.ndarray, "n J 3"]]) -> None:
        self._joints = joints
        seen: dict[str, int] = {}
        totals: dict[str, np.ndarray] = {}
        for block in blocks:
            centre = np.nanmean(block, axis=1)
            for joint, points in self._named(block).items():
                seen[joint] = seen.get(joint, 0) + int(np.isfinite(points[:, 0]).sum())
                totals[joint] = totals.get(joint, 0) + np.nansum(points - centre, axis=0)
        self._usual = {joint: totals[joint] / count for joint, count in seen.items() if count}
        self._anchor = max(self._usual, key=seen.__getitem__)
        root = next((joint for joint in _TRUNK[::-1] if joint in self._usual), self._anchor)
        parent_of = {
            joint: next((parent for parent in _PARENTS.get(joint, ()) if parent in self._usual), root)
            for joint in self._usual
            if joint != root
        }
        self.parents: dict[str, str | None] = {}
        """Each joint's parent, depth first from the root."""
        waiting = [root]
        while waiting:
            joint = waiting.pop()
            self.parents[joint] = parent_of.get(joint)
            waiting += [child for child in reversed(parent_of) if parent_of[child] == joint]

    def _named(self, block: Float[np.ndarray, "n J 3"]) -> dict[str, Points]:
        at = dict(zip(self._joints, block.swapaxes(0, 1), strict=True))
        for joint, (one, other) in _MIDDLES.items():
            if joint not in at and one in at and other in at and not (joint == "spine" and "torso" in at):
                at[joint] = (at[one] + at[other]) / 2
        return at

    def filled(self, blocks: Iterable[Float[np.ndarray, "n J 3"]]) -> Iterator[dict[str, Points]]:
        """Each block's joints by name. A missing joint is carried along by its parent."""
        carriers = [(self._anchor, None), *((j, p or self._anchor) for j, p in self.parents.items())]
        last: dict[tuple[str, str | None], np.ndarray] = {}
        for block in blocks:
            at = self._named(block)
            for joint, carrier in carriers:
                base = np.nanmean(block, axis=1) if carrier is None else at[carrier]
                usual = self._usual[joint] - (0 if carrier is None else self._usual[carrier])
                vectors = _bridged(at[joint] - base, last.get((joint, carrier)), usual)
                at[joint] = np.where(np.isnan(at[joint]), base + vectors, at[joint])
                last[joint, carrier] = vectors[-1]
            yield {joint: at[joint] for joint in self.parents}

    def orientations(self, at: dict[str, Points]) -> dict[str, Rotation]:
        """How each part is turned from the rest pose. One with nothing to go by turns with its parent."""

        def line(start: str, end: str) -> Points | None:
            return at[end] - at[start] if start in at and end in at else None

        def first(*lines: Points | None) -> Points | None:
            return next((found for found in lines if found is not None), None)

        hips, shoulders, ears, eyes = (line(f"right_{p}", f"left_{p}") for p in ("hip", "shoulder", "ear", "eye"))
        facing: dict[str, Rotation] = {}
        for joint, parent in self.parents.items():
            side, _, part = joint.partition("_")
            frame = facing[parent] if parent else Rotation.identity(len(at[joint]))
            if parent is None:
                up = first(line(joint, "spine"), line(joint, "torso"), line(joint, "neck"), line(joint, "head"))
                frame = _twisted(_aimed(frame, Y, up), Y, X, first(hips, shoulders))
            elif joint in ("spine", "torso"):
                frame = _twisted(_aimed(frame, Y, line(joint, "neck")), Y, X, shoulders)
            elif joint == "neck":
                frame = _aimed(frame, Y, line(joint, "head"))
            elif joint == "head":
                ahead = first(line("left_ear", "left_eye"), line("right_ear", "right_eye"), line(joint, "nose"))
                frame = _twisted(_aimed(frame, X, first(ears, eyes)), X, Z, ahead)
            elif side in _SIDES and part in ("shoulder", "elbow", "hip", "knee"):
                arm = part in ("shoulder", "elbow")
                axis, bend = (_SIDES[side] * X, Z) if arm else (-Y, -Z)
                middle, end = (f"{side}_{p}" for p in (("elbow", "wrist") if arm else ("knee", "ankle")))
                if joint == middle:
                    frame = _aimed(frame, axis, line(middle, end))
                else:
                    frame = _twisted(_aimed(frame, axis, line(joint, middle)), axis, bend, line(middle, end), True)
            elif side in _SIDES and part == "ankle":
                frame = _aimed(frame, Z, line(f"{side}_heel", f"{side}_big_toe"))
            facing[joint] = frame
        return facing
