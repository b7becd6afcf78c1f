"""Keeps a second job out of a run folder. A job that is killed leaves nothing that has to be cleared by hand."""

import contextlib
import errno
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from refinet_jax.errors import InputError
from refinet_jax.io.paths import in_bucket

_BEAT_SECONDS = 5.0
_BEATS_MISSED = 4


def _in_use(workdir: epath.Path) -> InputError:
    return InputError(f"another job is training in {workdir}: stop it first, or use another --workdir")


@contextlib.contextmanager
def held(workdir: epath.Path) -> Iterator[None]:
    workdir.mkdir(parents=True, exist_ok=True)
    with (_lease if in_bucket(workdir) else _file_lock)(workdir):
        yield


def _file_lock(workdir: epath.Path) -> contextlib.AbstractContextManager:
    try:
        return filelock.FileLock(workdir / ".lock", fallback_to_soft=False).acquire(blocking=False)
    except filelock.Timeout as error:
        raise _in_use(workdir) from error
    except OSError as error:
        if error.errno != errno.ENOSYS:
            raise
        return _lease(workdir)


@contextlib.contextmanager
def _lease(workdir: epath.Path) -> Iterator[None]:
    """For buckets and cluster disks with no locks. The holder keeps rewriting a file; a still one is a dead job's."""
    path, name, released = workdir / ".lease", uuid.uuid4().hex, threading.Event()

    def check_still(beats: int) -> None:
        before = path.read_text()
        time.sleep(beats * _BEAT_SECONDS)
        if path.exists() and path.read_text() != before:
            raise _in_use(workdir)

    def beat() -> None:
        while not released.wait(_BEAT_SECONDS):
            with contextlib.suppress(Exception):  # Back ends raise their own kinds, and the next beat tries again.
                path.write_text(uuid.uuid4().hex)

    if path.exists():
        check_still(_BEATS_MISSED)
    path.write_text(name)
    time.sleep(_BEAT_SECONDS)
    if path.read_text() != name:  # Of two jobs that start together, the later writer goes on.
        raise _in_use(workdir)
    beater = threading.Thread(target=beat, daemon=True)
    beater.start()
    try:
        yield
    finally:
        released.set()
        beater.join()
        path.unlink(missing_ok=True)
