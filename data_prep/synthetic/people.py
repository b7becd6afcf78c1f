"""Random people as records, one for every seed and index."""

import collections
import concurrent.futures
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import UInt16

from data_prep.synthetic import poses, props, rig, sensors
from data_prep.synthetic.bodies import Figure, wardrobe
from data_prep.synthetic.dice import Dice
from data_prep.synthetic.motion import MotionLibrary
from data_prep.synthetic.picture import Picture, photograph
from data_prep.synthetic.scenes import NECK, PELVIS, Scene, draw_scene
from refinet_jax.errors import InputError
from refinet_jax.geometry.skeletons import BODY26, ITOP15
from refinet_jax.records import ALL, MAX_OTHERS, Batch, Layout, Record, stack

_MAIN = BODY26.indices(ITOP15.joints)
_SHOULDERS, _ANKLES = (BODY26.indices((f"left_{joint}", f"right_{joint}")) for joint in ("shoulder", "ankle"))
_FEWEST_JOINTS = 6
"""Of the 14 main joints, the subject shows at least this many."""
_SMALLEST_SIDE = 48


@dataclasses.dataclass(frozen=True)
class SyntheticPeople:
    """A `Source` of rendered people.

    Attributes:
        motion: A folder of CMU BVH files. Without it, every pose is made by rule.
        frames: The length of an epoch. Any index beyond it gives a new frame too.
        color: Whether records also hold a shaded colour image.
        held_out_bodies: Draws the bodies that are kept for testing, in place of the others.
        mocap_only: Draws frames of `motion` evenly and as they were captured, and no pose by rule.
        threads: How many threads render for `batches`.
        skip_bad_motion: Leaves out the files of `motion` that cannot be read; `library.skipped` says why.
    """

    motion: Path | None = None
    frames: int = 100_000
    seed: int = 0
    color: bool = False
    held_out_bodies: bool = False
    height: int = 240
    width: int = 320
    mocap_only: bool = False
    threads: int = 2
    skip_bad_motion: bool = False

    def __post_init__(self) -> None:
        if min(self.frames, self.threads) < 1:
            raise InputError(f"frames and threads must be at least 1, got {self.frames} and {self.threads}")
        if min(self.height, self.width) < max(_SMALLEST_SIDE, self.height / 3, self.width / 3):
            raise InputError(
                f"a frame's shorter side needs {_SMALLEST_SIDE} pixels and a third of the longer one's,"
                f" got {self.width}x{self.height}"
            )
        if self.mocap_only and self.library is None:
            raise InputError("mocap_only needs a folder of BVH motion")

    @functools.cached_property
    def library(self) -> MotionLibrary | None:
        return None if self.motion is None else MotionLibrary(self.motion, self.skip_bad_motion)

    @property
    def layout(self) -> Layout:
        return Layout(BODY26, self.height, self.width)

    def __len__(self) -> int:
        return self.frames

    def _cast(self, dice: Dice) -> tuple[Figure, poses.Posture]:
        figure = wardrobe().dress(dice.choice(wardrobe().numbers(self.held_out_bodies)), dice)
        if self.mocap_only and self.library:
            pose, clip = self.library.draw(dice, favour_rare=False)
            return figure, poses.captured(pose, figure.body, clip)
        return figure, poses.draw_posture(dice, figure.body, self.library)

    def record(self, index: int) -> Record:
        """Frame `index`. Its `subject` is the body's number, and its `clip` the motion file's (-1 for a rule)."""
        dice = Dice(f"{self.seed} {index}" + " held out" * self.held_out_bodies)
        bare, sensor = dice.chance(0.4), sensors.draw_sensor(dice)
        while True:
            scene = draw_scene(dice, self._cast, (self.height, self.width), bare)
            picture = photograph(scene, self.color)
            if picture.exposed[0, _MAIN].sum() < _FEWEST_JOINTS:
                continue
            # Somebody of whom only a sliver shows could be neither learnt nor left unlabelled, and so leaves.
            while (slivers := picture.exposed[:, _MAIN].sum(axis=1) < 2).any():
                scene.actors = list(itertools.compress(scene.actors, ~slivers))
                picture = photograph(scene, self.color)
            depth, owners = sensors.sense(dice, sensor, picture.inverse, picture.owners, scene.view.intrinsics[0])
            if bare:
                subject = scene.actors[0]
                feet = subject.in_world(subject.joints[_ANKLES]).mean(axis=0)[[0, 2]]
                sensors.remove_background(dice, depth, owners, scene.view, feet)
            shown = picture.owners >> 1 == props.PERSON >> 1
            if np.count_nonzero(depth[shown]) > max(0.5 * np.count_nonzero(shown), 0.001 * depth.size):
                return to_record(scene, picture, depth, index)

    def batches(self, size: int, seed: int, start: int = 0, rows: slice = ALL) -> Iterator[Batch]:
        """Batches without end from number `start` on: each epoch is the first `frames` records in a new order."""
        if size < 1:
            raise InputError(f"a batch needs at least one record, got {size}")
        _ = self.library, wardrobe()  # Loaded once, before the threads need them.

        @functools.lru_cache(2)
        def order(epoch: int) -> np.ndarray:
            return Dice(f"order {seed} {epoch}").arrays.permutation(self.frames)

        def render(indices: list[int]) -> Batch:
            return stack([self.record(index) for index in indices])

        pool = concurrent.futures.ThreadPoolExecutor(self.threads)
        pending: collections.deque[concurrent.futures.Future[Batch]] = collections.deque()
        try:
            for first in itertools.count(start * size, size):
                places = (divmod(place, self.frames) for place in range(first, first + size)[rows])
                pending.append(pool.submit(render, [int(order(epoch)[i]) for epoch, i in places]))
                if len(pending) > self.threads:
                    yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _view_tag(scene: Scene, picture: Picture) -> str:
    """Overhead if the camera looks down on the subject by over 50 degrees, else by where the chest faces."""
    joints = picture.joints[0]
    sight = rig.unit(joints[NECK] + joints[PELVIS])
    if sight @ scene.view.rotation[:, 1] < -0.766:
        return "overhead"
    across, up = joints[_SHOULDERS[0]] - joints[_SHOULDERS[1]], joints[NECK] - joints[PELVIS]
    facing = -np.linalg.det([rig.unit(across), rig.unit(up), sight])
    return "front" if facing > 0.6 else "back" if facing < -0.6 else "side"


def to_record(scene: Scene, picture: Picture, depth: UInt16[np.ndarray, "H W"], frame: int) -> Record:
    subject = scene.actors[0]
    others = np.full((MAX_OTHERS, len(BODY26), 3), np.nan, np.float32)
    others[: len(scene.actors) - 1] = picture.joints[1:]
    hidden = np.count_nonzero(~picture.exposed[0, _MAIN])
    occlusion = "none" if hidden == 0 else "partial" if hidden <= 4 else "heavy"
    record = Record(
        depth=depth,
        intrinsics=scene.view.intrinsics.astype(np.float32),
        joints=picture.joints[0].astype(np.float32),
        visible=picture.visible[0],
        others=others,
        tags=(f"pose: {subject.posture.kind}", f"occlusion: {occlusion}", f"view: {_view_tag(scene, picture)}"),
        frame=frame,
        clip=subject.posture.clip,
        subject=subject.figure.body.number,
    )
    if picture.color is not None:
        record["color"] = picture.color
    return record
