"""Settings of glibc's allocator for training on a CPU, where each step's scratch memory is one large block."""

import ctypes
import os
import platform

LARGE_STEP_BYTES = 1 << 30

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8
_FEW_CORES = 16


def _applies() -> bool:
    # The threads of a large host would queue for a single arena.
    return platform.libc_ver()[0] == "glibc" and len(os.sched_getaffinity(0)) <= _FEW_CORES


def keep_freed_memory() -> None:
    """Stops that block from going back to the kernel, which costs a sixth of a step. Call it before threads start."""
    if _applies():
        for option, value in ((_TRIM_THRESHOLD, 2**31 - 1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def return_large_blocks() -> None:
    """Undoes that for a large step. A kept block gets split in time, and the next one then doubles the memory."""
    if _applies():
        ctypes.CDLL(None).mallopt(_MMAP_MAX, 65536)
        ctypes.CDLL(None).malloc_trim(0)  # what the compiler has freed
