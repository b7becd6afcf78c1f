"""From depth files on disk to a file of poses, one frame at a time."""

import concurrent.futures
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import refinet_jax
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras import read_camera
from refinet_jax.io.depth import MILLIMETRE, find_frames, read_depth
from refinet_jax.io.keypoints import Keypoints, check_pairing, read_keypoints
from refinet_jax.outputs import PoseWriter


@dataclasses.dataclass
class Summary:
    """What a run found."""

    frames: int = 0
    poses: int = 0
    most_people: int = 0
    empty_frames: int = 0
    gaps: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    """The first and last number of each run of frames that has no depth file."""
    unpaired_frames: int = 0
    """Frames that have keypoints but no depth file."""

    def add(self, people: int) -> None:
        self.frames += 1
        self.poses += people
        self.most_people = max(self.most_people, people)
        self.empty_frames += people == 0

    def __str__(self) -> str:
        parts = [
            _count(self.frames, "frame"),
            f"{_count(self.poses, 'pose')} (at most {self.most_people} in a frame)",
            f"{_count(self.empty_frames, 'frame')} with nobody",
            f"{_count(len(self.gaps), 'gap')} in the frame numbers",
        ]
        if self.gaps:
            shown = [str(first) if first == last else f"{first}-{last}" for first, last in self.gaps[:3]]
            parts[-1] += f" ({', '.join(shown)}{', ...' if self.gaps[3:] else ''})"
        if self.unpaired_frames:
            parts.append(f"{_count(self.unpaired_frames, 'frame')} with keypoints but no depth file")
        return "; ".join(parts)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def predict(
    depth: Path,
    camera: Path,
    output: Path,
    keypoints: Path | None = None,
    model: str | None = None,
    depth_unit: float = MILLIMETRE,
    progress: bool = False,
    skeleton: str | None = None,
) -> Summary:
    """Writes the poses in every frame at `depth` to `output`. The arguments are `refinet predict`'s flags.

    If a frame fails, or on Ctrl-C, the error carries a note that says where the finished frames are.
    """
    files = find_frames(depth)
    intrinsics = read_camera(camera)
    summary = Summary(gaps=[(a + 1, b - 1) for a, b in itertools.pairwise(files) if b > a + 1])
    detected: Keypoints | None = None
    if keypoints is not None:
        detected = read_keypoints(keypoints)
        check_pairing(detected, files, keypoints)
        if depth.is_dir():
            summary.unpaired_frames = sum(int(frame) not in files for frame in np.unique(detected.frames))
    writer = PoseWriter(output, inputs=filter(None, [camera, keypoints, *files.values()]), length=len(files))

    def read(path: Path) -> np.ndarray:
        image = read_depth(path, depth_unit)
        intrinsics.check_size(image.shape, str(path))
        return image

    read(next(iter(files.values())))  # a wrong file or camera is refused before the model takes time to load
    estimator = functools.partial(refinet_jax.load(model or "default"), skeleton=skeleton)
    bar = tqdm(total=len(files), unit="frame", disable=None if progress else True, leave=False)
    with writer, bar:
        for frame, image in _read_ahead(read, files):
            people = None if detected is None else detected.at(frame)
            poses = _estimate(estimator, image, intrinsics, people, files[frame])
            writer.write(frame, poses.joints, poses.xyz, poses.sigma, depth=image, camera=intrinsics)
            summary.add(int(np.isfinite(poses.xyz).all(axis=-1).any(axis=-1).sum()))
            bar.update()
    return summary


def _estimate(estimator: Any, depth: np.ndarray, camera: Camera, keypoints: np.ndarray | None, path: Path) -> Any:
    try:
        return estimator(depth, camera, keypoints)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_ahead(read: Callable[[Path], np.ndarray], files: Mapping[int, Path]) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame's number and image, while another thread decodes the next."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        futures = itertools.chain((pool.submit(read, path) for path in files.values()), [None])
        for frame, (current, _) in zip(files, itertools.pairwise(futures), strict=True):
            assert current is not None
            yield frame, current.result()
