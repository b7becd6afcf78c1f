"""The frames that the benchmark runs on: a user's recording, or rendered people."""

import dataclasses
import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from refinet_jax.errors import InputError, import_extra
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import BODY26, COCO17, Skeleton
from refinet_jax.io.depth import Depth, to_millimetres
from refinet_jax.io.detections import with_scores
from refinet_jax.recording import open_recording

_RECORDED_FRAMES, _RENDERED_FRAMES = 300, 12


@dataclasses.dataclass(frozen=True)
class Clip:
    name: str
    camera: Camera
    depths: list[Depth]
    people: list[Float[np.ndarray, "people K 3"]] | None
    """Each frame's keypoints."""
    skeleton: Skeleton | None = COCO17
    colors: UInt8[np.ndarray, "frames H W 3"] | None = None

    def write(self, folder: Path, frames: int) -> dict[str, Any]:
        """Saves it as users' files, repeated up to so many frames, and returns the flags of `refinet predict`."""
        if self.camera.distortion or self.camera.color:
            raise InputError("the command is timed only with a pinhole camera that has no colour camera beside it")
        (folder / "depth").mkdir(parents=True)
        paths = [folder / "depth" / f"{frame:06}.png" for frame in range(frames)]
        for frame, path in enumerate(paths):
            if frame < len(self.depths):
                Image.fromarray(to_millimetres(self.depths[frame])).save(path)
            else:
                path.hardlink_to(paths[frame % len(self.depths)])
        flags = {"depth": folder / "depth", "camera": Path(",".join(map(str, self.camera.intrinsics.tolist())))}
        if self.people is None or self.skeleton is None:
            return flags
        rows = [
            {"image_id": frame, "keypoints": np.nan_to_num(person, nan=0).astype(float).round(2).ravel().tolist()}
            for frame, people in zip(range(frames), itertools.cycle(self.people))
            for person in people
        ]
        (folder / "keypoints.json").write_text(json.dumps(rows))
        name = "own" if self.skeleton.name == "custom" else self.skeleton.name
        return flags | {"keypoints": folder / "keypoints.json", "skeleton": name}


def recorded(depth: Path, camera: Path | None, keypoints: Path | None, own: Skeleton) -> Clip:
    """Frames from all over a recording, for a model whose joints are `own`."""
    recording = open_recording(depth, camera, keypoints).settled(own)
    numbers = recording.source.frames
    spread = {numbers[i * len(numbers) // _RECORDED_FRAMES] for i in range(_RECORDED_FRAMES)}
    if recording.keypoints is not None:  # No model runs on a frame with nobody's keypoints.
        spread = {number for number in spread if len(recording.keypoints.at(number))}
    if not spread:
        raise InputError(f"too few frames of {depth} have keypoints")
    depths = {frame.number: frame.depth for frame in recording if frame.number in spread}
    people = None if recording.keypoints is None else [recording.keypoints.at(number) for number in depths]
    return Clip(str(depth), recording.camera, [*depths.values()], people, recording.keypoint_skeleton(own))


def rendered(scene: str) -> Clip:
    """`640x480:2:3.5` is two people who walk on the spot in a room, 3.5 m from a camera of that size."""
    crowd_clip = import_extra("data_prep.synthetic.clips").crowd_clip
    try:
        size, count, away = scene.split(":")
        width, height = map(int, size.split("x"))
        shots = crowd_clip(_RENDERED_FRAMES, int(count), float(away), height, width)
    except ValueError as error:
        raise InputError(
            f"a scene is WIDTHxHEIGHT:PEOPLE:METRES, such as 640x480:2:3.5; got {scene}: {error}"
        ) from None
    camera = Camera(*shots[0].scene.view.intrinsics.tolist(), width, height)  # type: ignore[call-arg]
    pixels = [camera.project(shot.picture.joints[:, BODY26.indices(COCO17.joints)]) for shot in shots]
    people = [with_scores(each) for each in pixels]
    return Clip(
        scene, camera, [shot.depth for shot in shots], people, COCO17, np.array([shot.picture.color for shot in shots])
    )
