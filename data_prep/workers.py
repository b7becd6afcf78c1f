"""Runs a function over many tasks on all cores, in order and with only a few results in memory."""

import collections
import concurrent.futures
import itertools
import multiprocessing
import signal
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_function: Callable[[Any], Any]


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle


def _work(task: Any) -> Any:
    return _function(task)


def in_order(function: Callable[[Task], Result], tasks: Iterable[Task], workers: int) -> Generator[Result]:
    """`map` in `workers` processes, each of which is sent `function` once. One worker or none means this process."""
    if workers <= 1:
        yield from map(function, tasks)
        return
    tasks = iter(tasks)
    context = multiprocessing.get_context("spawn")  # JAX and TensorFlow do not survive a fork
    with concurrent.futures.ProcessPoolExecutor(workers, context, _start, (function,)) as pool:
        pending = collections.deque(pool.submit(_work, task) for task in itertools.islice(tasks, 3 * workers))
        while pending:
            yield pending.popleft().result()
            pending.extend(pool.submit(_work, task) for task in itertools.islice(tasks, 1))
