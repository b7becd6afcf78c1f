"""What a run of `refinet predict` found, as its closing line."""

import dataclasses
from pathlib import Path


@dataclasses.dataclass
class Summary:
    """Counts of frames, unless the name says otherwise."""

    frames: int = 0
    poses: int = 0
    most_people: int = 0
    empty_frames: int = 0
    people: int | None = None
    """In a video, the number of ids."""
    gaps: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    """The first and last number of each run of frames that has no depth file."""
    time_gaps: int | None = None
    """In a bag, or files named by time, how often the time stamps skip a frame or more."""
    unpaired_frames: int = 0
    """Frames that have keypoints but no depth file."""
    missed_frames: int = 0
    """Frames that have keypoints, none of which lie on a body."""
    colorless_frames: int = 0
    misfit_frames: int = 0
    """Frames that were given no pose since their scale or their keypoints did not fit, as the others' did."""
    paths: list[Path] = dataclasses.field(default_factory=list)
    """The files written: the output, then those of other people."""

    def add(self, people: int) -> None:
        self.frames += 1
        self.poses += people
        self.most_people = max(self.most_people, people)
        self.empty_frames += people == 0

    def __str__(self) -> str:
        parts = [_count(self.frames, "frame")]
        if self.people is not None:
            parts.append(f"{self.people:,} {'person' if self.people == 1 else 'people'}")
        parts += [
            f"{_count(self.poses, 'pose')} (at most {self.most_people} in a frame)",
            f"{_count(self.empty_frames, 'frame')} with nobody",
            self._gaps(),
        ]
        troubles = {
            "with keypoints but no depth file": self.unpaired_frames,
            "whose keypoints missed the body": self.missed_frames,
            "with no colour image": self.colorless_frames,
            "skipped for an implausible scale or keypoints far outside the image": self.misfit_frames,
        }
        parts += [f"{_count(number, 'frame')} {what}" for what, number in troubles.items() if number]
        if self.paths[1:]:
            parts.append(f"other people in {_some([path.name for path in self.paths[1:]])}")
        return "; ".join(parts)

    def _gaps(self) -> str:
        if self.time_gaps is not None:
            return f"{_count(self.time_gaps, 'gap')} in the time stamps"
        shown = _some([str(first) if first == last else f"{first}-{last}" for first, last in self.gaps[:4]])
        return f"{_count(len(self.gaps), 'gap')} in the frame numbers" + (f" ({shown})" if shown else "")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:3] + ["..."] * (len(names) > 3))
