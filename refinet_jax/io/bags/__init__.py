"""ROS 1, ROS 2 and RealSense bags as a stream of depth frames."""

import contextlib
import itertools
import struct
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from refinet_jax.errors import InputError
from refinet_jax.geometry.camera import Camera
from refinet_jax.io import images
from refinet_jax.io.bags import calibration, pictures, topics
from refinet_jax.io.bags.storage import Bag, opened
from refinet_jax.io.depth import from_counts
from refinet_jax.io.frames import DepthFrame, DepthSource

SUFFIXES = (".bag", ".db3", ".mcap")
METADATA = "metadata.yaml"
COLOR_TOLERANCE = 0.1
"""Seconds: a colour image farther than this from a depth frame is not that frame's."""
_RATE_FRAMES = 300


def open_bag(path: Path, unit: float | None, topic: str | None, color: bool | str = False) -> DepthSource:
    """A bag's depth frames, numbered from 0. `color` is a colour topic, or True to choose one."""
    with opened(path) as bag:
        depth = topics.depth_topic(bag) if topic is None else topics.named(bag, topic)
        color_topic = topics.color_topic(bag, depth) if color is True else topics.named(bag, color) if color else None
        depth_unit = calibration.sdk_unit(bag, depth) if unit is None else unit
        count = bag.count(depth)

    def read_camera() -> Camera | None:
        with opened(path) as bag:
            return calibration.read_camera(bag, depth, color_topic)

    def read_rate() -> float | None:
        times = []
        with contextlib.suppress(InputError), opened(path) as bag:  # damage is reported when its frame is read
            for time, _ in itertools.islice(_stamped(bag, depth), _RATE_FRAMES):
                times.append(time)
        return _rate(times)

    def read() -> Generator[DepthFrame, None, None]:
        with opened(path) as bag:
            colors = _Nearest(_stamped(bag, color_topic) if color_topic else iter(()))
            for number, (time, message) in enumerate(_stamped(bag, depth)):
                with _decoding(number, depth):
                    image = from_counts(pictures.depth_values(message), depth_unit)
                picture = colors.at(time)
                with _decoding(number, color_topic):
                    rgb = None if picture is None else pictures.rgb(picture)
                yield DepthFrame(number, image, f"frame {number} of {path}", time, rgb)

    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    return DepthSource(range(count), paths, read, read_camera, depth, depth_unit, read_rate)


@contextlib.contextmanager
def _decoding(number: int, topic: str | None) -> Iterator[None]:
    try:
        yield
    except (*images.UNREADABLE, struct.error) as error:
        raise InputError(f"frame {number} of {topic}: {error}") from error


def _rate(times: list[float]) -> float | None:
    """Frames a second, with dropped frames counted and long pauses left out."""
    steps = np.diff(times)
    steps = steps[steps > 1e-3]
    if not len(steps):
        return None
    periods = np.rint(steps / np.quantile(steps, 0.5, method="lower"))
    return float(f"{periods[periods < 5].sum() / steps[periods < 5].sum():.5g}")


def _stamp(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def _stamped(bag: Bag, topic: str) -> Iterator[tuple[float, Any]]:
    """Each message after its time: when it was taken, or when it was recorded if the publisher set no stamps."""
    unset = not any(_stamp(message) for _, message in itertools.islice(bag.messages(topic), 2))
    for recorded, message in bag.messages(topic):
        yield recorded if unset else _stamp(message), message


class _Nearest:
    """Finds the message nearest to each of some rising times, with two in memory."""

    def __init__(self, messages: Iterator[tuple[float, Any]]) -> None:
        self.messages = messages
        self.around = list(itertools.islice(messages, 2))

    def at(self, time: float) -> Any:
        while self.around and self.around[-1][0] < time and (later := next(self.messages, None)):
            self.around = [self.around[-1], later]
        near = [(abs(stamp - time), message) for stamp, message in self.around if abs(stamp - time) <= COLOR_TOLERANCE]
        return min(near, key=lambda pair: pair[0])[1] if near else None
