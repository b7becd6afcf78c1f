"""A module's TensorBoard scalars and progress bar, which only the first process writes."""

import os
import time
from typing import Self

from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tqdm import tqdm

from refinet_jax.training import hosts

_FLUSH_SECONDS = 60
_SHOWN = ("loss", "validation/error_mm")


class Progress:
    def __init__(self, folder: epath.Path, done: int, steps: int) -> None:
        self._writer, self._flushed = None, time.monotonic()
        if hosts.is_first():
            (folder / "logs").mkdir(parents=True, exist_ok=True)
            # `SummaryWriter` writes from a thread. On a full disk that dies, and the job hangs on its queue.
            self._writer = EventsWriter(os.fspath(folder / "logs" / "events"))
            # TensorBoard then drops what a killed job logged after its last checkpoint.
            self._writer.write_event(
                Event(wall_time=time.time(), step=done + 1, session_log=SessionLog(status=SessionLog.START))
            )
        self._bar = tqdm(
            desc=folder.name, initial=done, total=steps, unit="step", mininterval=1, disable=not self._writer
        )
        self._shown: dict[str, float | str] = {}
        self._steps: list[tuple[float, float]] = []
        self._seconds = self._waited = 0.0
        self._last: float | None = None

    def step(self, waited: float) -> None:
        """Counts a step that `waited` so many seconds for its input. The first, which compiles, is not timed."""
        now = time.perf_counter()
        if self._last is not None:
            self._steps.append((now - self._last, waited))
        self._last = now
        self._bar.update()

    def log(self, step: int, scalars: dict[str, float]) -> None:
        """Adds the time of the steps since the last call."""
        if self._steps:
            seconds, waited = map(sum, zip(*self._steps, strict=True))
            scalars = scalars | {"time/step": seconds / len(self._steps), "time/input_wait": waited / len(self._steps)}
            self._seconds, self._waited = self._seconds + seconds, self._waited + waited
            self._shown["input wait"] = f"{self._waited / self._seconds:.1%}"
            self._steps.clear()
        if self._writer:
            summary = Summary(value=[Summary.Value(tag=key, simple_value=value) for key, value in scalars.items()])
            self._writer.write_event(Event(wall_time=time.time(), step=step, summary=summary))
            if time.monotonic() - self._flushed > _FLUSH_SECONDS:
                self._writer.flush()
                self._flushed = time.monotonic()
        self._shown |= {key: scalars[key] for key in _SHOWN if key in scalars}
        self._bar.set_postfix(self._shown, refresh=False)

    def pause(self, seconds: float) -> None:
        """Leaves time that went to validation out of the next step's."""
        self._last = self._last and self._last + seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self._writer:
            self._writer.close()
