"""2D keypoints as CSV: a row for each joint (long), or for each person (wide)."""

import array
import collections
import dataclasses
import re
from pathlib import Path

import numpy as np

from refinet_jax.errors import InputError
from refinet_jax.io import detections, tables
from refinet_jax.io.detections import Detections, Numbering
from refinet_jax.io.text import open_text

MAX_JOINTS = 1000

_EXPECTED = "frame,person,joint,x,y,score or frame,person,nose_x,nose_y,nose_score,..."
# Each role's column names, best first, without spaces or underscores.
_FRAME = tuple("frame" + end for end in ("", "id", "idx", "index", "number", "num", "no", "nr"))
_FILE = ("imageid", "image", "imagename", "file", "filename", "framename")
_PERSON = ("person", "personid", "personidx", "personindex", "track", "trackid", "instance", "instanceid", "id")
_JOINT = tuple(
    stem + end for end in ("name", "", "id", "idx", "index") for stem in ("joint", "keypoint", "landmark", "bodypart")
)
_SCORE = (
    *("score", "confidence", "conf", "visibility", "visible", "likelihood", "probability", "prob", "vis"),
    *("c", "s", "v", "p"),
)
_OF_JOINT = re.compile(r"(?:joint|keypoint|landmark|kpt?|pixel)(.+)")
_AXIS = "|".join(("x", "y", "u", *_SCORE))
_WIDE = (
    re.compile(rf"(?P<joint>.+?)(?:[\s_.-]+|(?<=[0-9])|(?-i:(?<=[a-z])(?=[A-Z])))(?P<axis>{_AXIS})", re.IGNORECASE),
    re.compile(rf"(?P<axis>{_AXIS})(?:[\s_.-]+|(?=[0-9]))(?P<joint>.+)", re.IGNORECASE),
)


@dataclasses.dataclass(frozen=True)
class _Columns:
    frame: int | None
    person: int | None
    joint: int | None
    points: dict[str, list[int]]
    """The columns of x, y and any score: for each joint of a wide table, or under "" in a long one."""


def _first(columns: dict[str, int], names: tuple[str, ...]) -> int | None:
    return next((columns[name] for name in names if name in columns), None)


def _as_xy(axes: dict[str, int]) -> dict[str, int]:
    """Beside a `u`, a `v` is no score: the two are the pixels, and any x and y are something else."""
    if not {"u", "v"} <= axes.keys():
        return axes
    return {name: i for name, i in axes.items() if name not in ("u", "v")} | {"x": axes["u"], "y": axes["v"]}


def _point_columns(axes: dict[str, int]) -> list[int]:
    score = _first(axes, _SCORE)
    return [axes["x"], axes["y"], *([] if score is None else [score])] if {"x", "y"} <= axes.keys() else []


def _columns(header: list[str]) -> _Columns | None:
    header = [
        re.sub(r"^#\s*|[\s_]*(\(.*\)|\[.*\]|(\b|_)(px|pixels?))$", "", name, flags=re.IGNORECASE) for name in header
    ]
    header = [re.sub(r"(conf|confidence)[\s_]?score$", r"\1", name, flags=re.IGNORECASE) for name in header]
    plain = {re.sub(r"[\W_]", "", name.lower()): i for i, name in enumerate(header)}
    frame, person = _first(plain, _FRAME + _FILE), _first(plain, _PERSON)
    joint = _first(plain, (*_JOINT, "name"))
    # Beside `keypoint_score`, a plain `score` is the whole person's.
    own = _as_xy({match[1]: i for name, i in plain.items() if (match := _OF_JOINT.fullmatch(name))})
    others = {name: i for name, i in _as_xy(plain).items() if name not in _SCORE or _first(own, _SCORE) is None}
    if joint is not None and (point := _point_columns(others | own)):
        return _Columns(frame, person, joint, {"": point})
    axes: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for i, name in enumerate(header):
        match = _WIDE[0].fullmatch(name) or _WIDE[1].fullmatch(name)
        if match and "box" not in match["joint"].lower():
            if match["axis"].lower() in axes[match["joint"].lower()]:
                raise InputError(f"it has two columns named {name}; give each person a row")
            axes[match["joint"].lower()][match["axis"].lower()] = i
    points = {name: point for name, found in axes.items() if (point := _point_columns(_as_xy(found)))}
    return _Columns(frame, person, None, points) if points else None


class _Cells:
    """Reads a table's numbers, and notices a comma or point that may be parting thousands."""

    def __init__(self) -> None:
        self.marks: set[str] = set()

    def point(self, row: list[str], columns: list[int]) -> list[float]:
        cells = [row[column] for column in columns]
        try:
            values = [tables.number(cell) for cell in cells]
        except ValueError:
            raise InputError(f"x, y and score must be numbers, or empty for a missing joint; got {cells}") from None
        self.marks.update(mark for mark in ".," if mark in cells[0] or mark in cells[1])
        if len(self.marks) > 1:
            raise InputError(f"{cells} makes both points and commas in its numbers; save it with no thousands marks")
        return [*values, 1.0][:3]


def _frame(cell: str) -> int:
    number = tables.whole_number(cell)
    if number is None and not re.search(r"[a-zA-Z]{2}", cell):
        raise InputError(f"the frame must be a whole number or a file name, got {cell!r:.80}")
    return detections.parse_frame(cell, "the frame") if number is None else number


def read_csv(path: Path, found: Detections) -> Numbering:
    """Adds a table's people to `found`, and its joints' names unless they are numbers."""
    with open_text(path, "keypoints file", detections.MAX_BYTES) as file:
        columns, rows = tables.read_table(file, _columns, _EXPECTED)
        (_read_wide if columns.joint is None else _read_long)(columns, rows, found)
    if columns.frame is not None:
        return Numbering.NAMES
    return Numbering.ROWS_OR_PEOPLE if columns.joint is None else Numbering.STILL


def _read_wide(columns: _Columns, rows: tables.Rows, found: Detections) -> None:
    cells, names = _Cells(), list(columns.points)
    points = [columns.points[names[i]] for i in _order(names, found, complete=True)]
    for position, (line, row) in enumerate(rows):
        try:
            frame = position if columns.frame is None else _frame(row[columns.frame])
            found.add(frame, np.array([cells.point(row, point) for point in points]))
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error


def _read_long(columns: _Columns, rows: tables.Rows, found: Detections) -> None:
    assert columns.joint is not None
    cells, counted = _Cells(), Detections()
    people: dict[tuple[int, str], int] = {}
    joints: dict[str, int] = {}
    places, values = array.array("i"), array.array("f")
    for line, row in rows:
        try:
            frame = 0 if columns.frame is None else _frame(row[columns.frame])
            point, name = cells.point(row, columns.points[""]), row[columns.joint].lower()
            if not name:
                if not np.isnan(point[0]):
                    raise InputError("the joint has no name")
                found.mention(frame)
                continue
            key = frame, "" if columns.person is None else row[columns.person]
            counted.mention(frame, key not in people)
            places.extend((people.setdefault(key, len(people)), joints.setdefault(name, len(joints))))
            values.extend(point)
            detections.check_total(len(people) * len(joints))
            if len(joints) > MAX_JOINTS:
                raise InputError(f"it names more than {MAX_JOINTS} joints")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error
    if len(joints) > 1 and len(places) == 2 * len(people):
        raise InputError("no person has two joints: the column named person or id must tell people apart, not rows")
    person, joint = np.frombuffer(places, np.int32).reshape(-1, 2).T
    flat = np.sort(person * len(joints) + joint)
    if len(twice := flat[1:][flat[1:] == flat[:-1]]):
        who, which = divmod(int(twice[0]), len(joints))
        raise InputError(
            f"frame {list(people)[who][0]} has {list(joints)[which]} twice for one person; a column named person must"
            " tell the people in a frame apart"
        )
    table = np.zeros((len(people), len(joints), 3), np.float32)
    table[person, joint] = np.frombuffer(values, np.float32).reshape(-1, 3)
    order = _order(list(joints), found, complete=len(flat) == len(people) * len(joints))
    for (frame, _), points in zip(people, table, strict=True):
        found.add(frame, points[order])


def _order(names: list[str], found: Detections, complete: bool) -> list[int]:
    """Numbered joints, such as `3` or `kp3`, in the order of their numbers. Named ones stay, and go to `found`."""
    numbered = [re.fullmatch(r"[a-z_ ]*([0-9]{1,4})(?:[.,]0+)?", name) for name in names]
    numbers = [int(match[1]) for match in numbered if match]
    if len(numbers) < len(names):
        found.names = names
        return list(range(len(names)))
    first = 1 if complete and 0 not in numbers else 0
    if sorted(numbers) != list(range(first, first + len(numbers))):
        raise InputError(
            f"its {len(numbers)} joint numbers from {min(numbers)} to {max(numbers)} do not tell the skeleton; name the"
            " joints, or list every one of them from 0, the missing ones too"
        )
    return np.argsort(numbers).tolist()
