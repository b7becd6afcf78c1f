"""Named values in a camera file, whatever the letter case and punctuation of their names."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError


def plain(name: object) -> str:
    """`camera_matrix`, `cameraMatrix` and `Camera Matrix` are all `cameramatrix`."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower())


class Fields:
    """A mapping in which each lookup takes the first of some names that is there."""

    def __init__(self, stored: Any) -> None:
        if not isinstance(stored, Mapping):
            raise InputError(f"expected named fields, got {str(stored)[:40]!r}")
        self.values = {plain(name): value for name, value in stored.items() if value is not None}

    def has(self, *names: str) -> bool:
        return any(plain(name) in self.values for name in names)

    def name(self, *names: str) -> str:
        for name in names:
            if self.has(name):
                return name
        raise InputError(f"it has no {names[0]!r}")

    def get(self, *names: str) -> Any:
        return self.values[plain(self.name(*names))]

    def text(self, *names: str, default: str) -> str:
        return str(self.get(*names)) if self.has(*names) else default

    def numbers(self, *names: str, count: int | None = None) -> Float[np.ndarray, "n"]:
        """A number, a list, rows of lists or ROS's {rows, cols, data}, as one flat array."""
        name, value = self.name(*names), self.get(*names)
        wanted: float | None = count
        if isinstance(value, Mapping):
            matrix = Fields(value)
            value = matrix.get("data")
            if count is None and matrix.has("rows") and matrix.has("cols"):
                wanted = matrix.number("rows") * matrix.number("cols")
        if isinstance(value, str) and wanted == 1:
            value = value.replace(",", ".")
        try:
            numbers = np.array(value, float).ravel()
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"its {name} must be numbers with decimal points, got {str(value)[:60]!r}") from error
        if wanted is not None and wanted != len(numbers):
            commas = " (decimal commas split each number in two)" * (len(numbers) > wanted)
            raise InputError(f"its {name} has {len(numbers)} numbers, not {wanted:g}{commas}")
        return numbers

    def number(self, *names: str, default: float | None = None) -> float:
        return float(self.numbers(*names, count=1)[0]) if default is None or self.has(*names) else default


def pinhole(matrix: Float[np.ndarray, "3 3"], name: str, layout: str) -> tuple[float, float, float, float]:
    """fx, fy, cx and cy. `layout` says, for the message, how the file must list them."""
    (fx, skew, cx), (zero, fy, cy), last = matrix.tolist()
    if abs(skew) > 2e-3 * abs(fx) or [zero, *last] != [0, 0, 0, 1]:
        raise InputError(f"its {name} must be {layout}, with no skew")
    return fx, fy, cx, cy


ROW_MAJOR = "row-major, [fx, 0, cx, 0, fy, cy, 0, 0, 1]"
COLUMN_MAJOR = "column-major, [fx, 0, 0, 0, fy, 0, cx, cy, 1]"
