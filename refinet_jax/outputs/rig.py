"""A skeleton of fixed bones and rotations that follows joint positions.

The rest pose is a T that faces +z, with y up and so +x on the person's left. Where fixed bones cannot follow a joint,
as when a shoulder shrugs, two short extra bones before it bend like an elbow to make up the difference.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from refinet_jax.geometry.floor import unit
from refinet_jax.outputs.anatomy import Body, Points, Y, Z, swing

TOLERANCE = 0.015
"""Metres by which a joint may be missed before it gets extra bones."""

Block = Float[np.ndarray, "n J 3"]


@dataclasses.dataclass(frozen=True)
class Bone:
    name: str
    parent: int
    """Its place among the bones, or -1."""
    offset: Float[np.ndarray, "3"]


@dataclasses.dataclass(frozen=True)
class _Link:
    """Two bones of one length, which at rest span `reach` along `along`, bent towards `aside`."""

    along: Float[np.ndarray, "3"]
    aside: Float[np.ndarray, "3"]
    reach: float
    length: float

    @classmethod
    def fit(cls, offset: Float[np.ndarray, "3"], play: float) -> "_Link":
        """One that ends at `offset`, and can move its end by `play` in any direction."""
        distance = float(np.linalg.norm(offset))
        along = offset / distance if distance > 1e-6 else Y
        aside = -Z if abs(along[2]) < 0.7 else Y
        reach = 2 * play + 0.02 * (abs(distance - 2 * play) < 0.01)  # the bone before it must keep some length
        return cls(along, unit(aside - along * (aside @ along)), reach, 0.51 * (reach + play))

    @property
    def offsets(self) -> tuple[Float[np.ndarray, "3"], Float[np.ndarray, "3"]]:
        half, kink = self.reach / 2 * self.along, np.sqrt(self.length**2 - self.reach**2 / 4) * self.aside
        return half + kink, half - kink

    def bend(self, target: Points) -> tuple[Rotation, Rotation]:
        """Each bone's own rotation that takes the end to `target`, which is measured from the start."""
        span = np.minimum(np.linalg.norm(target, axis=-1, keepdims=True) / (2 * self.length), 1)
        turn = (np.arccos(span) - np.arccos(self.reach / (2 * self.length))) * np.cross(self.along, self.aside)
        return swing(self.along, target) * Rotation.from_rotvec(turn), Rotation.from_rotvec(-2 * turn)


class Rig:
    """Bones measured on one person's motion. `blocks` gives that motion, with NaN for missing joints, on each call."""

    def __init__(self, joints: tuple[str, ...], blocks: Callable[[], Iterable[Block]]) -> None:
        self._body, self._blocks = Body(joints, blocks()), blocks
        self._offsets, play = self._measure()
        self._links: dict[str, _Link] = {}
        self.bones: list[Bone] = []
        places: dict[str | None, int] = {None: -1}
        missed: dict[str | None, float] = {None: 0.0}
        for joint, parent in self._body.parents.items():
            offset, place = self._offsets[joint], places[parent]
            missed[joint] = missed[parent] + play[joint]
            if missed[joint] > TOLERANCE:
                link = self._links[joint] = _Link.fit(offset, missed[joint])
                self.bones.append(Bone(f"link1_{joint}", place, offset - link.reach * link.along))
                self.bones.append(Bone(f"link2_{joint}", len(self.bones) - 1, link.offsets[0]))
                offset, place, missed[joint] = link.offsets[1], len(self.bones) - 1, 0.0
            places[joint] = len(self.bones)
            self.bones.append(Bone(joint, place, offset))

    def _measure(self) -> tuple[dict[str, Float[np.ndarray, "3"]], dict[str, float]]:
        """Each joint's mean place in its parent's frame, and a bound on how far from there it gets."""
        parents = self._body.parents
        total, count = np.zeros((len(parents), 3)), 0
        low, high = total + np.inf, total - np.inf
        for at in self._body.filled(self._blocks()):
            facing = self._body.orientations(at)
            local = np.stack(
                [facing[p].inv().apply(at[j] - at[p]) if p else np.zeros_like(at[j]) for j, p in parents.items()]
            )
            total, count = total + local.sum(axis=1), count + local.shape[1]
            low, high = np.minimum(low, local.min(axis=1)), np.maximum(high, local.max(axis=1))
        mean = total / count
        play = np.linalg.norm(np.maximum(high - mean, mean - low), axis=-1)
        return dict(zip(parents, mean, strict=True)), dict(zip(parents, play.tolist(), strict=True))

    def motion(self) -> Iterator[tuple[Points, Float[np.ndarray, "n bones 4"]]]:
        """For each block, the root's position and each bone's rotation in its parent's frame, as a quaternion."""
        for at in self._body.filled(self._blocks()):
            facing, reached, turns = self._body.orientations(at), dict(at), []
            for joint, parent in self._body.parents.items():
                if parent is None:
                    turns.append(facing[joint])
                    continue
                frame, offset = facing[parent], self._offsets[joint]
                if link := self._links.get(joint):
                    start = offset - link.reach * link.along
                    first, second = link.bend(frame.inv().apply(at[joint] - reached[parent]) - start)
                    turns += [first, second]
                    frame = frame * first * second
                else:
                    reached[joint] = reached[parent] + frame.apply(offset)
                turns.append(frame.inv() * facing[joint])
            yield at[self.bones[0].name], np.stack([turn.as_quat() for turn in turns], axis=1)
