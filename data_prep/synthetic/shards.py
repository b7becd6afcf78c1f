"""Builds a data set of synthetic people."""

import dataclasses
import hashlib
from pathlib import Path

from data_prep import builder, checked
from data_prep.synthetic.people import SyntheticPeople

VERSION = 1
"""Raise this when a seed comes to render something else, so that an old set is not taken for a new one."""
_MOST_HELD_OUT = 4000
_NOT_SETTINGS = ("motion", "threads", "skip_bad_motion")


def _checksum(people: SyntheticPeople) -> str | None:
    return hashlib.sha256(people.library.poses.round(2).tobytes()).hexdigest()[:16] if people.library else None


def build(
    data_dir: Path, people: SyntheticPeople, test_motion: Path | None = None, check: bool = True
) -> dict[str, int]:
    """Writes `people` as the train split.

    Validation has a twentieth as many frames, at most 4,000, of held-out bodies. So has the test split, which is
    written only if there is `test_motion`, and shows that motion as it was captured.
    """
    held_out = dataclasses.replace(people, held_out_bodies=True, frames=min(-(-len(people) // 20), _MOST_HELD_OUT))
    sources = {"train": people, "validation": held_out}
    if test_motion:
        sources["test"] = dataclasses.replace(held_out, motion=test_motion, mocap_only=True)
    settings = {name: value for name, value in dataclasses.asdict(people).items() if name not in _NOT_SETTINGS}
    motion = {f"{name} motion": _checksum(source) for name, source in sources.items()}
    splits = {name: builder.Split(len(source), source.record) for name, source in sources.items()}
    description = {"kind": "synthetic", "version": VERSION} | settings | motion
    libraries = {source.motion: source.library for source in sources.values() if source.library}
    notes = [f"skipped a clip: {why}" for library in libraries.values() for why in library.skipped]
    return checked.build(data_dir, people.layout, description, splits, notes, check)
