"""2D keypoints from any of their file formats, paired with the depth frames."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from refinet_jax.errors import InputError
from refinet_jax.geometry import skeletons
from refinet_jax.geometry.camera import Camera
from refinet_jax.io import detections, numbering, stacks
from refinet_jax.io.detections import MAX_PEOPLE as MAX_PEOPLE
from refinet_jax.io.detections import Detections, Numbering
from refinet_jax.io.keypoints_csv import read_csv
from refinet_jax.io.keypoints_json import read_json

LEAST_SCORE = 0.05

_TABLES = (".csv", ".tsv", ".txt")
_OPENPOSE_NAME = re.compile(r".*?([0-9]+)[^0-9]*_keypoints\.json", re.IGNORECASE)
_OPENPOSE_VIDEO_DIGITS = 12


def _placed(points: Float[np.ndarray, "*n 3"]) -> Bool[np.ndarray, "*n"]:
    """Whether a keypoint has coordinates: (0, 0) and (-1, -1) both stand for none."""
    x, y = points[..., 0], points[..., 1]
    return np.isfinite(points).all(axis=-1) & ((x != y) | ((x != 0) & (x != -1)))


def _present(points: Float[np.ndarray, "*n 3"]) -> Bool[np.ndarray, "*n"]:
    return _placed(points) & (points[..., 2] >= LEAST_SCORE)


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
    listed: Sequence[int]
    """The frames that the file mentions, with or without people."""
    skeleton: skeletons.Skeleton | None
    """The joints, where the file tells them. Otherwise K has to."""
    paths: Sequence[Path]
    """The files that were read."""
    named: Sequence[str] = ()
    """Those of the skeleton's joints that the file names. With none, the skeleton is only its format's usual one."""
    counted: bool = False
    """Whether the file tells its frames by their order alone."""

    def at(self, frame: int) -> Float[np.ndarray, "people K 3"]:
        """The people in a frame, who may be none."""
        return self.people[np.searchsorted(self.frames, frame) : np.searchsorted(self.frames, frame, "right")]


def read_keypoints(path: Path | str, frames: Collection[int] | None = None) -> Keypoints:
    """The detections in a file, or in a folder with a file for each frame. One with no joint at all is dropped.

    Given the numbers of the depth `frames`, the result has those numbers, and a doubtful pairing is refused.
    """
    path, found = Path(path), Detections()
    files = _files_in(path) if path.is_dir() else {0: path}
    paths = list(files.values())
    if len(files) > 1 or (path.is_dir() and _OPENPOSE_NAME.fullmatch(paths[0].name)):
        kind = _read_folder(files, found)
    else:
        kind = _read_file(paths[0], found)
    try:
        if frames is not None:
            _renumber(found, kind, frames, paths[0].name)
        keypoints = _finished(found, kind, paths)
    except InputError as error:
        raise InputError(f"keypoints {path}: {error}") from error
    if frames is not None and len(keypoints.frames):
        numbering.check_numbers(keypoints.listed, frames, f"{path} has frame or image_id")
    return keypoints


def _files_in(folder: Path) -> dict[int, Path]:
    files = numbering.files_in(folder, (".json", *stacks.SUFFIXES))
    files = [file for file in files if _OPENPOSE_NAME.fullmatch(file.name)] or files
    if not files:
        raise InputError(f"{folder} has no JSON or NumPy files; give the keypoints file, or OpenPose's output folder")
    return numbering.by_number(files, "keypoints")


def _read_folder(files: dict[int, Path], found: Detections) -> Numbering:
    for frame, file in files.items():
        if file.suffix.lower() in stacks.SUFFIXES:
            kind = _read_array(file, found, frame)
        else:
            kind = read_json(file, found, frame)
        if kind is not Numbering.STILL:
            raise InputError(f"{file} numbers its own frames; give that file by itself, not its folder")
    name = _OPENPOSE_NAME.fullmatch(next(iter(files.values())).name)
    return Numbering.VIDEO if name and len(name[1]) == _OPENPOSE_VIDEO_DIGITS else Numbering.NAMES


def _read_file(path: Path, found: Detections) -> Numbering:
    if path.suffix.lower() in stacks.SUFFIXES:
        return _read_array(path, found)
    if path.suffix.lower() in _TABLES:
        return read_csv(path, found)
    return read_json(path, found, numbering.frame_number(path.name) or 0)


def _read_array(path: Path, found: Detections, frame: int | None = None) -> Numbering:
    """Adds the people of a NumPy file, which holds a single image if `frame` is given."""
    try:
        arrays = stacks.contents(path)
        if len(arrays) != 1:
            raise InputError(f"it has {len(arrays)} arrays; save x, y and score as one array, with np.save")
        shape = arrays[0].shape
        if (size := int(np.prod(shape, dtype=float)) * arrays[0].dtype.itemsize) > detections.MAX_BYTES:
            raise InputError(f"it has {size:,} bytes, and the limit is {detections.MAX_BYTES:,}")
        values = stacks.read_whole(path, arrays[0])
        points = detections.with_scores(values) if values.size else np.zeros((0, 0, 3))
        if points.ndim > (4 if frame is None else 3):
            raise InputError(f"its shape {list(shape)} has too many axes for [frames, people, K, 3] or [people, K, 3]")
        still = frame is not None or points.ndim == 2 or not values.size
        for number, people in [(frame or 0, points)] if still else enumerate(points):
            found.mention(number)
            for person in people[None] if people.ndim == 2 else people:
                found.add(number, person)
    except stacks.UNREADABLE as error:
        raise InputError(f"keypoints file {path}: {error}") from error
    return Numbering.STILL if still else Numbering.ROWS if points.ndim == 4 else Numbering.ROWS_OR_PEOPLE


def _renumber(found: Detections, kind: Numbering, frames: Collection[int], name: str) -> None:
    """Moves detections that are counted, not named, to the depth frames' numbers."""
    if kind is Numbering.NAMES or not found.frames:
        return
    first, last, count = min(frames), max(frames), max(found.listed) + 1
    # A count that starts late is taken for the depth frames' numbers, unless it ends as one from 0 would.
    if kind is Numbering.VIDEO and min(found.listed) != 0 and (first, last) != (1, count):
        return
    depth = f"there are {len(frames)} depth frames, numbered {first} to {last}"
    if len(frames) == 1 and kind in (Numbering.STILL, Numbering.ROWS_OR_PEOPLE):
        return found.renumber(dict.fromkeys(found.listed, first))
    if kind is Numbering.STILL:
        if _OPENPOSE_NAME.fullmatch(name):
            return
        raise InputError(f"it holds one image's people, with no frame or image_id, but {depth}")
    # A video with frames left out may run on past its last entry, so only a whole one is known by its length.
    if count == len(found.listed) and (numbers := numbering.in_order(count, frames)) is not None:
        return found.renumber(dict(enumerate(numbers)))
    own_numbers = first == 0 or (last < count and (first > 1 or len(frames) == 1))
    if kind is not Numbering.VIDEO or not own_numbers:
        raise InputError(
            f"it has {count} frames in a row, but {depth}, so which goes with which is not known; give one for each"
            " depth frame, or a format that carries the depth frames' numbers"
        )


def _finished(found: Detections, kind: Numbering, paths: list[Path]) -> Keypoints:
    frames = np.frombuffer(found.frames, np.int64)
    people = np.frombuffer(found.values, np.float32).reshape(len(frames), found.joints or 17, 3)
    scores = people[..., 2]
    if np.count_nonzero((placed := _placed(people)) & (scores < 0) & (scores != -1)) > 0.2 * np.count_nonzero(placed):
        raise InputError("many third values are negative, like a z coordinate; give x, y and a score, or x and y alone")
    present = _present(people)
    people[~present] = 0
    _from_corner(people, present, found.openpose)
    # Joint scores come first, since a fragment of three joints can have the best detection score.
    order = np.lexsort((-np.frombuffer(found.scores, np.float32), -scores.sum(axis=-1), frames))
    order = order[present[order].any(axis=-1)]
    people, skeleton, joints = people[order], None, list[str]()
    if found.names is not None and len(found.names) == found.joints:
        skeleton, places = skeletons.containing(found.names)
        detections.check_total(len(people) * len(skeleton))
        people, named = np.zeros((len(people), len(skeleton), 3), np.float32), people
        people[:, places] = named
        joints = [skeleton.joints[place] for place in places]
    elif found.openpose and found.joints == len(skeletons.OPENPOSE15):
        skeleton = skeletons.OPENPOSE15
    counted = kind not in (Numbering.NAMES, Numbering.STILL)
    return Keypoints(frames[order], people, sorted(found.listed), skeleton, paths, joints, counted)


def _from_corner(people: Float[np.ndarray, "n K 3"], present: Bool[np.ndarray, "n K"], openpose: bool) -> None:
    """Turns OpenPose's range of -1 to 1 into fractions, in place. Other coordinates about a centre are refused."""
    xy = people[..., :2]
    if not xy.size or max(xy.max(), -xy.min()) > 5:
        return
    negative = (xy < -0.1).sum() / (2 * present.sum() or 1)
    if openpose and negative > 0.05 and max(xy.max(), -xy.min()) < 1.05:
        xy[present] = (xy[present] + 1) / 2
    elif negative > 0.25:
        raise InputError(
            "many coordinates are negative, like metres; give pixels, or fractions of the image from 0 to 1"
        )
