"""2D keypoints as JSON: COCO results, AlphaPose, OpenPose and MMPose."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError
from refinet_jax.io import detections
from refinet_jax.io.detections import Detections, Numbering
from refinet_jax.io.text import open_text

_EXPECTED = (
    "expected OpenPose's, MMPose's or AlphaPose's output, or COCO results such as"
    ' [{"image_id": 0, "keypoints": [x, y, score, ...], "score": 0.9}, ...]'
)
_POINTS = ("keypoints", "pose_keypoints_2d", "pose_keypoints", "joints")
# What the parser is left with in place of a person with a frame, a person with none yet, and a frame of a video.
_FILED, _WAITING, _VIDEO_FRAME = object(), object(), object()


class _Packer:
    """Takes each person from the JSON parser as it finishes them."""

    def __init__(self, found: Detections) -> None:
        self.found = found
        self.waiting: list[tuple[Float[np.ndarray, "K 3"], float]] = []

    def __call__(self, pairs: list[tuple[str, Any]]) -> Any:
        entry = {key.lower(): value for key, value in pairs}
        if "frame_id" in entry and "instances" in entry:
            self.file_under(detections.parse_frame(entry["frame_id"], "frame_id"))
            return _VIDEO_FRAME
        key = next((key for key in _POINTS if key in entry), None)
        if key is None or "supercategory" in entry:
            return entry
        try:
            person = _points(entry[key], entry.get("keypoint_scores")), _score(entry)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"detection {len(self.found.frames) + len(self.waiting) + 1}: {error}") from error
        if "image_id" in entry:
            self.found.add(detections.parse_frame(entry["image_id"], "image_id"), *person)
            return _FILED
        self.waiting.append(person)
        if len(self.waiting) > detections.MAX_PEOPLE:
            raise InputError(f"it lists more people for one image than the limit of {detections.MAX_PEOPLE}")
        return _WAITING

    def file_under(self, frame: int) -> None:
        self.found.mention(frame)
        for person in self.waiting:
            self.found.add(frame, *person)
        self.waiting.clear()


def _points(values: Any, scores: Any) -> Float[np.ndarray, "K 3"]:
    points = np.array(values, np.float32)  # null becomes NaN
    if points.ndim == 1 and points.size % 3 == 0:
        return points.reshape(-1, 3)
    if points.ndim != 2:
        raise InputError(f"keypoints must be x, y and a score for each joint, got shape {list(points.shape)}")
    if scores is not None:
        points = np.column_stack([points, np.array(scores, np.float32)])
    return detections.with_scores(points)


def _score(entry: dict[str, Any]) -> float:
    return float(np.ravel(entry.get("score") or entry.get("bbox_score") or 0)[0])


def read_json(path: Path, found: Detections, frame: int) -> Numbering:
    """Adds a file's people to `found`. Those of a file that holds one image go under `frame`."""
    packer = _Packer(found)
    with open_text(path, "keypoints file", detections.MAX_BYTES) as file:
        try:
            top = json.load(file, object_pairs_hook=packer)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"it is cut off or not valid JSON ({error}); {_EXPECTED}") from error
        entries = _entries(top, found)
        kind = entries[0] if entries else _WAITING
        for number, entry in enumerate(entries, 1):
            if entry is not kind or kind not in (_FILED, _WAITING, _VIDEO_FRAME):
                raise InputError(f"entry {number} lacks image_id or keypoints, or differs from the first; {_EXPECTED}")
        if kind is _WAITING:
            packer.file_under(frame)
            return Numbering.STILL
    if kind is _FILED:
        return Numbering.NAMES
    if isinstance(top, dict) and min(found.listed) > 0:  # MMPose's demo counts from 1, and its inferencer from 0
        found.renumber({number: number - 1 for number in found.listed})
    return Numbering.VIDEO


def _entries(top: Any, found: Detections) -> list[Any]:
    """The list of people or frames, noting what the object around it says."""
    if isinstance(top, dict):
        found.openpose = "people" in top or "bodies" in top
        meta = top.get("meta_info")
        if isinstance(meta, dict) and isinstance(names := meta.get("keypoint_id2name"), dict):
            found.names = [str(names.get(str(i))) for i in range(len(names))] or None
        top = next((top[key] for key in ("people", "bodies", "instance_info") if key in top), None)
    if not isinstance(top, list):
        raise InputError(f"it is not a list of people or frames; {_EXPECTED}")
    return top
