"""When a job saves, and the thread that writes while training goes on."""

import concurrent.futures
import contextlib
import dataclasses
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
from jaxtyping import Float

from refinet_jax.training import hosts
from refinet_jax.training.checkpoints import Checkpoints
from refinet_jax.training.step import State


class Stopped(Exception):
    """The job was asked to end, and has saved."""


@dataclasses.dataclass(frozen=True)
class Saving:
    seconds: float = 300.0
    """The longest time between checkpoints."""
    parts: int = 10
    """A module is also saved at the end of each of so many equal parts of its run."""
    keep: int = 3
    """How many of a module's newest checkpoints stay beside its best. 0 keeps all."""


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that SIGTERM sets, in place of ending the process."""
    asked = threading.Event()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: asked.set())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield asked


class Saver:
    """Saves one module. All processes make the same calls, and the first writes."""

    def __init__(self, checkpoints: Checkpoints, saving: Saving, stop: threading.Event) -> None:
        self._checkpoints, self._saving, self._stop = checkpoints, saving, stop
        steps = checkpoints.stage.schedule.steps
        self._fixed = {-(-steps * part // saving.parts) for part in range(1, saving.parts + 1)}
        self._last, self._poll = time.monotonic(), hosts.Poll()
        self._writer = concurrent.futures.ThreadPoolExecutor(1)
        self._writing: concurrent.futures.Future | None = None
        self.stopping = False
        """Whether the save that is due is the last, because some process got SIGTERM."""

    def due(self, step: int) -> bool:
        """Whether to save after this step. Call it once for each."""
        if self._writing and self._writing.done():
            self._wait()  # A failed write ends the job now.
        late = hosts.is_first() and time.monotonic() - self._last >= self._saving.seconds
        if late or step in self._fixed:
            self._last = time.monotonic()
        self.stopping, late = self._poll(self._stop.is_set(), late)
        return self.stopping or late or step in self._fixed

    def save(self, state: State, spread: Float[np.ndarray, "2 J"] | None, validation: Mapping[str, float]) -> None:
        """Starts to write a state of NumPy arrays, once the one before it is written."""

        def write() -> None:
            self._checkpoints.save(state, spread, validation)
            self._checkpoints.prune(self._saving.keep)

        if hosts.is_first():
            self._wait()
            self._writing = self._writer.submit(write)

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._writer.shutdown()
        if kind is None:
            hosts.on_first(self._wait)
