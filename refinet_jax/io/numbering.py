"""Frame numbers: those in file names, and how another input's numbers pair with the depth frames'."""

import itertools
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from refinet_jax.errors import InputError

_UNIX_TIME = re.compile(r"(?<![0-9])([0-9]{10}|1[0-9]{12})\.([0-9]+)[^0-9]*$")  # seconds or milliseconds
_FIRST_STAMP = 10**9


def frame_number(name: str) -> int | None:
    """The last run of digits in a file's name, its folders and extension apart; a Unix time with six decimals."""
    stem = Path(name.replace("\\", "/")).stem
    if stamp := _UNIX_TIME.search(stem):
        return int(stamp[1] + stamp[2].ljust(6, "0")[:6])
    digits = re.findall(r"[0-9]+", stem)
    return int(digits[-1]) if digits else None


def stamp_periods(frames: Sequence[int]) -> list[int] | None:
    """If rising frame numbers are time stamps, how many frame periods after the first each is."""
    if len(frames) < 2 or frames[0] < _FIRST_STAMP:
        return None
    steps = [later - earlier for earlier, later in itertools.pairwise(frames)]
    usual = statistics.median_low(steps)
    return None if usual == 1 else [0, *itertools.accumulate(max(round(step / usual), 1) for step in steps)]


def check_video_order(files: Iterable[Path]) -> None:
    """Refuses files, by rising frame number, whose last digits are only the end of a time such as 12-30-45-123."""
    for earlier, later in itertools.pairwise(files):
        one, other = ([int(run) for run in re.findall(r"[0-9]+", file.stem)] for file in (earlier, later))
        if _series(earlier) == _series(later) and one > other:
            raise InputError(
                f"{earlier} would come before {later.name}, since a frame's number is the last run of digits in its"
                " name; number the files in order, such as 000001.png"
            )


def _series(file: Path) -> str:
    return re.sub(r"[0-9]+", "0", file.name.lower())


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """A folder's visible files with one of these extensions, in any letter case."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in suffixes and not file.name.startswith("."))
    return sorted(file for file in files if not file.is_dir())


def wanted_series(files: Iterable[Path], wanted: Callable[[Path], bool], words: str) -> list[Path]:
    """The files of one kind, from a folder that may mix several, such as `depth_1.png` and `color_1.png`.

    Names that differ only in digits are a series, which its first file stands for. Where wanted series share frame
    numbers, the pattern `words` in the name decides. If none is wanted all are kept, so that reading them says why.
    """
    series: dict[str, list[Path]] = {}
    for file in files:
        series.setdefault(_series(file), []).append(file)
    if len(series) > 1:
        series = {name: members for name, members in series.items() if wanted(members[0])} or series
    numbers = [frame_number(file.name) for members in series.values() for file in members]
    if len(set(numbers)) < len(numbers):
        series = {name: members for name, members in series.items() if re.search(words, name)} or series
    return [file for members in series.values() for file in members]


def by_number(files: Sequence[Path], what: str) -> dict[int, Path]:
    """Some files of one folder by rising frame number. One with no number is frame 0 if alone, and else no frame."""
    frames: dict[int, Path] = {}
    for file in files:
        number = frame_number(file.name)
        if number is not None and (first := frames.setdefault(number, file)) != file:
            raise InputError(f"{first} and {file.name} are both frame {number}; keep one {what} file for each number")
    if not frames and len(files) > 1:
        example = f"000001{files[0].suffix}"
        raise InputError(f"the {what} files in {files[0].parent} need frame numbers in their names, such as {example}")
    return dict(sorted(frames.items())) or {0: files[0]}


def in_order(count: int, frames: Collection[int]) -> Sequence[int] | None:
    """The frame numbers of `count` images in a row, if they are one for each depth frame, with or without its gaps."""
    if count == len(frames):
        return sorted(frames)
    return range(min(frames), max(frames) + 1) if count == max(frames) - min(frames) + 1 else None


def check_numbers(numbers: Collection[int], frames: Collection[int], subject: str) -> None:
    """Refuses another input's frame `numbers` if they miss the depth `frames`, or seem to count from another start."""
    if not numbers:
        return
    ours, theirs = sorted(frames), sorted(numbers)
    said = f"{subject} {theirs[0]} to {theirs[-1]}, but the depth files are numbered {ours[0]} to {ours[-1]}"
    if set(ours).isdisjoint(theirs):
        raise InputError(f"{said}; frames pair by the number in the depth file's name, or from 0 in a stack or bag")
    shift = theirs[0] - ours[0]
    moved = shift != 0 and theirs == [frame + shift for frame in ours]
    from_zero = (theirs[0], ours[0]) == (0, 1) and theirs[-1] < ours[-1]
    from_one = ours[0] == 0 < theirs[0] and theirs[-1] == ours[-1] + 1
    if moved or from_zero or from_one:
        raise InputError(
            f"{said}, so they seem to count from different starts and would pair with the wrong frames; renumber one"
            " of them, or if the numbers are right, remove the frames that have no depth"
        )
