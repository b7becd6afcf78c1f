"""2D keypoint files: COCO results."""

import array
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.depth import frame_number
from refinet_jax.io.text import open_text

MAX_BYTES = 128_000_000
MAX_PEOPLE = 100
LEAST_SCORE = 0.05

_EXAMPLE = '[{"image_id": 0, "keypoints": [x, y, score, ...], "score": 0.9}, ...]'


def _present(points: Float[np.ndarray, "*n 3"]) -> Bool[np.ndarray, "*n"]:
    return np.isfinite(points).all(axis=-1) & (points[..., 2] >= LEAST_SCORE) & points[..., :2].any(axis=-1)


def to_pixels(points: Float[np.ndarray, "*n 3"], camera: Camera) -> Float[np.ndarray, "*n 2"]:
    """One frame's x, y and score as pixels, NaN where missing. If most lie in -1 to 2, they are fractions."""
    pixels, present = points[..., :2], _present(points)
    if np.count_nonzero(np.abs(pixels[present] - 0.5) < 1.5) > np.count_nonzero(present) * 1.5:
        pixels = pixels * np.array([camera.width, camera.height], np.float32) - 0.5
    return np.where(present[..., None], pixels, np.nan)


@dataclasses.dataclass(frozen=True)
class Keypoints:
    """Every person that a detector found, by rising frame number and, within a frame, most confident first."""

    frames: Int[np.ndarray, "n"]
    people: Float[np.ndarray, "n K 3"]
    """x, y and score. A missing joint is all zeros."""

    def at(self, frame: int) -> Float[np.ndarray, "people K 3"]:
        """The people in a frame, who may be none."""
        return self.people[np.searchsorted(self.frames, frame) : np.searchsorted(self.frames, frame, "right")]


class _Detections:
    """Packs each detection as the JSON parser finishes it, so that the file never exists as Python objects."""

    def __init__(self) -> None:
        self.frames, self.scores, self.values = array.array("q"), array.array("f"), array.array("f")
        self.length = 0

    def pack(self, entry: dict[str, Any]) -> Any:
        if "keypoints" not in entry or "image_id" not in entry:
            return entry
        where = f"detection {len(self.frames) + 1} (image_id {entry['image_id']!r})"
        try:
            values = np.array(entry["keypoints"], np.float32)  # null becomes NaN
            self.scores.append(float(entry.get("score") or 0))
            self.frames.append(_frame(entry["image_id"]))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{where}: {error}") from error
        if not values.size or values.size % 3 or values.shape[1:] not in ((), (3,)):
            raise InputError(f"{where}: keypoints must be x, y and a score for each joint, got shape {values.shape}")
        self.length = self.length or values.size
        if values.size != self.length:
            raise InputError(f"{where} has {values.size // 3} keypoints, but the first has {self.length // 3}")
        self.values.frombytes(values.tobytes())
        return self


def _frame(image_id: Any) -> int:
    number = frame_number(image_id) if isinstance(image_id, str) else image_id
    if not isinstance(number, int | float) or number != int(number):
        raise ValueError("image_id must be a frame number, or a file name that has one")
    return int(number)


def read_keypoints(path: Path) -> Keypoints:
    """The detections in a COCO results file. A detection with no joint at all is dropped."""
    found = _Detections()
    with open_text(path, "keypoints file", MAX_BYTES) as file:
        try:
            entries = json.load(file, object_hook=found.pack)
        except json.JSONDecodeError as error:
            raise InputError(f"it is cut off or not valid JSON ({error}); expected COCO results") from error
        if not isinstance(entries, list):
            raise InputError(f"it is not a list; expected COCO results, {_EXAMPLE}")
        for number, entry in enumerate(entries, 1):
            if entry is not found:
                raise InputError(f"entry {number} lacks image_id or keypoints; expected COCO results, {_EXAMPLE}")
        return _sorted(found)


def _sorted(found: _Detections) -> Keypoints:
    frames = np.frombuffer(found.frames, np.int64)
    people = np.frombuffer(found.values, np.float32).reshape(len(frames), found.length // 3 or 17, 3)
    present = _present(people)
    people[~present] = 0
    # Joint scores come first, since a fragment of three joints can have the best detection score.
    order = np.lexsort((-np.frombuffer(found.scores, np.float32), -people[..., 2].sum(axis=-1), frames))
    order = order[present[order].any(axis=-1)]
    numbers, counts = np.unique(frames[order], return_counts=True)
    if counts.max(initial=0) > MAX_PEOPLE:
        raise InputError(f"frame {numbers[counts.argmax()]} has {counts.max()} people, and the limit is {MAX_PEOPLE}")
    return Keypoints(frames[order], people[order])


def check_pairing(keypoints: Keypoints, frames: Mapping[int, Path], path: Path) -> None:
    """Refuses keypoints, read from `path`, of which none belongs to any of the depth frames."""
    if len(keypoints.frames) and not any(int(frame) in frames for frame in keypoints.frames):
        raise InputError(
            f"{path} has image_id {keypoints.frames[0]} to {keypoints.frames[-1]}, but the depth files are numbered"
            f" {min(frames)} to {max(frames)}; image_id must be the number in the depth file's name"
        )
