"""From a recording on disk to a file of poses, one frame at a time."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import refinet_jax
from refinet_jax.errors import InputError
from refinet_jax.estimator import NEEDS_COLOR, NEEDS_DETECTOR, Estimator
from refinet_jax.io import numbering
from refinet_jax.io.frames import DepthFrame, read_ahead
from refinet_jax.outputs import PoseWriter
from refinet_jax.poses import Poses
from refinet_jax.recording import Recording, Setup, open_recording
from refinet_jax.scale_check import Misfit, Tally
from refinet_jax.summary import Summary
from refinet_jax.tracking import TrackedPoses, track

_SLOWEST, _FASTEST = 0.001, 1000
_GAP = 1.75  # Frame periods between two time stamps, past which a frame is missing.

_Path = str | os.PathLike[str]
_Estimate = tuple[int, Any, Poses]
"""A frame's number, its time in seconds or None, and its people."""


def predict(
    depth: _Path,
    camera: _Path | None,
    output: _Path,
    keypoints: _Path | None = None,
    model: str | None = None,
    depth_unit: float | None = None,
    progress: bool = False,
    skeleton: str | None = None,
    *,
    topic: str | None = None,
    color: _Path | None = None,
    detector: str | None = None,
    fps: float | None = None,
    check_scale: bool = True,
    **setup: Any,
) -> Summary:
    """Writes the poses in every frame at `depth` to `output`.

    The arguments are `refinet predict`'s flags, and `setup` takes the fields of a `Setup`. If a frame fails, or on
    Ctrl-C, the error carries a note that says where the finished frames are.
    """
    if fps is not None and not _SLOWEST <= fps <= _FASTEST:
        raise InputError(f"--fps is the frames a second, from {_SLOWEST} to {_FASTEST}; got {fps:g}")
    depth, output = Path(depth), Path(output)
    camera, keypoints, color = (None if path is None else Path(path) for path in (camera, keypoints, color))
    opened = functools.partial(
        open_recording, depth, camera, keypoints, depth_unit=depth_unit, topic=topic, skeleton=skeleton
    )
    # The files are checked first, since the model takes time to load.
    recording = opened(color=color, setup=Setup(**setup))
    frames = recording.source.frames
    if fps is not None and recording.source.topic is None:
        numbering.check_video_order(recording.source.paths[: len(frames)] if depth.is_dir() else ())
    stamped = numbering.stamp_periods(frames)
    periods = stamped or frames
    rate = fps or recording.source.read_rate()
    inputs = [*recording.paths, *(Path(name) for name in (model, detector) if name)]
    writer = PoseWriter(output, inputs, rate, length=periods[-1] - periods[0] + 1)

    estimator = refinet_jax.load(model or "default", detector=detector or None, check_scale=check_scale)
    if color is not None and not estimator.uses_color:
        raise InputError(NEEDS_DETECTOR)
    if color is None and estimator.uses_color:
        if recording.source.topic is None:
            raise InputError(NEEDS_COLOR)
        recording = opened(color=depth, setup=Setup(**setup))
    recording = recording.settled(estimator.skeleton)

    summary = Summary(gaps=[(a + 1, b - 1) for a, b in itertools.pairwise(periods) if b > a + 1])
    if stamped:
        summary = Summary(time_gaps=len(summary.gaps))
    if recording.keypoints is not None and (len(frames) > 1 or depth.is_dir()):
        summary.unpaired_frames = len(set(recording.keypoints.frames.tolist()).difference(frames))
    bar = tqdm(total=len(frames), unit="frame", disable=None if progress else True, leave=False)
    with writer, bar, read_ahead(iter(recording)) as read:
        estimates = _estimates(estimator, recording, read, summary, bar)
        if fps is not None:
            estimates = track(
                (number, (stamped[place] if stamped else number) / fps, poses)
                for place, (number, _, poses) in enumerate(estimates)
            )
        elif recording.source.topic is not None:
            estimates = track(_counting_gaps(estimates, rate, summary))
        try:
            _write(estimates, recording, writer, summary)
        except Misfit:
            writer.discard()  # the few frames that passed have the same wrong scale
            raise
    summary.paths = writer.paths
    return summary


def _estimates(
    estimator: Estimator, recording: Recording, frames: Iterable[DepthFrame], summary: Summary, bar: tqdm
) -> Iterator[_Estimate]:
    tally = Tally(recording.unit)
    for frame in frames:
        people, poses = recording.people(frame.number), estimator.nobody()
        if estimator.uses_color and frame.color is None:
            summary.colorless_frames += 1
        else:
            try:
                poses = estimator(frame.depth, recording.camera, people, recording.skeleton, frame.color)
            except Misfit as misfit:
                summary.misfit_frames += 1
                tally.against(misfit, frame.origin)
            except InputError as error:
                raise InputError(f"{frame.origin}: {error}") from error
            else:
                summary.missed_frames += people is not None and len(people) > 0 and len(poses) == 0
                tally.fitting += len(poses) > 0
        bar.update()
        yield frame.number, frame.time, poses
    tally.close()


def _counting_gaps(estimates: Iterable[_Estimate], rate: float | None, summary: Summary) -> Iterator[_Estimate]:
    summary.time_gaps, last = 0, np.inf
    for number, time, poses in estimates:
        summary.time_gaps, last = summary.time_gaps + ((time - last) * (rate or 0) > _GAP), time
        yield number, time, poses


def _write(estimates: Iterable[_Estimate], recording: Recording, writer: PoseWriter, summary: Summary) -> None:
    # Tracked frames come up to 95 late. Their depth maps are read a second time, which is cheaper than holding them.
    with read_ahead(iter(recording)) if writer.uses_depth else contextlib.nullcontext() as again:
        for number, time, poses in estimates:
            depth = None if again is None else next(again).depth
            ids = poses.ids if isinstance(poses, TrackedPoses) else None
            writer.write(
                number, poses.joints, poses.xyz, poses.sigma, ids=ids, time=time, depth=depth, camera=recording.camera
            )
            summary.add(int(np.isfinite(poses.xyz).all(axis=-1).any(axis=-1).sum()))
            if ids is not None:
                summary.people = max(summary.people or 0, int(ids.max(initial=-1)) + 1)
