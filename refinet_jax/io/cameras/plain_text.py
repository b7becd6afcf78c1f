"""Cameras in text that is neither JSON nor YAML: bare numbers, tables, and what RealSense's tools print."""

import itertools
import re
from typing import Any

import numpy as np

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io.cameras.fields import ROW_MAJOR, Fields, pinhole, plain
from refinet_jax.io.cameras.streams import Streams, rigid

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FOUR = ("fx", "fy", "cx", "cy")
_PRINTED = re.compile(r"(\d+)x(\d+)\s+p\[(\S+) (\S+)\]\s+f\[(\S+) (\S+)\]\s+([\w ]+?)\s*\[(.*?)\]", re.IGNORECASE)


def _cells(line: str) -> list[str]:
    """A line's cells. A comma is a decimal one only in quotes, or with no decimal point and another separator."""
    line = re.sub(r'"(-?\d+),(\d+)"', r"\1.\2", line.partition("#")[0])
    line = re.sub(r"[\[\]()\"']", "", line).strip().strip(",")
    decimal = not re.search(r"\d\.\d", line) and re.search(r"[;=|]|\s[-+]?\d", line)
    line = re.sub(r"(?<=\d)\s+(?=[a-zA-Z]\w*\s*=)", ";", line)  # fx=525 fy=525
    cells = re.split(r"[;\t=|]|\s+(?=[-+.]?\d)|" + (r",(?!\d)|(?<!\d)," if decimal else ","), line)
    return [cell.strip() for cell in cells if cell.strip()]


def _is_number(cell: str) -> bool:
    return re.fullmatch(_NUMBER, cell) is not None


def numbers(text: str) -> list[float] | None:
    """The numbers of a text that has nothing else."""
    cells = [cell for line in text.splitlines() for cell in _cells(line)]
    return [float(cell.replace(",", ".")) for cell in cells] if cells and all(map(_is_number, cells)) else None


def from_numbers(values: list[float]) -> dict[str, float]:
    """The fields of four numbers, or of a 3x3 or 4x4 camera matrix."""
    if len(values) in (9, 16):
        matrix = np.reshape(values, (-1, round(len(values) ** 0.5)))[:3, :3]
        values = list(pinhole(matrix.T if matrix[2, :2].any() else matrix, "matrix", ROW_MAJOR))
    if len(values) != 4:
        raise InputError(f"it has {len(values)} numbers; expected the four fx,fy,cx,cy, written with decimal points")
    return dict(zip(_FOUR, values, strict=True))


def table(text: str) -> dict[str, Any] | None:
    """The fields of rows of a name and a value, of a header over one row, or of a printed rs2_intrinsics."""
    if printed := _PRINTED.search(text):
        _check_one(_PRINTED.findall(text))
        names = ("width", "height", "ppx", "ppy", "fx", "fy", "model")
        return dict(zip(names, printed.groups(), strict=False)) | {"coeffs": _floats(printed[8])}
    rows = [cells for line in text.splitlines() if (cells := _cells(line))]
    for number, row in enumerate(rows):
        header = " ".join(row).split()
        if {"fx", "fy"} <= set(map(plain, header)) and not any(map(_is_number, row)):
            below = rows[number + 1 :]
            if len(below) != 1 or len(below[0]) != len(header):
                raise InputError(f"expected one row of {len(header)} values, with decimal points, under its header")
            return dict(zip(header, below[0], strict=True))
    if not any(plain(cell) == "fx" and ":" not in cell for row in rows for cell in row):
        return None
    _check_one([value for row in rows for name, value in itertools.pairwise(row) if plain(name) == "fx"])
    fields: dict[str, Any] = {}
    for row in rows:
        if len(row) > 2 and all(map(_is_number, row[1:])):
            fields[row[0]] = row[1:]
        else:
            fields |= dict(zip(row[::2], row[1::2], strict=False))
    return {name.rstrip(":"): value for name, value in fields.items()}


def _check_one(cameras: list[Any]) -> None:
    if (count := len(set(cameras))) > 1:
        raise InputError(f"it has {count} different cameras: keep only the one for the depth frames")


def _floats(text: str) -> list[float]:
    return [float(number.replace(",", ".")) for number in re.findall(_NUMBER, text)]


def enumerated(text: str) -> Streams | None:
    """The output of `rs-enumerate-devices -c`."""
    blocks = re.split(r"(?im)^\s*((?:motion )?intrinsic of|extrinsic from)\s+(.*)$", text)
    cameras: dict[str, list[Camera]] = {"depth": [], "color": []}
    extrinsics = None
    for kind, title, body in zip(blocks[1::3], blocks[2::3], blocks[3::3], strict=True):
        streams = tuple(map(plain, re.findall('"(.*?)"', title)))
        if plain(kind) == "intrinsicof" and streams in (("depth",), ("color",)):
            block = Fields(dict(reversed(re.findall(r"(?m)^\s*(\w+):[ \t]*(.*?)\s*$", body))))
            fx, fy, cx, cy, width, height = map(block.number, ("Fx", "Fy", "PPX", "PPY", "Width", "Height"))
            lens = tuple(_floats(block.text("Coeffs", default=""))), block.text("Distortion", default="opencv")
            cameras[streams[0]].append(Camera(fx, fy, cx, cy, width, height, *lens))  # type: ignore[arg-type]
        elif plain(kind) == "extrinsicfrom" and streams == ("depth", "color"):
            found = np.array(_floats(body)[:12])
            if len(found) < 12:
                raise InputError("its extrinsic from Depth to Color is cut off")
            extrinsics = rigid(found[:9].reshape(3, 3), found[9:])
    return Streams(cameras["depth"], cameras["color"], extrinsics) if blocks[1:] else None
