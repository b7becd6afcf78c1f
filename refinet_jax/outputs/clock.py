"""Places frames on the even time base of a motion or video file."""

import math

from refinet_jax.errors import InputError

LONGEST_GAP = 100_000
"""Frame periods. Numbers further apart are not those of one video, and the rows between would fill the disk."""

_LATE = 0.75
"""Frame periods by which a time stamp may lag before a frame counts as dropped."""


class Clock:
    """Counts frame periods, called ticks, from the first frame. Without a rate, it counts frames."""

    def __init__(self, fps: float | None) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"the frame rate must be a positive number, got {fps}")
        self._fps = fps
        self._first: tuple[int, float | None] | None = None
        self._tick, self._due = -1, 0.0

    def tick(self, number: int, time: float | None) -> int:
        """The next frame's tick: by its time if it has one, else by its number. No two frames share a tick."""
        first_number, first_time = self._first = self._first or (number, time)
        tick = self._tick + 1
        if self._fps is not None:
            due = number - first_number if time is None or first_time is None else (time - first_time) * self._fps
            if due - tick > LONGEST_GAP:
                raise InputError(
                    f"frame {number} comes {due - self._tick:,.0f} frame periods after the one before it, and the "
                    f"limit is {LONGEST_GAP:,}: are the frames numbered by time?"
                )
            tick, self._due = round(due) if due - tick > _LATE else tick, due
        self._tick = tick
        return tick

    def rate(self, unknown: float) -> float:
        """Ticks a second: the stated rate, unless the frames have come faster than that."""
        if self._fps is None:
            return unknown
        return self._fps * self._tick / self._due if 0 < self._due < self._tick - 1 else self._fps
