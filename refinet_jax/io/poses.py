"""3D poses as CSV."""

import contextlib
import csv
import io
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
from jaxtyping import Float

from refinet_jax.errors import InputError

COLUMNS = ("frame", "person", "joint", "x", "y", "z", "sigma")


class PoseWriter:
    """Streams frames to `NAME.partial.csv`, and renames that to `path` when the `with` block ends well.

    If it ends in an error, the whole frames written so far stay in the partial file and `path` is untouched.

    Args:
        path: The file to write, which must end in `.csv`.
        inputs: Files that must not be overwritten.
    """

    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        self.path = path
        self.frames = 0
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise InputError(f"the output must be a .csv file, got {path}")
        self.partial = path.with_suffix(".partial" + path.suffix)
        existing = [target for target in (path, self.partial) if target.exists()]
        for source in inputs if existing else ():
            if any(target.samefile(source) for target in existing):
                raise InputError(f"writing {path} would overwrite the input {source}; choose another output")
        self._whole_bytes = 0

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self.partial.open("wb", buffering=0)
        return self

    def write(
        self,
        frame: int,
        joints: Sequence[str],
        xyz: Float[np.ndarray, "people J 3"],
        sigma: Float[np.ndarray, "people J"],
    ) -> None:
        """Adds a frame. A joint that is not finite gets no row, and a sigma that is not finite an empty cell."""
        names = [_as_text(joint) for joint in joints]
        self._append(
            [frame, person, name, *map(_metres, (*point, doubt))]
            for person, (points, doubts) in enumerate(zip(xyz.tolist(), sigma.tolist(), strict=True))
            for name, point, doubt in zip(names, points, doubts, strict=True)
            if all(map(math.isfinite, point))
        )
        self.frames += 1

    def _append(self, rows: Iterable[Sequence[object]]) -> None:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if not self._whole_bytes:
            writer.writerow(COLUMNS)
        writer.writerows(rows)
        data = text.getvalue().encode()
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise InputError(f"cannot write {self.partial}: {error.strerror}") from error
        self._whole_bytes = self._file.tell()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._file:
            if error is None:
                self._append([])
                os.fsync(self._file.fileno())
            else:
                with contextlib.suppress(OSError):  # the first error is the one to report
                    self._file.truncate(self._whole_bytes)
        if error is None:
            self.partial.replace(self.path)
        elif not self.frames:
            self.partial.unlink()


def _metres(value: float) -> str:
    return f"{value:z.4f}" if math.isfinite(value) else ""


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from taking a joint's name for a formula."""
    return "'" + name if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
