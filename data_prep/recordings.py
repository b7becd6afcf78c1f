"""Builds a set from many recorded clips, leaving out and reporting those that cannot be used."""

import bisect
import contextlib
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8, UInt16
from tqdm import tqdm

from data_prep import checked, label_check, surface, workers
from data_prep.builder import Split
from refinet_jax.cpu import cores
from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.geometry.skeletons import VOTING16
from refinet_jax.records import Layout, Record

Images = tuple[UInt16[np.ndarray, "H W"], UInt8[np.ndarray, "H W 3"] | None]
"""Depth in millimetres, and colour if it is wanted."""

_CLIPS_PER_WORKER = 40
_JUDGED = 8
"""Frames of each clip."""
_FIRST = 16
"""If the labels of most of this many clips miss the body, the fault is the source's and the build stops."""


@dataclasses.dataclass(frozen=True)
class Clip:
    """The labels of the frames that a clip contributes, and a picklable function that reads a frame's images."""

    number: int
    subject: int
    camera: Camera
    frames: Int[np.ndarray, "n"]
    joints: Float[np.ndarray, "n 16 3"]
    images: Callable[[int], Images]
    dropped: Mapping[str, int]
    """How many frames were left out, by reason."""

    def record(self, index: int) -> Record:
        frame, joints, intrinsics = int(self.frames[index]), self.joints[index], self.camera.intrinsics
        depth, color = self.images(frame)
        record = Record(
            depth=depth,
            intrinsics=intrinsics,
            joints=joints,
            visible=surface.visible(depth, intrinsics, joints, VOTING16),
            frame=frame,
            clip=self.number,
            subject=self.subject,
        )
        if color is not None:
            record["color"] = color
        return record


@dataclasses.dataclass(frozen=True)
class Entry:
    """A clip that a source lists. `load` is picklable, and raises an `InputError` if the clip cannot be used."""

    name: str
    split: str
    load: Callable[[], Clip]


@dataclasses.dataclass(frozen=True)
class _Finding:
    clip: Clip | None
    fault: str | None


def find_root(source: Path, below: str, holds: Callable[[Path], bool]) -> Path | None:
    """The folder that `holds` a set: `source`, or `source` joined with an end of the usual path `below`."""
    parts = Path(below).parts
    return next(filter(holds, (source.joinpath(*parts[start:]) for start in range(len(parts), -1, -1))), None)


def fingerprint(root: Path, files: Iterable[Path]) -> str:
    """Tells sources apart without reading them: a checksum of the files' names and sizes."""
    digest = hashlib.sha256()
    for file in sorted(files):
        size = file.stat().st_size if file.exists() else None
        digest.update(f"{file.relative_to(root).as_posix()!a} {size}\n".encode())
    return digest.hexdigest()[:16]


def _survey(check: bool, entry: Entry) -> _Finding:
    try:
        clip = entry.load()
        if not len(clip.frames):
            reasons = [why for why, count in clip.dropped.items() if count]
            raise InputError(f"it has no usable frame ({', '.join(reasons) or 'empty'})")
        clip.record(0)
        return _Finding(clip, label_check.judge(clip.record, len(clip.frames), _JUDGED).refusal if check else None)
    except InputError as error:
        return _Finding(None, str(error))


def _record(clips: Sequence[Clip], starts: Sequence[int], index: int) -> Record:
    which = bisect.bisect_right(starts, index) - 1
    return clips[which].record(index - starts[which])


def _joined(clips: Sequence[Clip]) -> Split:
    starts = [0, *itertools.accumulate(len(clip.frames) for clip in clips)]
    return Split(starts[-1], functools.partial(_record, clips, starts))


def _stop_if_most_miss(data_dir: Path, layout: Layout, findings: Mapping[str, _Finding]) -> None:
    missed = {name: found.clip for name, found in findings.items() if found.clip and found.fault}
    read = sum(found.clip is not None for found in findings.values())
    if 2 * len(missed) > read:
        # All of them together show the cause better than any one.
        split, first = _joined(list(missed.values())), next(iter(missed))
        why = label_check.judge(split.record, split.count, 4 * _JUDGED).refusal or findings[first].fault
        checked.refuse(data_dir, layout, [split], f"in {len(missed)} of {read} clips, such as {first}, {why}")


def build(
    data_dir: Path,
    camera: Camera,
    source: Mapping[str, Any],
    entries: Sequence[Entry],
    notes: Sequence[str] = (),
    check: bool = True,
) -> dict[str, int]:
    """Surveys every clip on all cores, keeping only its labels, and then streams the sound ones into shards."""
    layout = Layout(VOTING16, camera.height, camera.width)
    # Shuffled, so that the first few stand for the whole source.
    order = [entries[index] for index in np.random.default_rng(0).permutation(len(entries))]
    processes = min(cores(), len(entries) // _CLIPS_PER_WORKER)
    findings: dict[str, _Finding] = {}
    with contextlib.closing(workers.in_order(functools.partial(_survey, check), order, processes)) as results:
        for entry in tqdm(order, unit="clip", disable=None, leave=False):
            findings[entry.name] = next(results)
            if len(findings) in (_FIRST, len(order)):
                _stop_if_most_miss(data_dir, layout, findings)

    clips: dict[str, list[Clip]] = {}
    skipped, dropped = [], []
    for entry in entries:
        found = findings[entry.name]
        if found.fault or not found.clip:
            skipped.append(f"skipped {entry.name}: {found.fault}")
        else:
            clips.setdefault(entry.split, []).append(found.clip)
            dropped += checked.dropped(entry.name, found.clip.dropped)
    if not clips:
        raise InputError(f"none of the {len(entries)} clips can be used; {skipped[0]}")
    splits = {name: _joined(members) for name, members in clips.items()}
    total = [f"skipped {len(skipped)} of {len(entries)} clips"] if skipped else []
    return checked.build(data_dir, layout, source, splits, [*notes, *total, *skipped, *dropped], check)
