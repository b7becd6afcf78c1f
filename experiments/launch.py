"""How the jobs that may run in many processes start and end."""

import atexit
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
from absl import flags

from data_prep import entry
from refinet_jax.errors import InputError
from refinet_jax.training import allocator, hosts
from refinet_jax.training.saving import Stopped

_RESUME = "the same command resumes from the last checkpoint"


def _join(given: flags.FlagValues) -> None:
    explicit = given.coordinator, given.processes, given.process
    if explicit != (None, None, None):
        if None in explicit or not 0 <= given.process < given.processes or ":" not in given.coordinator:
            raise InputError("give all of --coordinator=HOST:PORT, --processes=N and --process, from 0 to N-1")
        hosts.join(*explicit)
    elif given.distributed:
        hosts.join()
    if given.coordinator or given.distributed:
        say(f"{jax.process_count()} processes with {jax.local_device_count()} x {jax.devices()[0].device_kind} each")


def _leave() -> None:
    """Ends a process that has failed and said why. JAX would wait for the others, and then abort at length."""
    time.sleep(2)  # Those that fail with it get to say so while the coordinator lives.
    os._exit(1)


def say(text: object) -> None:
    """Prints once for the whole job."""
    if hosts.is_first():
        print(text, flush=True)


def launch(main: Callable[[], None], resumes: bool = True) -> None:
    """Parses the flags, joins the job's other processes if there are any, and calls `main`."""
    shown: dict[str, Any] = {"module_name": sys.argv[0]}
    flags.DEFINE_bool("distributed", False, "Join the other processes of this TPU pod or Slurm job.", **shown)
    flags.DEFINE_string("coordinator", None, "In place of --distributed: HOST:PORT of process 0.", **shown)
    flags.DEFINE_integer("processes", None, "With --coordinator: the number of processes.", **shown)
    flags.DEFINE_integer("process", None, "With --coordinator: this one's number, from 0.", **shown)

    def joined() -> None:
        allocator.keep_freed_memory()
        _join(flags.FLAGS)
        try:
            main()
        except Stopped as stopped:
            print(f"{stopped}; {_RESUME}", file=sys.stderr)
            sys.exit(128 + signal.SIGTERM)
        except BaseException as error:
            if jax.process_count() > 1:
                atexit.register(_leave)
            if type(error).__module__.startswith(("tensorflow.", "google.")):  # A bucket's failures are no OSError.
                raise InputError(f"{type(error).__name__}: {error!s:.300}") from error
            raise

    entry.start(joined, f"interrupted; {_RESUME}" if resumes else "interrupted")
