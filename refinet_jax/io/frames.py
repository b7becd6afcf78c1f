"""What files, stacks and bags all give: a stream of depth frames."""

import concurrent.futures
import contextlib
import dataclasses
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from refinet_jax.geometry.camera import Camera
from refinet_jax.io.depth import Depth


@dataclasses.dataclass(frozen=True)
class DepthFrame:
    """One depth map, and what was recorded with it."""

    number: int
    depth: Depth
    origin: str
    """Where it is stored, for messages: its file, with the frame number if the file holds several."""
    time: float | None = None
    """Seconds on the recording's own clock."""
    color: UInt8[np.ndarray, "h w 3"] | None = None
    """RGB, if colour was asked for and this frame has some."""


@dataclasses.dataclass(frozen=True)
class DepthSource:
    """A recording that holds no file open and no image in memory. Each loop over it reads it from the start."""

    frames: Sequence[int]
    """The rising frame numbers."""
    paths: Sequence[Path]
    """The files that it reads."""
    read: Callable[[], Generator[DepthFrame, None, None]]
    read_camera: Callable[[], Camera | None] = lambda: None
    """The recording's own camera, if it has one. A bad one is refused here, so that a camera file can replace it."""
    topic: str | None = None
    """A bag's depth topic. Only a bag's frames have times."""
    unit: float | None = None
    """The metres in one stored value, if the user or the recording has said."""
    read_rate: Callable[[], float | None] = lambda: None
    """Frames a second, by the time stamps."""

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Generator[DepthFrame, None, None]:
        return self.read()


@contextlib.contextmanager
def read_ahead(frames: Generator[DepthFrame, None, None]) -> Iterator[Iterator[DepthFrame]]:
    """The same frames, while another thread decodes the next. An error comes at its frame's turn."""

    def ahead() -> Iterator[DepthFrame]:
        coming = pool.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = pool.submit(next, frames, None)
            yield frame

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        try:
            yield ahead()
        finally:
            pool.submit(frames.close)
