"""Reads batches and puts them on the devices while earlier steps run."""

import collections
import concurrent.futures
import time
from collections.abc import Iterator
from typing import Self

from refinet_jax.records import Batch, Source
from refinet_jax.training import hosts
from refinet_jax.training.config import Schedule
from refinet_jax.training.step import on_device_fields

_AHEAD = 2


class Feed:
    """The global batches from step `start` on. This process decodes only its own rows of each."""

    def __init__(self, data: Source, schedule: Schedule, start: int) -> None:
        self._batches = data.batches(
            schedule.batch_size, schedule.seed, start, hosts.rows_of_batch(schedule.batch_size)
        )
        self._reader = concurrent.futures.ThreadPoolExecutor(1)
        self._pending = collections.deque(self._reader.submit(self._read) for _ in range(_AHEAD))
        self.waited = 0.0
        """The seconds that the last batch was waited for."""

    def _read(self) -> Batch:
        return hosts.split(on_device_fields(next(self._batches)))

    def __iter__(self) -> Iterator[Batch]:
        while True:
            self._pending.append(self._reader.submit(self._read))
            asked = time.perf_counter()
            batch = self._pending.popleft().result()
            self.waited = time.perf_counter() - asked
            yield batch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.shutdown(cancel_futures=True)
