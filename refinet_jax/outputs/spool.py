"""Files that grow a whole frame at a time."""

import itertools
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from refinet_jax.errors import InputError

_HEAD = struct.Struct("<qq")


class Journal:
    """An unbuffered file that knows where its last whole frame ends."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.frames = self._size = 0

    def append(self, data: bytes) -> None:
        self.file.seek(self._size)
        rest = memoryview(data)
        while rest:
            rest = rest[self.file.write(rest) :]
        self.frames, self._size = self.frames + 1, self._size + len(data)

    def trim(self) -> None:
        """Drops what a failed `append` left."""
        self.file.truncate(self._size)


class Entry(NamedTuple):
    tick: int
    data: bytes
    start: int
    """Where in the spool it lies."""


class Spool(Journal):
    """Encoded frames, to be read back when the run is over."""

    def add(self, tick: int, data: bytes) -> None:
        if abs(tick) >= 2**63:
            raise InputError(f"the frame number {tick} is too large for this format; number the files from 0 or 1")
        self.append(_HEAD.pack(tick, len(data)) + data)

    def read(self, start: int = 0) -> Iterator[Entry]:
        while start < self._size:
            self.file.seek(start)
            tick, size = _HEAD.unpack(self.file.read(_HEAD.size))
            yield Entry(tick, self.file.read(size), start)
            start += _HEAD.size + size

    def keep(self, frames: int) -> None:
        """Gives the disk back the room of all but the first `frames`, which must be fewer than it holds."""
        self.frames, self._size = frames, next(itertools.islice(self.read(), frames, None)).start
        self.trim()
